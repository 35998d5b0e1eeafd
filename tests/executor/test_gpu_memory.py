"""Memory on a GPU, on the stand-in driver: pools, cards without them, captures and full cards."""

import pytest

from support.stand_in import run_on_stand_in

MEMORY_CALLS = '"allocate", "free", "allocate plain", "free plain", "synchronize"'


def test_arrays_and_handles_share_one_pool_and_free_in_the_order_of_their_streams():
    run_on_stand_in("""
    from tilewise import blas
    x = phantom((1024, 1024), "float32")
    tw.matmul(x, x)
    for stream in (0x70, 0x80):
        with blas.create() as handle:
            blas.set_stream(handle, stream)
            a, c, n = 1 << 50, 1 << 51, 1024
            blas.sgemm(handle, 0, 0, n, n, n, 1, a, n, a, n, 0, c, n)
    seen = calls("create pool", "allocate", "launch", "free")
    assert [each.call for each in seen].count("create pool") == 1
    for stream in (0x70, 0x80):
        (first, *between, last) = [each for each in seen if each.words[-1:] == [stream]]
        assert (first.call, last.call, first.words[0]) == ("allocate", "free", last.words[0])
        assert {each.call for each in between} == {"launch"}
    assert sum((each.call == "allocate") - (each.call == "free") for each in seen) == 0
    """)


def test_a_full_card_is_a_memory_error_and_the_next_call_works():
    printed = run_on_stand_in("""
    x = phantom((8, 8), "float32")
    driver().fail(b"allocate", 2)
    try:
        tw.matmul(x, x)
    except MemoryError as error:
        print(error, len(launches()))
    driver().fail(b"allocate", 0)
    print(tw.matmul(x, x), len(launches()))
    """)
    assert printed.splitlines() == [
        "the GPU ran out of memory while allocating 256 bytes 0",
        "DeviceArray(shape=(8, 8), dtype=float32, device='cuda:0') 1",
    ]


def test_a_card_without_pools_gets_plain_allocations():
    run_on_stand_in(f"""
    from tilewise import blas
    driver().fail(b"pools", 1)
    values = np.arange(1024 * 1024, dtype="float32").reshape(1024, 1024)
    x = tw.to_device(values)
    assert (tw.to_host(tw.to_device(x, "cuda:1")) == values).all()
    tw.matmul(values, values, device="cuda")
    with blas.create() as handle:
        blas.sgemm(handle, 0, 0, 1024, 1024, 1024, 1, x, 1024, x, 1024, 0, tw.matmul(x, x), 1024)
    del x
    tw.release()
    seen = calls({MEMORY_CALLS}, "create pool", "open pool", "trim")
    assert {{each.call for each in seen}} == {{"allocate plain", "free plain", "synchronize"}}
    taken, given_back = (
        sorted(each.words[0] for each in seen if each.call == call)
        for call in ("allocate plain", "free plain")
    )
    assert taken == given_back
    """)


def test_a_graph_keeps_its_plain_workspace():
    run_on_stand_in("""
    from tilewise import blas
    driver().fail(b"pools", 1)
    handle, a, c, n = blas.create(), 1 << 50, 1 << 51, 1024
    blas.set_stream(handle, 0x70)
    driver().capture(0x70)
    blas.sgemm(handle, 0, 0, n, n, n, 1, a, n, a, n, 0, c, n)
    driver().capture(0)
    tw.release()
    assert [each.call for each in calls("allocate plain", "free plain")] == ["allocate plain"]
    """)


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("side", [8, 20_000])
def test_dropping_an_array_neither_spoils_a_capture_nor_leaks(exported, blocking, side):
    run_on_stand_in(f"""
    column, pinned = phantom(({side}, 1), "int8"), tw.pinned_empty(5)
    x = tw.matmul(column, column.T)
    address = x._view.pointer
    if {exported}:
        x.__dlpack__()
    calls()
    driver().capture(0x70, {blocking})
    del x, pinned
    assert not driver().is_capture_spoiled()
    driver().capture(0)
    if {side} == 8:
        tw.release()
    assert address in [each.words[0] for each in calls("free", "free plain")]
    """)


def test_exported_arrays_are_freed_together_after_one_wait():
    run_on_stand_in(f"""
    x, addresses = phantom((4096, 4096), "int8"), []
    tw.release()
    for _ in range(5):
        result = tw.matmul(x, x, dtype="int32")
        addresses.append(result.__cuda_array_interface__["data"][0])
    assert not calls("free plain")
    del result
    wait, *freed = calls({MEMORY_CALLS})[1:]
    assert [wait.call, *(each.words[0] for each in freed)] == ["free plain", *addresses]
    """)


def test_a_full_card_gets_back_what_was_put_aside():
    run_on_stand_in("""
    x = phantom((8, 8), "float32")
    address = tw.matmul(x, x).__cuda_array_interface__["data"][0]
    driver().fail(b"allocate", 2)
    try:
        tw.matmul(x, x)
    except MemoryError:
        pass
    *_, freed, retried = calls("allocate", "free")
    assert (freed.words[0], retried.call) == (address, "allocate")
    """)


def test_what_was_put_aside_outlasts_a_wait_that_fails():
    run_on_stand_in("""
    column = phantom((20_000, 1), "int8")
    x = tw.matmul(column, column.T)
    address = x.__cuda_array_interface__["data"][0]
    driver().fail(b"allocate plain", 2), driver().fail(b"synchronize", 900)
    del x
    assert not calls("free plain")
    driver().fail(b"allocate plain", 0), driver().fail(b"synchronize", 0)
    tw.release()
    assert address in [each.words[0] for each in calls("free")]
    """)


def test_a_card_with_no_room_for_the_workspace_says_so():
    printed = run_on_stand_in("""
    from tilewise import blas
    n = 8192
    x, out = phantom((n, n), "float32"), phantom((n, n), "float32", 1 << 51)
    driver().fail(b"allocate", 2)
    for call in (
        lambda: tw.matmul(x, x, out=out),
        lambda: blas.sgemm(blas.create(), 0, 0, n, n, n, 1, 1 << 50, n, 1 << 50, n, 0, 1 << 51, n),
    ):
        try:
            call()
        except (MemoryError, blas.BlasError) as error:
            print(error)
    assert not launches()
    """)
    assert printed.count("cuda:0 has no room for this call's workspace of 515 MiB") == 2


def test_a_product_by_residues_shrinks_where_the_card_is_full():
    run_on_stand_in("""
    from tilewise import blas
    from tilewise.core import _native
    from tilewise.frameworks.device.adapter import FRAMEWORK
    from tilewise.ops.call import Call
    from tilewise.ops.products import matmul_operation
    n, a, c = 4096, 1 << 50, 1 << 51
    x, out = phantom((n, n), "float64"), phantom((n, n), "float64", c)
    i, j = phantom((n, n), "int64"), phantom((n, n), "int64", c)
    views = [FRAMEWORK.operand(each) for each in (x, x, out)]
    held = Call(matmul_operation(None, "full", None), FRAMEWORK, views[:2], views[2])

    def counts(call, *rooms):
        found = []
        for mebibytes in rooms:
            taken = _native.Block((1 << 40) - (mebibytes << 20), 0, 0)
            call()
            found.append(len(launches()))
            del taken
        return found

    for call in (
        lambda: tw.matmul(x, x, out=out),
        lambda: blas.dgemm(blas.create(), 0, 0, n, n, n, 1, a, n, a, n, 0, c, n),
        lambda: held._run_in_python(FRAMEWORK, out, c),
    ):
        roomy, tight, tighter, full, again = counts(call, 2000, 500, 200, 16, 2000)
        assert full == 1 < roomy == again < tight < tighter
    roomy, tight = counts(lambda: tw.matmul(i, i, out=j), 2000, 300)
    assert roomy < tight
    """)


def test_the_default_stream_is_the_legacy_one_whatever_cuda_bindings_takes_it_for():
    run_on_stand_in(
        """
    x = tw.to_device([1.0, 2.0])
    x.__dlpack__(stream=0x70)
    assert tw.to_host(tw.to_device(x)).tolist() == [1, 2]
    seen = calls("copy", "wait", "record", "wait for stream")
    assert {each.call for each in seen} == {"copy", "wait", "record", "wait for stream"}
    assert 0 not in {each.words[-1] for each in seen}
    """,
        CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM="1",
    )
