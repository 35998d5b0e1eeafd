"""`tilewise bench` outside the suite: one shape in a few types, beside every installed peer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import tilewise
from tilewise.api.vendor import VENDOR
from tilewise.bench import cccl, peers
from tilewise.bench.cases import Case, Peer, Row, Work, product, streaming
from tilewise.core.dtypes import FLOAT16, FLOAT32, INT8, INT64, DType, Kind
from tilewise.core.numpy_types import numpy_dtype
from tilewise.core.problem import Precision
from tilewise.ops.ladder import check_kernel, split_name

DEFAULT_SIZES = 1024, 512, 2048
_DEFAULT_TYPES = FLOAT32, FLOAT16, INT8, INT64
_SUM_LENGTH = 2**26


def _has_blas(dtype: DType) -> bool:
    return dtype.kind >= Kind.FLOAT and dtype.itemsize >= 4


def _product_peers(work: Work, on_gpu: bool) -> list[Peer]:
    dtype = work.operands[0].dtype
    if dtype is INT8:
        return [peers.PYTORCH_INT8, peers.CUPY]
    if on_gpu and (dtype, work.precision) == (FLOAT32, "fast"):
        return [peers.PYTORCH_TF32, peers.CUPY]
    if on_gpu and work.kernel and dtype.kind >= Kind.FLOAT:
        return [peers.CUBLAS, peers.CUBLAS_IN_CUPY if _has_blas(dtype) else peers.CUPY]
    return [peers.PYTORCH, peers.CUPY]


def _sum_peers(work: Work) -> list[Peer]:
    if work.kernel and work.operands[0].dtype.name in cccl.THRUST_TYPES:
        return [peers.PYTORCH, peers.CUB, peers.THRUST]
    return [peers.PYTORCH, peers.CUPY]


def _refusal(work: Work, device: str) -> ValueError | None:
    """Why this kernel cannot do this work on this device, if it cannot."""
    arrays = [np.zeros((1, 1), numpy_dtype(operand.dtype)) for operand in work.operands]
    where = "cpu" if work.kernel == VENDOR else device  # The vendor of these arrays is NumPy.
    function = getattr(tilewise, work.function)
    try:
        tilewise.explain(
            function, *arrays, precision=work.precision, kernel=work.kernel, device=where
        )
    except ValueError as error:
        return error
    return None


@dataclass(frozen=True)
class QuickBench:
    """What the command line asks for."""

    sizes: Sequence[int]
    types: Sequence[DType]
    precision: Precision
    kernels: Sequence[str]
    from_host: bool

    def _product(self, dtype: DType, values: str = "random") -> Work:
        rows, depth, columns = self.sizes
        return product(dtype.name, (rows, columns, depth), values=values, precision=self.precision)

    def _sum(self, dtype: DType) -> Work:
        return streaming("sum", dtype.name, _SUM_LENGTH, precision=self.precision)

    def _case(self, work: Work, device: str) -> Case:
        is_product, dtype = work.function == "matmul", work.operands[0].dtype
        if not self.from_host:
            others = _product_peers(work, device != "cpu") if is_product else _sum_peers(work)
        else:  # PyTorch multiplies no integers on a GPU.
            others = [peers.PYTORCH_ROUND_TRIP] * (dtype.kind >= Kind.FLOAT or not is_product)
        slow = is_product and not _has_blas(dtype)
        return Case(
            work,
            [peers.NUMPY, *others],
            from_host=self.from_host,
            may_shorten=slow,
            slow_kernel=device == "cpu" and split_name(work.kernel or "")[0] in ("naive", "tiled"),
        )

    def _default_types(self) -> list[DType]:
        return [t for t in _DEFAULT_TYPES if self.precision != "exact" or t.kind is Kind.INTEGER]

    def _plain_row(self, device: str) -> Row:
        works = []
        for dtype in self.types or self._default_types():
            works.append(self._product(dtype))
            if dtype.kind is Kind.INTEGER and dtype.itemsize > 1:
                works.append(self._product(dtype, "byte values"))
        works += [] if self.types else [self._sum(FLOAT32)]
        return Row(device, "", [self._case(work, device) for work in works])

    def _rungs(self, work: Work, device: str) -> list[Work]:
        """The work with each kernel that is asked for, and that its function has on this device."""
        offered = tilewise.kernels(work.function, device)
        found = []
        for name in self.kernels:
            if name == "all":
                # For other types the vendor is too slow to wait for, or has nothing.
                fits = _has_blas(work.operands[0].dtype) and not self.from_host
                rungs = [replace(work, kernel=each) for each in offered if each != VENDOR or fits]
                found += [rung for rung in rungs if not _refusal(rung, device)]
            elif split_name(check_kernel(name))[0] in offered:
                found.append(replace(work, kernel=name))
                if error := _refusal(found[-1], device):
                    raise error
        return list(dict.fromkeys(found))

    def rows(self, device: str) -> list[Row]:
        if not self.kernels:
            return [self._plain_row(device)]
        types = self.types or self._default_types()[:1]
        works = [work for dtype in types for work in (self._product(dtype), self._sum(dtype))]
        ladders = {str(work): self._rungs(work, device) for work in works}
        return [
            Row(device, title, [self._case(rung, device) for rung in rungs], "ladder")
            for title, rungs in ladders.items()
            if rungs
        ]
