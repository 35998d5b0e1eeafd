"""What the tests of the PyTorch integration share. Importing it skips them without PyTorch."""

from contextlib import contextmanager

import pytest

torch = pytest.importorskip("torch")

from torch.profiler import ProfilerActivity, profile  # noqa: E402

_CUDA_MARKS = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU"),
]
on_cuda = pytest.mark.parametrize("device", [pytest.param("cuda", marks=_CUDA_MARKS)])
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=_CUDA_MARKS)])


def tensors(*shapes, dtype=torch.float64, device="cpu", grad=False, seed=0):
    """Small whole numbers, so that every way to multiply them gives the same bits."""
    generator = torch.Generator().manual_seed(seed)

    def draw(shape):
        real, imaginary = torch.randint(-3, 4, (2, *shape), generator=generator)
        values = real + 1j * imaginary if dtype.is_complex else real
        return values.to(device, dtype, copy=True).requires_grad_(grad)

    return [draw(shape) for shape in shapes]


def normal(*shapes, dtype=torch.float32, device="cpu", grad=False, seed=0):
    generator = torch.Generator().manual_seed(seed)
    drawn = (torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes)
    return [tensor.to(device).requires_grad_(grad) for tensor in drawn]


def assert_equal(actual, expected):
    """Tensors, or lists of them: the same type, shape, device and values."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def with_gradients(function, *operands):
    """The result; then the gradients, for whole weights on its elements."""
    result = function(*operands)
    (weights,) = tensors(result.shape, dtype=result.dtype, device=result.device, seed=9)
    wanting = [each for each in operands if each.requires_grad]
    return [result, *torch.autograd.grad(result, wanting, weights)]


@contextmanager
def no_arithmetic_by_pytorch():
    with profile(activities=[ProfilerActivity.CPU]) as trace:
        yield
    ran = {event.name.removeprefix("aten::") for event in trace.events()}
    assert "empty" in ran
    assert not ran & {"mm", "bmm", "mv", "dot", "vdot", "sum", "linalg_vector_norm"}
