"""Contractions and statistics at sizes that no test could run, on a stand-in for the driver."""

import pytest

from support.stand_in import run_on_stand_in


@pytest.mark.slow
def test_a_replayed_plan_is_a_fresh_one():
    run_on_stand_in("""
    import random
    from executor.test_new_shapes import planned_afresh
    from support.contractions import shapes_of
    from tilewise.ops.contractions import step_operation
    from tilewise.ops.preparation import prepare, prepare_var
    source = random.Random(0)
    for _ in range(50):
        text = source.choice(["aibj,cjdi->acbd", "iabj,jdi->adb", "aibj,jai->ab"])
        sizes = {index: source.choice([1, 3, 24, 33, 64, 100]) for index in "abcdij"}
        dtype = source.choice(["float32", "bfloat16", "complex64", "int32", "complex128"])
        operands = tuple(phantom(shape, dtype) for shape in shapes_of(text, **sizes))
        for prepared in [
            prepare(step_operation(text, None, None), operands, None, None),
            prepare_var(operands[0], (0, 2), 1.5, True, False, None, None, None, None),
        ]:
            prepared.run()
            replayed = launches()
            planned_afresh(prepared)
            assert replayed == launches(), (text, sizes, dtype)
    """)


def test_what_large_calls_launch():
    run_on_stand_in("""
    x = phantom((64,) * 4, "float32")
    words = tw.explain(tw.einsum, "aibj,cjdi->acbd", x, x)
    assert "split_rows_float32_of_tensors" in words and "gather" not in words, words
    long = phantom((32, 200, 32, 200), "float32")
    words = tw.explain(tw.einsum, "aibj,cjdi->acbd", long, long)
    assert "split_rows_float32_of_tensors" in words and "gather" not in words, words
    huge, small = phantom((3000, 9, 3000, 65), "int8"), phantom((65, 40, 9), "int8")
    assert tw.explain(tw.einsum, "aibj,jci->abc", huge, small).count("gather:") > 2
    from tilewise.ops.preparation import prepare_tensordot
    for side, dtype, first in [
        (96, "float64", "gather"),
        (64, "float64", "measure_rows_float64"),
        (64, "int64", "gather"),
    ]:
        x, axes = phantom((side,) * 4, dtype), ((1, 3), (3, 1))
        _, plan = prepare_tensordot(x, x, axes, None, None, None, None).planned()
        assert plan.launches[0].kernel.name == first
        assert plan.leaner().workspace < plan.workspace
        assert plan.leaner().launches[0].kernel.name == "gather"
    # No thread adds more than 2¹³ terms about one pivot.
    words = tw.explain(tw.var, phantom((2**35,), "float16"))
    assert f"moments_rows: {2**35 // 2**13 // 256} blocks" in words, words
    """)
