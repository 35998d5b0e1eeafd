"""The real hiprtc and HIP, with no card. .ci/hip installs them, and runs this."""

import ctypes
import io
import re
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from simulator.hip import ELF_NUMBERS
from support.process import run_python
from tilewise import DeviceError
from tilewise.gpu.arguments import layout_of
from tilewise.gpu.catalogue import KERNELS
from tilewise.gpu.runtime.hip import compiler, driver, libraries

pytest.importorskip("rocm.bindings")
msgpack = pytest.importorskip("msgpack")
elffile = pytest.importorskip("elftools.elf.elffile")

LANES = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32}
PORTABLE = [kernel for kernel in KERNELS if kernel.tier == "portable"]
INFO = "import sys; from tilewise.cli import main; sys.exit(main(['info']))"


@dataclass
class Snippet:
    body: str
    name = "snippet"

    def source(self):
        return f'extern "C" __global__ void snippet(float* x) {{ {self.body} }}'


def opened(binary):
    return elffile.ELFFile(io.BytesIO(binary))


def code_of(body):
    binary, _ = compiler.compile_kernel(Snippet(body), "gfx90a")
    return opened(binary).get_section_by_name(".text").data()


@pytest.mark.slow
@pytest.mark.parametrize("kernel", PORTABLE, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("gfx", LANES)
def test_every_portable_kernel_compiles(gfx, kernel):
    binary, report = compiler.compile_kernel(kernel, gfx)
    assert not report
    elf = opened(binary)
    assert elf["e_flags"] & 0xFF == ELF_NUMBERS[gfx]
    (note,) = elf.get_section_by_name(".note").iter_notes()
    (facts,) = msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]
    assert (facts[".name"], facts[".wavefront_size"]) == (kernel.name, LANES[gfx])
    assert facts[".max_flat_workgroup_size"] == kernel.threads
    assert facts[".args"][0][".size"] == ctypes.sizeof(layout_of(kernel.arguments))
    assert facts[".kernarg_segment_size"] <= 4096
    assert facts[".group_segment_fixed_size"] + kernel.shared_memory <= 64 << 10
    assert not facts[".uses_dynamic_stack"]
    # The kernel's descriptor sets the modes of floats: round to even, and keep subnormals.
    (modes,) = struct.unpack_from("I", binary, _descriptor(elf, kernel) + 48)
    assert modes >> 12 & 0xFF == 0xF0


def _descriptor(elf, kernel):
    (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name(f"{kernel.name}.kd")
    return next(elf.address_offsets(symbol["st_value"]))


def test_no_product_is_fused_with_a_sum(monkeypatch):
    plain, fused = "x[0] = x[1] * x[2] + x[3];", code_of("x[0] = fmaf(x[1], x[2], x[3]);")
    assert code_of(plain) != fused
    defaults = tuple(option for option in compiler._OPTIONS if "contract" not in option)
    monkeypatch.setattr(compiler, "_OPTIONS", defaults)
    assert code_of(plain) == fused


def test_an_error_has_the_compilers_words():
    with pytest.raises(DeviceError, match=r"(?s)compile snippet for gfx90a.*undeclared.*'y'"):
        code_of("x[0] = y;")


def test_the_cache_tells_releases_apart():
    """hiprtc's own version would not."""
    major, minor, patch = libraries.release()
    assert f".so.{major}.{minor}.{patch}" in libraries.hip_path().name
    assert str(patch) in compiler.settings()


def test_the_real_library_has_every_call():
    sources = Path(driver.__file__), Path(__file__).parents[2] / "native/executor/hip.cpp"
    names = {name for path in sources for name in re.findall(r'"(hip\w+)"', path.read_text())}
    assert {"hipModuleLaunchKernel", "hipEventRecord"} < names
    assert [name for name in names if not hasattr(libraries.hip(), name)] == []


def test_without_a_card_it_says_what_to_look_at():
    text = run_python(INFO, TILEWISE_GPU_PLATFORM="rocm", HIP_VISIBLE_DEVICES="-1")
    assert "no usable AMD GPU (hipErrorNoDevice" in text
    assert re.search(r"HIP +{}\.{}; support is experimental".format(*compiler.version()), text)


def test_without_rocm_it_says_what_to_install(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libamdhip64.so").touch()
    text = run_python(INFO, TILEWISE_GPU_PLATFORM="rocm", ROCM_PATH=str(tmp_path))
    assert "install ROCm 6 or later" in text


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_frameworks_own_copy_of_hip_is_the_only_one(is_loaded, tmp_path):
    """PyTorch's is taken even before PyTorch is imported."""
    folder = tmp_path / ("other" if is_loaded else "torch") / "lib"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(libraries.hip_path(), folder / "libamdhip64.so")
    code = f"""
        import ctypes, sys
        sys.path.insert(0, {str(tmp_path)!r})
        if {is_loaded}:
            ctypes.CDLL({str(folder / "libamdhip64.so")!r})
        import tilewise
        tilewise.devices()
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "amdhip64" in line}})
    """
    others = str(libraries.hip_path().parent)
    text = run_python(code, TILEWISE_GPU_PLATFORM="rocm", LD_LIBRARY_PATH=others)
    assert text.split() == [str(folder / "libamdhip64.so")]
