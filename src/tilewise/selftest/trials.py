"""The calls of the self-test: small and ragged, and between them a use for every kernel."""

from collections.abc import Iterator
from dataclasses import replace

import tilewise
from tilewise.api.vendor import VENDOR
from tilewise.bench.cases import Work, contraction, layer, product, streaming, with_residual
from tilewise.core import dtypes
from tilewise.core.activation import ACTIVATIONS
from tilewise.core.dtypes import DType, Kind
from tilewise.ops.ladder import TILE_SIZES
from tilewise.selftest.exact_trials import ExactTrial, exact_trials

_TYPES = dtypes.ALL
# m, n, k. It spans several tiles, and float32 is split from this k on.
_GENERAL = 150, 270, 300
_ALIGNED = 152, 272, 296
_SMALL = 37, 70, 45
# Long rows, columns, a few ragged columns, and short rows.
_REDUCED = ((50_001,), None), ((1100, 64), (0,)), ((301, 5), (0,)), ((700, 3), (1,))


def _products(dtype: DType) -> Iterator[Work]:
    name = dtype.name
    yield product(name, _GENERAL)
    yield product(name, (48, 64, 1024), "nt")  # Aligned, so read in place.
    yield product(name, (3, 4, 5), batch=(100,))
    for layout in ("nn", "tt"):
        yield product(name, (1, 200, 700), layout)
        yield product(name, (3, 200, 700), layout)
    yield product(f"{name} float32", _SMALL, "tn")
    if dtype.kind >= Kind.FLOAT:
        yield product(name, _SMALL, precision="reproducible")
        yield product(name, _SMALL, precision="exact")
        yield product(name, (70, 130, 90), precision="fast")
        yield product(f"int8 {name}", _GENERAL)
        yield product(name, (9, 10, 4200), "nt")  # Too long for the split's single launch.
        if dtype.real_itemsize == 8:
            yield product(name, _SMALL, values="sparse")  # Residues leave it in doubt.
        # Hopper has kernels for each layout. A residual keeps a product from the bare ones.
        works = [product(name, _ALIGNED, layout) for layout in ("nn", "nt", "tn", "tt")]
        if dtype is dtypes.FLOAT32:
            works.append(product(name, (513, 515, 33)))  # Large enough to take aligned copies.
            works += (product(name, (1, 200, 700), layout) for layout in ("nn", "tt"))
        yield from (*works, *map(with_residual, works), *map(layer, works[:2]))
        return
    yield product(name, _GENERAL, "tn", to="int32")
    if dtype in (dtypes.INT32, dtypes.INT64):
        yield from (
            product(name, _SMALL, modulus=q) for q in (251, 2 ** (8 * dtype.itemsize - 3) - 1)
        )
    for rows in (1, 3):
        yield from (product(name, (rows, 200, 700), at, to="int32") for at in ("nn", "nt"))
    if dtype.itemsize > 1:
        yield product(name, _GENERAL, values="byte values")


def _epilogues(dtype: DType) -> Iterator[Work]:
    """Tensor cores finish aligned rows in their registers, and all others in another way."""
    ragged, aligned = product(dtype.name, _SMALL), product(dtype.name, (70, 264, 256), "nt")
    if dtype.kind is not Kind.FLOAT:
        yield layer(ragged)
        return
    yield from (layer(aligned, "gelu"), layer(replace(ragged, precision="reproducible"), "relu"))
    yield from (layer(ragged, activation) for activation in ACTIVATIONS)


def _contractions(dtype: DType) -> Iterator[Work]:
    """A product, with enough terms for float32 to be split; and a reduction."""
    yield contraction(
        dtype.name, "aibj,cjdi->acbd", {"a": 5, "b": 9, "c": 7, "d": 11, "i": 17, "j": 16}
    )
    yield contraction(dtype.name, "iaj,jia->a", {"a": 50, "i": 9, "j": 13})


def _mixed(work: Work) -> Work:
    """With a first operand of another type."""
    x, y = work.operands
    other = dtypes.UINT8 if y.dtype is dtypes.BOOL and not work.in_place else dtypes.BOOL
    return replace(work, operands=(replace(x, dtype=other), y))


def _reductions(dtype: DType) -> Iterator[Work]:
    for shape, axes in _REDUCED:
        for function in ("sum", "vecdot", "norm"):
            work = streaming(function, dtype.name, shape, axes=axes)
            yield work
            if work.result_type.kind >= Kind.FLOAT:
                yield replace(work, precision="exact")
        yield streaming("norm", dtype.name, shape, axes=axes, squared=True)
        for function in ("mean", "var"):
            work = streaming(function, dtype.name, shape, axes=axes)
            yield from (work, replace(work, precision="exact")) if axes is None else (work,)
        if dtype is dtypes.FLOAT32:
            yield streaming("norm", dtype.name, shape, axes=axes, dtype=dtypes.FLOAT64)
    yield _mixed(streaming("vecdot", dtype.name, 5001))
    update = streaming("axpy", dtype.name, 5001)
    yield from (update, _mixed(update))


def _both_ways_to_add(dtype: DType, device: str) -> Iterator[Work]:
    """In float-float and in float64, of which a card would take only one."""
    if device == "cpu" or dtype.kind is not Kind.FLOAT or dtype.itemsize > 4:
        return
    works = [
        streaming(function, dtype.name, shape, axes=axes)
        for shape, axes in _REDUCED[:2]
        for function in ("sum", "vecdot", "norm")
    ]
    works += (product(dtype.name, (1, 200, 700), layout) for layout in ("nn", "tt"))
    yield from (replace(work, float_float=taken) for work in works for taken in (True, False))


def _ladder(dtype: DType, device: str) -> Iterator[Work]:
    def names(function: str) -> list[str]:
        # The vendor is NumPy here, which runs on the CPU and keeps our bounds in float64 only.
        with_vendor = device == "cpu" and dtype is dtypes.FLOAT64
        return [
            name for name in tilewise.kernels(function, device) if name != VENDOR or with_vendor
        ]

    for kernel in names("matmul"):
        yield product(dtype.name, _GENERAL, kernel=kernel)
        yield product(dtype.name, _SMALL, "tt", kernel=kernel)
        if dtype.kind <= Kind.INTEGER:
            yield product(dtype.name, _SMALL, "nt", to="int32", kernel=kernel)
        if kernel in TILE_SIZES:
            yield product(dtype.name, _SMALL, kernel=f"{kernel}:7")
    for kernel in names("sum"):
        for shape, axes in _REDUCED[:2]:
            for function in ("sum", "vecdot", "norm"):
                yield streaming(function, dtype.name, shape, axes=axes, kernel=kernel)
        if dtype.kind >= Kind.FLOAT and kernel != VENDOR:
            yield streaming("sum", dtype.name, 5001, precision="exact", kernel=kernel)


def trials(device: str) -> list[Work]:
    return [
        work
        for dtype in _TYPES
        for work in (
            *_products(dtype),
            *_epilogues(dtype),
            *_contractions(dtype),
            *_reductions(dtype),
            *_both_ways_to_add(dtype, device),
            *_ladder(dtype, device),
        )
    ]


def trials_of_codes_and_groups() -> list[ExactTrial]:
    return list(dict.fromkeys(trial for dtype in _TYPES for trial in exact_trials(dtype)))
