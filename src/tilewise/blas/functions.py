"""The products, in cuBLAS's argument order."""

from typing import Any, Protocol

from tilewise.blas.enums import DTYPES, ComputeType, DataType
from tilewise.blas.execution import execute
from tilewise.blas.handle import Handle

# fmt: off


def gemm_ex(
    handle: Handle, transa: int | str, transb: int | str, m: int, n: int, k: int,
    alpha: Any, a: Any, a_type: int, lda: int, b: Any, b_type: int, ldb: int,
    beta: Any, c: Any, c_type: int, ldc: int, compute_type: int, algo: int = -1,
) -> None:
    """Set the m×n matrix `c` to `alpha * op(a) @ op(b) + beta * c`. All are column-major.

    Args:
        transa, transb: An `Op`, or its letter. op(a) is m×k, and op(b) is k×n.
        alpha, beta: Numbers, or arrays of one element. One on the GPU is read there, when the work
            runs, and has the type that `compute_type` names (complex if the operands are).
        a, b, c: Addresses, or contiguous arrays taken as flat memory, on the handle's device.
        a_type, b_type, c_type: A `DataType` each.
        lda, ldb, ldc: The elements from one column to the next.
        compute_type: A `ComputeType`. The pedantic ones give the same bits on every device.
        algo: Any of cuBLAS's values. As there, it has no effect.

    Raises:
        BlasError: Before anything is written, unless the device fails.
    """
    execute(handle, alpha, a, b, beta, c, (
        transa, transb, m, n, k, a_type, lda, b_type, ldb, c_type, ldc, compute_type, algo,
    ))


def gemm_strided_batched_ex(
    handle: Handle, transa: int | str, transb: int | str, m: int, n: int, k: int,
    alpha: Any, a: Any, a_type: int, lda: int, stride_a: int,
    b: Any, b_type: int, ldb: int, stride_b: int,
    beta: Any, c: Any, c_type: int, ldc: int, stride_c: int,
    batch_count: int, compute_type: int, algo: int = -1,
) -> None:
    """Do `gemm_ex` for a batch of matrices that lie a stride apart. Strides count elements."""
    execute(handle, alpha, a, b, beta, c, (
        transa, transb, m, n, k, a_type, lda, b_type, ldb, c_type, ldc, compute_type, algo,
        batch_count, False, stride_a, stride_b, stride_c,
    ))


def gemm_batched_ex(
    handle: Handle, transa: int | str, transb: int | str, m: int, n: int, k: int,
    alpha: Any, a_array: Any, a_type: int, lda: int, b_array: Any, b_type: int, ldb: int,
    beta: Any, c_array: Any, c_type: int, ldc: int,
    batch_count: int, compute_type: int, algo: int = -1,
) -> None:
    """Do `gemm_ex` for a batch of matrices whose addresses are in three tables.

    A table is an array of int64 or uint64 on the handle's device, or the address of one. No result
    may overlap another, or an operand; only a CPU handle can check the former.
    """
    execute(handle, alpha, a_array, b_array, beta, c_array, (
        transa, transb, m, n, k, a_type, lda, b_type, ldb, c_type, ldc, compute_type, algo,
        batch_count, True,
    ))


class TypedGemm(Protocol):
    def __call__(
        self, handle: Handle, transa: int | str, transb: int | str, m: int, n: int, k: int,
        alpha: Any, a: Any, lda: int, b: Any, ldb: int, beta: Any, c: Any, ldc: int,
    ) -> None: ...


def _typed(name: str, data: DataType, compute: ComputeType) -> TypedGemm:
    def gemm(
        handle: Handle, transa: int | str, transb: int | str, m: int, n: int, k: int,
        alpha: Any, a: Any, lda: int, b: Any, ldb: int, beta: Any, c: Any, ldc: int,
    ) -> None:
        execute(handle, alpha, a, b, beta, c, (
            transa, transb, m, n, k, data, lda, data, ldb, data, ldc, compute, -1,
        ))

    gemm.__name__ = gemm.__qualname__ = name
    gemm.__doc__ = f"Do `gemm_ex` on matrices of {DTYPES[data]}, with {compute.name}."
    return gemm


# fmt: on

hgemm = _typed("hgemm", DataType.R_16F, ComputeType.COMPUTE_16F)
sgemm = _typed("sgemm", DataType.R_32F, ComputeType.COMPUTE_32F)
dgemm = _typed("dgemm", DataType.R_64F, ComputeType.COMPUTE_64F)
cgemm = _typed("cgemm", DataType.C_32F, ComputeType.COMPUTE_32F)
zgemm = _typed("zgemm", DataType.C_64F, ComputeType.COMPUTE_64F)
