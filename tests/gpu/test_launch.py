"""What a plan hands to the driver. The driver is a stand-in, so these need no GPU."""

import ctypes
import struct
from types import SimpleNamespace

import pytest

from tilewise import DeviceError
from tilewise.gpu import launch
from tilewise.gpu.arguments import Address, Scalars, TensorMap, Workspace, pointer
from tilewise.gpu.kernel import Kernel

cuda = pytest.importorskip("cuda.bindings.driver")

from tilewise.gpu import driver  # noqa: E402

OURS, FOREIGN, NONE = map(cuda.CUcontext, (0x100, 0x200, 0))
STREAM, WORKSPACE = 0x77, 0x9000_0000
RESOURCES = SimpleNamespace(
    stream=lambda device: STREAM, workspace=lambda size, device: (None, WORKSPACE)
)


class Arguments(ctypes.Structure):
    _fields_ = (
        ("map", TensorMap),
        ("unused_map", TensorMap),
        ("size", ctypes.c_int32),
        ("addresses", Address * 4),
        ("scalars", Scalars),
        ("flag", ctypes.c_bool),
    )


@pytest.fixture
def seen(monkeypatch):
    """The thread's stack of contexts, and each launch with the stack at that time."""
    success = cuda.CUresult.CUDA_SUCCESS
    seen = SimpleNamespace(contexts=[OURS], launches=[], status=success)

    def launch_kernel(*parameters):
        *_, stream, table, _ = parameters
        start = ctypes.c_void_p.from_address(table).value
        arguments = Arguments.from_buffer_copy(ctypes.string_at(start, ctypes.sizeof(Arguments)))
        seen.launches.append((arguments, stream, list(seen.contexts)))
        return (seen.status,)

    stand_in = SimpleNamespace(
        CUresult=cuda.CUresult,
        cuLaunchKernel=launch_kernel,
        cuStreamIsCapturing=lambda stream: (success, 0),
        cuCtxGetCurrent=lambda: (success, cuda.CUcontext(int(seen.contexts[-1]))),
        cuCtxPushCurrent=lambda context: seen.contexts.append(context) or (success,),
        cuCtxPopCurrent=lambda: (success, seen.contexts.pop()),
    )
    monkeypatch.setattr(driver, "cuda", stand_in)
    monkeypatch.setattr(driver, "primary_context", lambda index: OURS)
    monkeypatch.setattr(driver, "encode_tensor_map", lambda at, *_: struct.pack("=Q", at) * 16)
    return seen


@pytest.fixture
def plan(monkeypatch):
    kernel = Kernel("k", "k.cuh", "k", Arguments, threads=32, tier="wgmma")
    monkeypatch.setitem(launch._functions, (kernel, 0), "loaded")
    workspace = Workspace()
    workspace.reserve(1)
    addresses = pointer(0) - 24, 0, pointer(2), workspace.reserve(1)
    arguments = Arguments(TensorMap(pointer(1) + 16), size=5, addresses=addresses, flag=True)
    launches = (launch.Launch(kernel, 1, arguments),)
    return launch.LaunchPlan(SimpleNamespace(index=0), launches, workspace.size, ())


def test_each_call_completes_the_arguments_anew(seen, plan):
    two_scalars = struct.pack("=QQdd", 2**64 - 1, 0, 1.5, -2)
    calls = [
        ([0x1000, 0x2000, 0x3000], [2**64 - 1, 1.5 - 2j], two_scalars),
        ([0x4000, 0x5000, 0x6000], [], bytes(32)),
    ]
    for (a, b, c), scalars, packed in calls:
        plan.run([a, b, c], scalars, RESOURCES)
        arguments, stream, _ = seen.launches.pop()
        assert stream == STREAM
        assert [at.value for at in arguments.addresses] == [a - 24, 0, c, WORKSPACE + 256]
        assert bytes(arguments.map) == struct.pack("=Q", b + 16) * 16
        assert bytes(arguments.unused_map) == bytes(128)
        assert (arguments.size, bytes(arguments.scalars), arguments.flag) == (5, packed, True)


@pytest.mark.parametrize("before", [OURS, FOREIGN, NONE], ids=["ours", "foreign", "none"])
def test_the_context_is_switched_only_if_it_must_be_and_back_after_a_failure(seen, plan, before):
    seen.contexts[:] = [before]
    seen.status = cuda.CUresult.CUDA_ERROR_LAUNCH_FAILED
    with pytest.raises(DeviceError, match="LAUNCH_FAILED while launching"):
        plan.run([0x1000] * 3, (), RESOURCES)
    ((_, _, during),) = seen.launches
    assert during == ([OURS] if before is OURS else [before, OURS])
    assert seen.contexts == [before]
