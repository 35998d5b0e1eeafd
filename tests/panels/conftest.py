"""Sends host arrays through panels under a small memory limit: on a GPU, and on the CPU."""

import pytest

from support.targets import NUMPY, NUMPY_CUDA
from tilewise import hardware
from tilewise.arrays.view import HOST
from tilewise.caching import forget_plans
from tilewise.ops import job
from tilewise.panels.driver import PanelBackend
from tilewise.panels.places import HOST_MEMORY


class _CpuInPanels:
    """Stands in for `hardware` where jobs are built. Without it, only files take this way."""

    parse_device = staticmethod(hardware.parse_device)

    def backend(self, device):
        return self

    def plan_product(self, problem):
        arrays = 3 if problem.earlier is None else 4
        return PanelBackend(HOST, [HOST_MEMORY] * arrays).plan_product(problem)

    def plan_reduction(self, problem):
        if problem.merges:  # Records are merged where they lie.
            return hardware.backend(HOST).plan_reduction(problem)
        arrays = 3 if problem.term.name == "PRODUCT" else 2
        return PanelBackend(HOST, [HOST_MEMORY] * arrays).plan_reduction(problem)

    def plan_update(self, problem):
        return PanelBackend(HOST, [HOST_MEMORY] * 2).plan_update(problem)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def limited(request, monkeypatch):
    """Takes a limit, and gives the target that it applies to."""
    if request.param == "cpu":
        monkeypatch.setattr(job, "hardware", _CpuInPanels())

    def limit(size):
        monkeypatch.setenv("TILEWISE_MEMORY_LIMIT", str(size))
        return NUMPY if request.param == "cpu" else NUMPY_CUDA

    forget_plans()
    yield limit
    forget_plans()
