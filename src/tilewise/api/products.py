"""`matmul`, `grouped_matmul` and `gemm`."""

from typing import Any

from tilewise.api.handover import integration_for, run
from tilewise.api.shortcut import shortcut
from tilewise.core.activation import Activation
from tilewise.core.problem import Precision
from tilewise.ops.grouped import grouped_operation
from tilewise.ops.preparation import prepare_gemm, prepare_grouped_matmul, prepare_matmul
from tilewise.ops.products import Multiply, gemm_operation, matmul_operation


def _matmul_operation(modulus: int | None, *options: Any) -> Multiply:
    return matmul_operation(*options, modulus=modulus)


@shortcut(
    _matmul_operation,
    operands="a b",
    optional="bias",
    options="modulus dtype precision kernel activation",
    quantized=True,
)
def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: Activation | None = None,
    modulus: int | None = None,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Return the matrix product `a @ b`, with NumPy's rules for shapes.

    Args:
        a, b: Arrays of one framework (NumPy, PyTorch, CuPy, JAX, ...), of any types and strides.
            Either may be a `Quantized`.
        bias: An array that is added to the product, and broadcasts to its shape.
        activation: "relu", "gelu", "gelu_tanh" or "silu", applied after the bias. Neither changes
            the result's type, and the result is still rounded only once.
        modulus: An integer from 2 to 2⁶³, for integer operands. The result is then the true
            `a @ b + bias`, reduced to [0, modulus).
        out: An array to hold the result. It may overlap an operand.
        dtype: The result's type. By default integers give 64 bits, and floats keep their type.
        precision: For floats, one of these. Integers are exact in all of them.
            "full" (the default) keeps the usual error bound of a matrix product.
            "fast" may first round float32 operands to 11 bits, as TF32 does.
            "invariant" gives a row the same bits in any batch.
            "reproducible" gives the same bits on every device.
            "exact" gives the true result, rounded once.
        device: "cpu", "cuda" or "cuda:<index>", to run there and bring the result back. By default
            the call runs where its arrays are.
        kernel: A name that `tilewise.kernels()` lists. By default the fastest is chosen.
    """
    arguments = a, b, out, dtype, precision, device, kernel, bias, activation, modulus
    if integration := integration_for(a, b, bias, out):
        return integration.matmul(*arguments)
    result = run(prepare_matmul, *arguments)
    return result if out is None else out


@shortcut(
    grouped_operation,
    operands="a b ends",
    optional="bias",
    options="dtype precision activation",
    quantized=True,
)
def grouped_matmul(
    a: Any,
    b: Any,
    ends: Any,
    *,
    bias: Any = None,
    activation: Activation | None = None,
    out: Any = None,
    dtype: Any = None,
    precision: Precision | None = None,
    device: Any = None,
) -> Any:
    """Multiply the rows `a[ends[g - 1]:ends[g]]` by `b[g]`, for each group g, in one call.

    Args:
        a: An array or a `Quantized` of shape (m, k).
        b: An array or a `Quantized` of shape (groups, k, n).
        ends: For each group its last row plus one, as int32 or int64 on the operands' device. Rows
            past the last end give zeros. An end that decreases, or lies outside 0 to m, is a
            ValueError on the CPU, and is clamped on a GPU.
        bias: An array that broadcasts to (groups, n).

    The other arguments are as for `matmul`.
    """
    arguments = a, b, ends, out, dtype, precision, device, bias, activation
    if integration := integration_for(a, b, ends, bias, out):
        return integration.grouped_matmul(*arguments)
    result = run(prepare_grouped_matmul, *arguments)
    return result if out is None else out


@shortcut(gemm_operation, operands="a b", out="c", scalars="alpha beta", options="precision kernel")
def gemm(
    a: Any,
    b: Any,
    c: Any,
    *,
    alpha: complex = 1,
    beta: complex,
    precision: Precision | None = None,
    device: Any = None,
    kernel: str | None = None,
) -> Any:
    """Set `c = alpha * (a @ b) + beta * c` in place, and return `c`.

    `beta=0` never reads `c`, and `alpha=0` never reads `a` or `b`. The other arguments are as for
    `matmul`, except that floats cannot have the precision "exact".
    """
    if integration := integration_for(a, b, c):
        return integration.gemm(a, b, c, alpha, beta, precision, device, kernel)
    run(prepare_gemm, a, b, c, alpha, beta, precision, device, kernel)
    return c
