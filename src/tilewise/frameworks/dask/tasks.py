"""What runs on a worker, and the layers of a graph that hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from tilewise.core.dtypes import DType
from tilewise.frameworks.dask.blocks import as_declared
from tilewise.ops.call import Call
from tilewise.ops.operation import Operation
from tilewise.ops.registry import common_framework

Labels = tuple[str, ...]
"""A name for each axis of an array. Axes of one name run together, as in `einsum`."""

Chunks = tuple[int, ...]


@dataclass(frozen=True)
class BlockCall:
    """One Operation on some blocks."""

    operation: Operation
    types: tuple[DType, ...]  # Of the operands. Any further block is an earlier result.
    device: str | None = None
    stacks: bool = False  # The result gets a first axis of size one.

    def __call__(self, *blocks: Any) -> Any:
        arrays = [_only_block(block) for block in blocks]
        count = len(self.types)
        arrays[:count] = map(as_declared, arrays, (dtype.name for dtype in self.types))
        arrays[count:] = map(_aligned, arrays[count:])
        framework = common_framework(*map(type, arrays))
        views = [framework.operand(array) for array in arrays]
        result = Call(self.operation, framework, views, None, self.device).run()
        return result[None] if self.stacks else result

    def __dask_tokenize__(self) -> str:
        """The same in every process, unlike a hash of the pickle."""
        return repr(self)

    def layer(
        self,
        title: str,
        operands: Sequence[tuple[Any, Labels]],
        chunks: Mapping[str, Chunks],
        meta: Any,
    ) -> Any:
        """The array with these axes. Along an axis that it lacks, the operands have one block."""
        known = {label for _, labels in operands for label in labels}
        return da.blockwise(
            self,
            tuple(chunks),
            *(item for operand in operands for item in operand),
            token=f"tilewise-{title}",
            adjust_chunks=dict(chunks),
            new_axes={label: sizes for label, sizes in chunks.items() if label not in known},
            align_arrays=False,
            meta=meta,
        )


@dataclass(frozen=True)
class Finish(BlockCall):
    """Applies the epilogue to finished sums, as a product that resumes them with a K of zero.

    Its blocks are any bias, and then the sums.
    """

    def __call__(self, *blocks: Any) -> Any:
        *bias, sums = blocks
        sums = sums[None, None]  # So that it is a matrix.
        if sums.dtype.kind in "biu":  # These are exact, and so have no way to resume.
            return (sums + as_declared(bias[0], self.types[2].name).astype(sums.dtype))[0, 0]
        return super().__call__(sums[..., :0], sums[..., :0, :], *bias, sums)[0, 0]


def _only_block(block: Any) -> Any:
    """Dask wraps a block in a list for each axis that the result lacks."""
    while type(block) is list:
        (block,) = block
    return block


def _aligned(block: Any) -> Any:
    """A block from the network lies at any offset in its message."""
    # On ROCm, a CuPy array lacks this attribute, though its class has it.
    on_gpu = any(hasattr(each, "__cuda_array_interface__") for each in (type(block), block))
    return block if on_gpu else np.require(block, requirements=["ALIGNED", "C_CONTIGUOUS"])
