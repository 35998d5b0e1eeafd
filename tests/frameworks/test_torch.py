"""PyTorch's tensors, and the state that they carry beside their bytes."""

import numpy as np
import pytest

import tilewise as tw
from support.data import (
    COMPLEXES,
    INEXACT,
    SIGNED,
    TYPES,
    assert_same_bits,
    random_array,
    random_operands,
)
from support.oracle import assert_product
from support.pairwise import pairwise
from support.reference import reference_product
from support.targets import TORCH_CPU, TORCH_CUDA, TORCH_TENSOR, on

torch = pytest.importorskip("torch")

on_both = on(TORCH_CPU, TORCH_CUDA)
EACH_PATH = (TORCH_CPU, TORCH_CUDA, TORCH_TENSOR)


def lazily(target, values, flags):
    """A tensor that means `values`, but whose bytes are negated, conjugated or both."""
    stored = np.conj(values) if "conj" in flags else values
    tensor = target.put(-stored if "neg" in flags else stored)
    tensor = tensor.conj() if "conj" in flags else tensor
    return torch._neg_view(tensor) if "neg" in flags else tensor


@on_both
def test_two_vectors_give_a_tensor_without_axes(target):
    result = tw.matmul(target.put(np.ones(3)), target.put(np.ones(3)))
    assert_same_bits(target.get(result), np.array(3.0))


@pytest.mark.parametrize("dtype", TYPES)
def test_dtype_may_be_torchs(dtype):
    a = torch.ones(2, 2, dtype=torch.bool)
    assert tw.matmul(a, a, dtype=getattr(torch, dtype)).dtype is getattr(torch, dtype)


def test_the_default_device_does_not_move_the_result():
    a = torch.eye(2)
    with torch.device("meta"):
        result = tw.matmul(a, a)
    assert torch.equal(result, a)


FLAGS = ["plain", "conj", "neg", "conj+neg"]


@pairwise(
    target=EACH_PATH,
    dtype=COMPLEXES,
    a_flags=FLAGS,
    b_flags=FLAGS,
    c_flags=FLAGS,
    sizes=[(9, 259, 11), (1, 40, 9), (9, 40, 1)],
)
def test_lazy_conjugates_and_negations(target, dtype, a_flags, b_flags, c_flags, sizes):
    a, b = random_operands(*sizes, dtype)
    c = random_array(sizes[::2], dtype, seed=2)
    operands = lazily(target, a, a_flags), lazily(target, b, b_flags)
    assert_product(target.get(tw.matmul(*operands)), a, b)
    scalars = {"alpha": 1 + 2j, "beta": 3 - 1j}
    result = tw.gemm(*operands, lazily(target, c, c_flags), precision="reproducible", **scalars)
    assert_same_bits(target.get(result), reference_product(a, b, dtype, c=c, **scalars))


@on(*EACH_PATH)
@pytest.mark.parametrize("dtype", SIGNED + INEXACT)
def test_lazy_negation_of_each_type(target, dtype):
    a, b = random_operands(136, 264, 72, dtype)
    if dtype in SIGNED:
        a[0, 0] = np.iinfo(dtype).min  # Its own negation.
    for a_flags, b_flags in [("neg", "plain"), ("plain", "neg"), ("neg", "neg")]:
        result = tw.matmul(lazily(target, a, a_flags), lazily(target, b, b_flags))
        assert_product(target.get(result), a, b, matrix_units=target.on_gpu)
    out = lazily(target, np.zeros((136, 72), dtype), "neg")
    tw.matmul(target.put(a), target.put(b), out=out)
    assert_product(target.get(out), a, b, matrix_units=target.on_gpu)


@on_both
def test_views_that_set_the_lazy_flags(target):
    a, b = random_operands(9, 9, 9, "complex64")
    x, y = target.put(a), target.put(b)
    assert_product(target.get(tw.matmul(x.mH, y)), a.conj().T, b)
    assert_product(target.get(tw.matmul(x.conj().imag, y)), -a.imag, b)


@on(TORCH_CUDA)
@pytest.mark.parametrize("step", [1, 3])
def test_lazy_flags_travel_to_another_device(target, step):
    a, b = random_operands(9, 9, 9, "complex64")
    for home, device in [(target, "cpu"), (TORCH_CPU, "cuda")]:
        x, y = lazily(home, a, "conj")[::step], lazily(home, b, "neg")[:, ::step]
        assert_product(home.get(tw.matmul(x, y, device=device)), a[::step], b[:, ::step])


@on_both
@pytest.mark.parametrize("position", range(3))
def test_a_write_that_needs_a_gradient_is_refused(target, position):
    tensors = [target.put(np.ones((2, 2))) for _ in range(3)]
    tw.matmul(tensors[0], tensors[1], out=target.put(np.ones((2, 2))))
    tensors[position] = torch.nn.Parameter(tensors[position])
    a, b, c = tensors
    with pytest.raises(ValueError, match=r"gradient.*detach"):
        tw.matmul(a, b, out=c)
    with pytest.raises(ValueError, match="gradient"):
        tw.gemm(a, b, c, beta=1)
    assert (target.get(c) == 1).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_are_taken_where_no_gradient_is_recorded(mode):
    weight = torch.nn.Parameter(torch.ones(2, 2))
    with mode():
        result = tw.matmul(weight, weight)
        tw.gemm(weight, weight, result, beta=1)
    assert not result.requires_grad
    assert result.tolist() == [[4, 4], [4, 4]]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_write_that_needs_a_forward_gradient_is_refused():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.eye(2), torch.eye(2))
        with pytest.raises(ValueError, match="gradient"):
            tw.matmul(dual, torch.eye(2), out=torch.eye(2))


@on_both
@pytest.mark.parametrize("overlapping", [False, True])
def test_autograd_learns_of_a_write(target, overlapping):
    a, saved = target.put(np.eye(2)), target.put(np.eye(2))
    loss = (target.put(np.eye(2)).requires_grad_() * saved).sum()
    before = a._version
    tw.matmul(saved if overlapping else a, a, out=saved)
    assert a._version == before
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("overlapping", [False, True])
def test_an_inference_tensor_is_read_only_outside_its_mode(overlapping):
    with torch.inference_mode():
        frozen = torch.ones(2, 2)
    a = frozen if overlapping else torch.ones(2, 2)
    with pytest.raises(ValueError, match=r"out is read-only.*inference"):
        tw.matmul(a, a, out=frozen)
    assert tw.matmul(frozen, frozen).tolist() == [[2, 2], [2, 2]]


def freed():
    tensor = torch.eye(2)
    tensor.untyped_storage().resize_(0)
    return tensor


ODD_TENSORS = {
    "coo": (lambda: torch.eye(2).to_sparse(), TypeError, "sparse"),
    "csr": (lambda: torch.eye(2).to_sparse_csr(), TypeError, "sparse"),
    "nested": (lambda: torch.nested.nested_tensor([torch.eye(2)]), TypeError, "nested"),
    "masked": (
        lambda: torch.masked.masked_tensor(torch.eye(2), torch.eye(2) > 0),
        TypeError,
        "masked",
    ),
    "meta": (lambda: torch.empty(2, 2, device="meta"), ValueError, "meta"),
    "float8": (lambda: torch.empty(2, 2, dtype=torch.float8_e5m2fnuz), TypeError, "e5m2fnuz"),
    "complex32": (lambda: torch.empty(2, 2, dtype=torch.complex32), TypeError, "complex32"),
    "freed": (freed, TypeError, "no memory"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ODD_TENSORS)
def test_tensors_that_would_be_misread_are_refused(name):
    make, error, word = ODD_TENSORS[name]
    odd, fine = make(), torch.eye(2)
    for a, b, out in [(odd, fine, None), (fine, odd, None), (fine, fine, odd)]:
        with pytest.raises(error, match=word):
            tw.matmul(a, b, out=out)


def test_a_write_under_vmap_is_refused():
    with pytest.raises(TypeError, match="no memory"):
        torch.vmap(tw.axpy, (None, 0, 0))(1, torch.ones(3, 2), torch.ones(3, 2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("in_place", [False, True])
def test_torchscript_tracing_is_refused(in_place):
    def square(x):
        return tw.matmul(x, x, out=x + 0 if in_place else None)

    with pytest.raises(TypeError, match="cannot be traced"):
        torch.jit.trace(square, torch.eye(2))


@pytest.mark.parametrize("other", [np.eye(2), [[1, 0], [0, 1]]], ids=["array", "list"])
def test_two_frameworks_are_refused(other):
    tensor = torch.eye(2)
    for a, b, out in [(tensor, other, None), (tensor, tensor, other)]:
        with pytest.raises(TypeError, match="PyTorch and NumPy"):
            tw.matmul(a, b, out=out)
