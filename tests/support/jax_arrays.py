"""Targets for JAX, whose arrays have no strides and take no writes."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

from support.targets import Target

jax = pytest.importorskip("jax", "0.10")


@dataclass(frozen=True, repr=False)
class JaxTarget(Target):
    platform: str = "cpu"
    jitted: bool = False

    @contextmanager
    def selected(self):
        if self.platform != "cpu" and jax.default_backend() == "cpu":
            pytest.skip("JAX has no CUDA plugin")
        with jax.enable_x64(True):
            yield self

    @property
    def home(self):
        return jax.devices(self.platform)[0]

    def put(self, array):
        return jax.device_put(array, self.home)

    def get(self, array):
        assert isinstance(array, jax.Array)
        assert array.devices() == {self.home}
        return np.array(array)

    def call(self, function, *args, **kwargs):
        count = sum(isinstance(arg, jax.Array) for arg in args)

        def call(*arrays):
            return Target.call(self, function, *arrays, *args[count:], **kwargs)

        return (jax.jit(call) if self.jitted else call)(*args[:count])


JAX_CPU = JaxTarget("jax-cpu", None)
JAX_CUDA = JaxTarget("jax-cuda", None, on_gpu=True, platform="cuda")
JAX_DEVICES = (JAX_CPU, JAX_CUDA)
JAX_JITTED = (
    JaxTarget("jax-cpu-jit", None, jitted=True),
    JaxTarget("jax-cuda-jit", None, on_gpu=True, platform="cuda", jitted=True),
)
JAX_ELSEWHERE = (
    JaxTarget("jax-cpu-on-cuda", None, on_gpu=True, device="cuda", jitted=True),
    JaxTarget("jax-cuda-on-cpu", None, on_gpu=True, device="cpu", platform="cuda"),
)
