"""A product's extra memory is a few blocks for each thread, whatever the size of its arrays."""

import pytest

from support.process import run_python

pytestmark = pytest.mark.linux

MOST_BYTES_PER_THREAD = 5 << 20


@pytest.mark.parametrize(
    ("dtype", "m", "n", "k"),
    [
        ("float16", 2500, 2500, 300),  # Sums wait for their one rounding.
        ("float16", 8000, 300, 600),  # Packed rows of a serve several blocks of b.
        ("int8", 40, 8000, 2000),
        ("float16", 8, 8, 1_000_000),
    ],
)
def test_no_array_is_converted_whole(dtype, m, n, k):
    code = f"""
    import re, numpy as np, tilewise as tw

    def resident(field):
        return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

    tw.set_num_threads(2)
    a, b, out = (np.ones(shape, "{dtype}") for shape in [({m}, {k}), ({k}, {n}), ({m}, {n})])
    tw.explain(tw.matmul, a, b, out=out)
    before = resident("VmRSS")
    tw.matmul(a, b, out=out)
    print(resident("VmHWM") - before)
    """
    assert int(run_python(code)) <= 2 * MOST_BYTES_PER_THREAD
