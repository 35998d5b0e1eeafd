"""Every rung of the products keeps the whole contract, on both devices."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import tilewise as tw
from support.data import INEXACT, TYPES, assert_same_bits, kind, random_array, random_operands
from support.layouts import LAYOUTS, lay_out
from support.oracle import assert_product
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import CUPY, NUMPY, NUMPY_BY_ISA, NUMPY_CUDA, TORCH_CPU, TORCH_CUDA, Target, on


class Rung(NamedTuple):
    """Stands in for a target. Calls must pass `kernel=` themselves, so that a refusal shows."""

    place: Target
    name: str

    def __str__(self):
        return f"{self.place}-{self.name}"

    @property
    def marks(self):
        return self.place.marks

    @contextmanager
    def selected(self):
        with self.place.selected() as place:
            if self.name == "tensor" and self.name not in tw.kernels(tw.matmul, "cuda"):
                pytest.skip("no tensor cores")
            yield self._replace(place=place)


CPU_NAMES = "naive", "tiled", "tiled:7"
GPU_NAMES = "naive", "shared:32", "shared:7", "register", "warp", "tensor"


def rungs(cpu, gpu):
    return [*(Rung(cpu, name) for name in CPU_NAMES), *(Rung(gpu, name) for name in GPU_NAMES)]


def over(some):
    cases = [pytest.param(rung, id=str(rung), marks=rung.marks) for rung in some]
    return pytest.mark.parametrize("target", cases, indirect=True)


RUNGS = rungs(NUMPY, CUPY)
SIZES = [(64, 32, 64), (65, 97, 63), (33, 300, 130), (2, 1, 3), (1, 70, 9), (70, 5, 1), (3, 0, 2)]


@pairwise(
    target=[
        *rungs(NUMPY, NUMPY_CUDA),
        Rung(NUMPY_BY_ISA[0], "naive"),
        Rung(NUMPY_BY_ISA[0], "tiled"),
    ],
    dtype=TYPES,
    sizes=SIZES,
    a_layout=LAYOUTS,
    b_layout=["contiguous", "transposed", "reversed", "swapped"],
)
def test_types_shapes_and_layouts(target, dtype, sizes, a_layout, b_layout):
    a, b = random_operands(*sizes, dtype)
    target.place.check_matmul(lay_out(a, a_layout), lay_out(b, b_layout), kernel=target.name)


@pairwise(
    target=RUNGS,
    types=[
        ("bool", "bool", "bool"),
        ("bool", "int8", "int8"),
        ("int8", "uint16", "int64"),
        ("int64", "int32", "uint16"),
        ("int8", "float16", "float16"),
        ("float16", "bfloat16", "bfloat16"),
        ("float32", "float32", "float32"),
        ("int64", "float32", "float32"),
        ("float32", "complex64", "complex64"),
        ("complex128", "uint8", "complex128"),
    ],
    layout=["contiguous", "transposed", "sliced", "reversed"],
    scalars=[(3, -2), (1, 0), (0, 1)],
)
def test_gemm_on_a_batch_of_mixed_types(target, types, layout, scalars):
    a, b, c = map(random_array, [(2, 1, 35, 40), (3, 40, 66), (2, 3, 35, 66)], types)
    alpha, beta = (bool(x) if kind(types[2]) == 0 else x for x in scalars)
    target.place.check_gemm(a, b, c, layout, alpha=alpha, beta=beta, kernel=target.name)


@on(NUMPY, CUPY)
def test_every_tile_size(target):
    a, b = random_operands(67, 70, 69, "float32")
    expected = reference_product(a, b, "float32")
    names = (
        [f"shared:{n}" for n in range(4, 33)]
        if target.on_gpu
        else [f"tiled:{n}" for n in range(1, 65)]
    )
    for name in [*names, "shared" if target.on_gpu else "packed"]:
        assert_same_bits(
            target.run(tw.matmul, a, b, kernel=name, precision="reproducible"), expected
        )


@over([rung for rung in RUNGS if rung.name != "tensor"])
@pytest.mark.parametrize("dtype", INEXACT)
def test_reproducible_gives_the_reference_bits(target, dtype):
    a, b = random_operands(34, 37, 35, dtype)
    a[0], a[1, 3], a[2, 36], b[:, 1] = 1e-30, np.inf, np.nan, -1e-30  # Sums of -0, inf and NaN.
    for rows in (a, a[:1]):
        result = target.place.run(tw.matmul, rows, b, kernel=target.name, precision="reproducible")
        assert_same_bits(result, reference_product(rows, b, dtype))


@over(RUNGS)
def test_infinities_and_nans_land_where_they_should(target):
    a, b = random_operands(40, 290, 50, "float32")
    a[39, 289], a[0, 0], b[289, 49], b[0, 7] = np.inf, 0, np.nan, -np.inf
    target.place.check_matmul(a, b, kernel=target.name)


@over(RUNGS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_matrix_times_a_vector_keeps_its_tighter_bound(target, dtype):
    a, x = np.full((3, 20_000), 0.1, dtype), np.ones(20_000, dtype)
    result = target.place.run(tw.matmul, a, x, kernel=target.name)
    true = np.longdouble(a[0, 0].real) * len(x)
    assert np.all(abs(result - true) <= 2 * np.finfo(dtype).eps * true)


@over(rungs(TORCH_CPU, TORCH_CUDA))
@pytest.mark.real_gpu
def test_lazy_conjugates(target):
    a, b = random_operands(33, 40, 34, "complex64")
    place = target.place
    result = tw.matmul(place.put(a).conj(), place.put(b).conj().imag, kernel=target.name)
    assert_product(place.get(result), a.conj(), -b.imag)


@over(RUNGS)
def test_a_batch_beyond_a_grids_second_axis(target):
    a, b = random_array((70_000, 2, 3), "int16"), random_array((70_000, 3, 2), "int16")
    target.place.check_matmul(a, b, kernel=target.name)


@over([Rung(TORCH_CUDA, name) for name in GPU_NAMES])
def test_offsets_beyond_32_bits(target):
    import torch

    memory = torch.empty(9, 2**29 + 16, dtype=torch.int8, device="cuda")
    a = random_array((9, 9), "int8")
    operand, out = memory[:, :9], memory[:, 16:25]
    operand.copy_(torch.from_numpy(a))
    tw.matmul(operand, operand.T.clone(), out=out, kernel=target.name)
    assert_product(out.cpu().numpy(), a, a.T)
    result = tw.matmul(operand.T, operand, kernel=target.name)
    assert_product(result.cpu().numpy(), a.T, a)


@over([Rung(TORCH_CUDA, name) for name in ("naive", "shared:7", "register")])
def test_a_result_too_large_for_one_launch(target):
    import torch

    a, b = random_operands(32_800, 2, 32_800, "int8")
    x, y = target.place.put(a), target.place.put(b)
    assert "subproblems" in tw.explain(tw.matmul, x, y, dtype="int8", kernel=target.name)
    result = tw.matmul(x, y, dtype="int8", kernel=target.name)
    assert torch.equal(result, (x[:, :1] * y[:1]).add_(x[:, 1:] * y[1:]))
