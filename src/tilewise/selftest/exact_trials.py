"""Trials of codes and groups. Their values are few and small, so every kernel must be exact."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import tilewise
from tilewise.core import dtypes, formats
from tilewise.core.dtypes import DType, Kind
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.problem import Precision
from tilewise.ops.preparation import prepare_grouped_matmul

_N, _K = 152, 296
_ENDS = np.array([70, 70, 73, 140], np.int32)


class Content(NamedTuple):
    """What an operand holds: a type, or a format with a block."""

    name: str
    block: tuple[int, int | None] | None = None

    def __str__(self) -> str:
        return f"{self.name} in blocks of {self.block}" if self.block else self.name

    def draw(self, shape: tuple[int, ...], swapped: bool = False) -> tuple[Any, Any]:
        """With rows along k; and its values in float64."""
        source = np.random.default_rng(shape)
        values = source.integers(-2, 3, shape)
        if self.block is None:
            array = values.astype(numpy_dtype(dtypes.named(self.name)))
            return array.astype(array.dtype.newbyteorder()) if swapped else array, values * 1.0
        codes = values.astype(np.int8)
        if not formats.named(self.name).is_integer:
            codes = codes.astype(getattr(ml_dtypes, self.name)).view(np.uint8)
        rows, terms = (
            np.arange(n) // (side or n) for n, side in zip(shape[-2:], self.block, strict=True)
        )
        scales = source.choice([1.0, 2.0], (*shape[:-2], rows[-1] + 1, terms[-1] + 1))
        quantized = tilewise.Quantized(codes, scales, self.name, self.block)
        return quantized, values * scales[..., rows[:, None], terms]


class ExactTrial(NamedTuple):
    function: str  # Or "gradient", for that of grouped_matmul's b.
    a: Content
    b: Content
    result: DType
    m: int = 150
    precision: Precision = "full"
    swapped: bool = False  # `a` has the other byte order.
    turned: bool = False  # `b` is dense along n.

    def __str__(self) -> str:
        types = f"{self.a} and {self.b} → {self.result}"
        return f"{self.function} of {self.m} rows, {types}, {self.precision}"

    def results(self, device: str) -> tuple[Any, Any]:
        """Ours, and the true one."""
        a, x = self.a.draw((self.m, _K), self.swapped)
        options: dict[str, Any] = {"dtype": self.result.name, "precision": self.precision}
        if self.function == "quantize":
            largest = formats.named(self.b.name).largest
            a[:, ::32] = x[:, ::32] = largest  # So every scale is one.
            return tilewise.quantize(a, self.b.name, block=(1, 32), device=device).dequantize(), x
        groups = list(map(slice, [0, *_ENDS], _ENDS))
        if self.function == "gradient":
            b, y = self.b.draw((self.m, _N))
            call = prepare_grouped_matmul(
                a.T, b, _ENDS, None, device=device, cuts_k=True, **options
            )
            return call.run(), np.stack([x[rows].T @ y[rows] for rows in groups])
        b, y = self.b.draw((_N, _K) if self.function == "matmul" else (len(groups), _N, _K))
        b = np.ascontiguousarray(b.mT) if self.turned else b.mT
        if self.function == "matmul":
            return tilewise.matmul(a, b, device=device, **options), x @ y.T
        expected = np.zeros((self.m, _N))
        for rows, matrix in zip(groups, y, strict=True):
            expected[rows] = x[rows] @ matrix.T
        return tilewise.grouped_matmul(a, b, _ENDS, device=device, **options), expected


def _of_codes(dtype: DType) -> Iterator[ExactTrial]:
    plain = Content(dtype.name)
    for format, (m, terms) in zip(formats.BY_NAME, cycle([(1, 32), (9, 128), (150, None)])):
        yield ExactTrial("quantize", Content("float32"), Content(format), dtypes.FLOAT32, 9)
        yield ExactTrial("matmul", plain, Content(format, (1, terms)), dtype, m)
        # Few rows and many have different kernels.
        yield ExactTrial("matmul", plain, Content(format, (1, 128)), dtype)
    yield ExactTrial("grouped_matmul", plain, Content("int4", (1, 128)), dtype)
    for a, b in (
        (Content("float8_e4m3fn"), Content("float8_e5m2")),
        (Content("float8_e5m2", (1, 128)), Content("float8_e4m3fn", (128, 128))),
        (Content("int8", (1, None)), Content("int8", (1, None))),
    ):
        yield ExactTrial("matmul", a, b, dtype)
    float8 = Content("float8_e4m3fn", (1, None))
    yield ExactTrial("grouped_matmul", float8, float8, dtype)


def exact_trials(dtype: DType) -> Iterator[ExactTrial]:
    plain = Content(dtype.name)
    if dtype.kind >= Kind.FLOAT or dtype in (dtypes.INT32, dtypes.INT64):
        grouped = ExactTrial("grouped_matmul", plain, plain, dtype)
        yield from (grouped, grouped._replace(turned=True), grouped._replace(function="gradient"))
    if dtype in (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32):
        yield from _of_codes(dtype)
        yield ExactTrial(
            "matmul", plain, plain, dtype, precision="invariant", swapped=dtype.itemsize > 2
        )
