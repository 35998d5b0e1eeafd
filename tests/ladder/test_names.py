"""What `kernels` lists, where a name applies, and where it is refused."""

import numpy as np
import pytest

import tilewise as tw
from support.targets import CUPY_PORTABLE, DEVICES, NUMPY_CUDA, on

A = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("op", "device", "names"),
    [
        (tw.matmul, "cpu", "naive tiled packed vendor"),
        ("gemm", "cpu", "naive tiled packed vendor"),
        ("sum", "cpu", "tuned vendor"),
        (tw.norm, "cuda:0", "blocks warps tuned vendor"),
        (tw.matmul, None, "naive tiled packed shared register warp tensor vendor"),
        (None, "cpu", "naive tiled packed tuned vendor"),
        (tw.axpy, "cpu", ""),
    ],
)
def test_the_lists(op, device, names):
    assert tw.kernels(op, device) == names.split()


def test_with_no_arguments_it_lists_every_name():
    every = {name for op in ("matmul", "sum") for name in tw.kernels(op)}
    assert sorted(tw.kernels()) == sorted(every)


@pytest.mark.parametrize(
    ("op", "device"), [("dot", "cpu"), (np.sum, "cpu"), (3, None), ("sum", "tpu")]
)
def test_other_operations_and_devices_are_refused(op, device):
    with pytest.raises(ValueError, match="must be"):
        tw.kernels(op, device)


@pytest.mark.parametrize(
    "name",
    ["", "Naive", "naive:8", "tiled:0", "tiled:65", "tiled:08", "shared:3", "shared:33", 8, []],
)
def test_an_unknown_name_is_refused(name):
    with pytest.raises(ValueError, match=r"no kernel named .* 'shared:4' to 'shared:32'"):
        tw.matmul(A, A.T, kernel=name)


@pytest.mark.parametrize("rows", [0, 2])
def test_a_name_of_another_device_or_operation_is_refused(rows):
    with pytest.raises(
        ValueError, match=r"'shared:8' is not among .* products on cpu: naive, tiled"
    ):
        tw.matmul(A[:rows], A.T, kernel="shared:8")
    with pytest.raises(ValueError, match=r"'naive' is not among .* reductions on cpu: tuned"):
        tw.sum(A[:rows], 1, kernel="naive")


@on(*DEVICES)
@pytest.mark.parametrize("function", [tw.matmul, tw.vecdot])
def test_explain_names_each_rung(target, function):
    a = target.put(np.ones((300, 300), np.float32))
    for name in tw.kernels(function, "cuda" if target.on_gpu else "cpu"):
        assert f"kernel='{name}'" in tw.explain(function, a, a, kernel=name)
    assert "kernel=" not in tw.explain(function, a, a)


def test_a_default_applies_only_where_it_can():
    with tw.defaults(kernel="tiled:5"):
        assert "5×5" in tw.explain(tw.matmul, A, A.T)
        assert "'packed'" in tw.explain(tw.matmul, A, A.T, kernel="packed")
        assert "kernel=" not in tw.explain(tw.sum, A)
        assert tw.sum(A) == 15
        assert tw.axpy(2, A, A.copy())[1, 2] == 15
    with tw.defaults(kernel="warp"):
        assert tw.matmul(A, A.T).tolist() == [[5, 14], [14, 50]]
    with tw.defaults(kernel="vendor"):
        assert tw.sum([1e100, 1, -1e100], precision="exact") == 1


@on(NUMPY_CUDA)
def test_tensor_cores_refuse_reproducible_floats_only(target):
    if "tensor" not in tw.kernels(tw.matmul, "cuda"):
        pytest.skip("no tensor cores")
    with pytest.raises(ValueError, match=r"'tensor' cannot give the bits .*'reproducible'"):
        target.run(tw.matmul, A, A.T, kernel="tensor", precision="reproducible")
    target.check_matmul(A.astype(int), A.T.astype(int), kernel="tensor", precision="reproducible")


@on(CUPY_PORTABLE)
def test_a_card_without_tensor_cores_lacks_that_rung(target):
    assert tw.kernels(tw.matmul, "cuda") == ["naive", "shared", "register", "warp", "vendor"]
    with pytest.raises(ValueError, match="'tensor' is not among"):
        target.run(tw.matmul, A, A.T, kernel="tensor")
