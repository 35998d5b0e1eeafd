"""Where a test runs: a framework, a device and a family of kernels."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest

import simulator
from simulator.arrays import Simulated
from support.data import native
from support.frameworks import CuPy, NumPy, PyTorch
from support.gpu_methods import forced
from support.layouts import POISON, address, lay_out, memory_of, poison, poisoned
from support.oracle import assert_product
from tilewise import cpu, gemm, gpu, matmul


@dataclass(frozen=True, repr=False)
class Target:
    name: str
    framework: NumPy
    on_gpu: bool = False
    cap: str | None = None  # The instruction set or GPU tier; None for the best.
    device: str | None = None  # What every call passes as device=.
    prefers_tensor_cores: bool = False  # Even at the small sizes where they are slower.

    def __repr__(self):
        return self.name

    @property
    def marks(self):
        return [pytest.mark.gpu] if self.on_gpu else []

    @contextmanager
    def selected(self):
        """Cap the kernels, or skip the test if the framework is absent."""
        if simulator.card and self.on_gpu and type(self.framework) in (PyTorch, CuPy):
            self = replace(self, framework=Simulated(self.framework))
        module = pytest.importorskip(self.framework.name)
        if self.on_gpu and self.framework.name == "torch" and not module.cuda.is_available():
            pytest.skip("PyTorch is built without CUDA")
        with ExitStack() as undo:
            if self.cap is not None:
                set_cap = gpu.cap_tier if self.on_gpu else cpu.cap_isa
                set_cap(self.cap)
                undo.callback(set_cap, None)
            if self.prefers_tensor_cores:
                undo.enter_context(forced("tensor"))
            yield self

    def layout(self, name):
        """This layout if the framework has it, else another with gaps."""
        return name if name in self.framework.layouts else "sliced"

    def output_layout(self, name):
        return name if name in self.framework.output_layouts else "sliced"

    def put(self, array):
        """Copy a NumPy array here, with its strides, its alignment and the bytes around it."""
        return self.put_together(array)[0]

    def put_together(self, *arrays):
        """Copy views of one allocation, so that they overlap here as they did."""
        return self._put_with_memory(*map(np.asarray, arrays))[1]

    def _put_with_memory(self, *arrays):
        source = memory_of(arrays[0])
        lead = address(source) % 256
        copy = poison((lead + source.size) // 16 * 16 + 16)
        copy[lead : lead + source.size] = source
        memory = self.framework.upload(copy)
        offsets = [lead + address(array) - address(source) if array.size else 0 for array in arrays]
        views = [self.framework.view(memory, *each) for each in zip(offsets, arrays, strict=True)]
        return memory, views, offsets

    def get(self, array):
        """A NumPy copy, in native byte order. The array must be of this framework and device."""
        return native(self.framework.get(array))

    def call(self, function, *args, **kwargs):
        """Call with arrays that are here already."""
        if self.device is not None:
            kwargs.setdefault("device", self.device)
        return function(*args, **kwargs)

    def run(self, function, *args, **kwargs):
        """Put the NumPy arrays among the positional arguments here, call, and get the result."""
        args = [self.put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        return self.get(self.call(function, *args, **kwargs))

    def check_matmul(self, a, b, out=None, **kwargs):
        """Multiply NumPy arrays here, into a Guarded if given. Check and return the result."""
        if out is None:
            result = self.run(matmul, a, b, **kwargs)
        else:
            returned = self.call(matmul, self.put(a), self.put(b), out=out.array, **kwargs)
            assert returned is out.array
            result = out.read()
        precision = kwargs.get("precision", "full")
        assert_product(result, a, b, precision=precision, matrix_units=self.on_gpu)
        return result

    def check_gemm(self, a, b, c, layout="contiguous", kernel=None, **kwargs):
        """The same for gemm, on a guarded copy of `c` in this layout."""
        out = self.guarded_copy(c, layout)
        returned = self.call(gemm, self.put(a), self.put(b), out.array, kernel=kernel, **kwargs)
        assert returned is out.array
        result = out.read()
        assert_product(result, a, b, c=c, matrix_units=self.on_gpu, **{"alpha": 1, **kwargs})
        return result

    def guarded(self, shape, dtype, layout="contiguous"):
        """An output full of poison."""
        return Guarded(self, poisoned(shape, dtype, self.output_layout(layout)))

    def guarded_copy(self, values, layout="contiguous"):
        """An output that holds these values."""
        return Guarded(self, lay_out(values, self.output_layout(layout)))


class Guarded:
    """An output, `array`, amid poison."""

    def __init__(self, target, initial):
        self._framework, self._initial = target.framework, initial
        self._memory, (self.array,), (self._offset,) = target._put_with_memory(initial)

    def read(self):
        """The values, once it is clear that no byte around or between them has changed."""
        memory, like = self._framework.download(self._memory), self._initial
        values = native(np.ndarray(like.shape, like.dtype, memory, self._offset, like.strides))
        values = values.copy()
        as_bytes = (*like.shape, like.itemsize), np.uint8, memory, self._offset, (*like.strides, 1)
        np.ndarray(*as_bytes)[...] = POISON
        touched = np.flatnonzero(memory != POISON) - self._offset
        assert touched.size == 0, f"written outside the result, at byte offsets {touched}"
        return values

    def assert_unwritten(self):
        assert self.read().tobytes() == native(self._initial).tobytes(), "the output was written"


NUMPY = Target("numpy", NumPy())
NUMPY_BY_ISA = tuple(Target(f"numpy-{isa}", NumPy(), cap=isa) for isa in cpu.available_isas())
TORCH_CPU = Target("torch-cpu", PyTorch("cpu"))
TORCH_CUDA = Target("torch-cuda", PyTorch("cuda"), on_gpu=True)
CUPY = Target("cupy", CuPy(), on_gpu=True)
TORCH_TENSOR = Target("torch-tensor-cores", PyTorch("cuda"), on_gpu=True, prefers_tensor_cores=True)
CUPY_TENSOR = Target("cupy-tensor-cores", CuPy(), on_gpu=True, prefers_tensor_cores=True)
CUPY_PORTABLE = Target("cupy-portable", CuPy(), on_gpu=True, cap="portable")
NUMPY_CUDA = Target("numpy-cuda", NumPy(), on_gpu=True, device="cuda")

TARGETS = (*NUMPY_BY_ISA, TORCH_CPU, TORCH_CUDA, CUPY_TENSOR, CUPY_PORTABLE, NUMPY_CUDA)
"""Each framework and each family of kernels: what the `target` fixture runs over by default."""

KERNELS = (*NUMPY_BY_ISA, TORCH_TENSOR, CUPY_PORTABLE)
"""Each family of kernels once, for tests of arithmetic."""

FRAMEWORKS = (NUMPY, TORCH_CPU, TORCH_CUDA, CUPY, NUMPY_CUDA)
"""Each way for arrays to reach a device once, for tests of the interface."""

DEVICES = (NUMPY, TORCH_CUDA)
"""The best kernels of each device, for costly tests."""


def as_parameters(targets):
    return [pytest.param(target, id=target.name, marks=target.marks) for target in targets]


def on(*targets):
    """Run a test's `target` fixture over these targets only."""
    return pytest.mark.parametrize("target", as_parameters(targets), indirect=True)
