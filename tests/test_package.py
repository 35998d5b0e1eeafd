"""What the package exports, what importing it costs, and what it needs."""

import importlib.metadata
import importlib.resources

import pytest

import tilewise as tw
from support.process import run_python
from support.stand_in import run_on_stand_in


def test_the_public_names():
    assert sorted(tw.__all__) == [
        "DeviceError",
        "Quantized",
        "accelerate",
        "axpy",
        "defaults",
        "devices",
        "einsum",
        "explain",
        "gemm",
        "get_num_threads",
        "grouped_matmul",
        "kernels",
        "matmul",
        "mean",
        "norm",
        "pinned_empty",
        "quantize",
        "release",
        "set_num_threads",
        "sum",
        "tensordot",
        "to_device",
        "to_host",
        "var",
        "vecdot",
    ]
    assert all(getattr(tw, name).__doc__ for name in tw.__all__)


def test_it_is_marked_as_typed():
    assert importlib.resources.files(tw).joinpath("py.typed").is_file()


def test_the_version_is_the_distributions():
    try:
        assert tw.__version__ == importlib.metadata.version("tilewise")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("tilewise is run from its source tree")


def test_importing_and_multiplying_load_numpy_alone():
    loaded = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import tilewise
        tilewise.matmul([1.0], [1.0])
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*packages - sys.stdlib_module_names - {"numpy"})
    """)
    assert loaded.split() == ["tilewise"]


def test_bfloat16_can_be_named_before_ml_dtypes_is_imported():
    code = "import tilewise; print(tilewise.matmul([[2]], [3], dtype='bfloat16').dtype)"
    assert run_python(code).strip() == "bfloat16"


_ASK_FOR_A_GPU = """
import tilewise
assert tilewise.matmul([1, 2], [3, 4]) == 11
assert [device.name for device in tilewise.devices()] == ["cpu"]
try:
    tilewise.matmul([1, 2], [3, 4], device="cuda")
except tilewise.DeviceError as error:
    print(error)
"""


def test_without_cuda_packages_the_cpu_works_and_the_error_says_what_to_install():
    hide = "import sys; sys.modules.update(dict.fromkeys(['cuda', 'cuda.bindings']))"
    message = run_on_stand_in(hide + _ASK_FOR_A_GPU)
    assert "install" in message
    assert "cuda13" in message


def test_without_a_gpu_nothing_runs_on_the_cpu_in_its_place():
    assert "GPU" in run_python(_ASK_FOR_A_GPU, CUDA_VISIBLE_DEVICES="")
