"""The choice between CUDA and ROCm, and what refuses the other one. These need neither."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tilewise as tw
from support.foreign import Edited
from tilewise.bench import peers
from tilewise.blas import server
from tilewise.cli.run import _environment
from tilewise.core import platforms
from tilewise.core.platforms import CUDA, ROCM
from tilewise.gpu.card import NO_CAPABILITY, Card
from tilewise.gpu.timings.rates import memory_transfers


@pytest.fixture
def on_rocm(monkeypatch):
    monkeypatch.setattr(platforms, "current", lambda: ROCM)


@pytest.mark.parametrize(
    ("has_extra", "has_nvidia", "setting", "expected"),
    [
        (False, False, "", CUDA),
        (False, True, "", CUDA),
        (True, True, "", CUDA),
        (True, False, "", ROCM),
        (True, True, "rocm", ROCM),
        (True, False, "cuda", CUDA),
    ],
)
def test_the_choice(monkeypatch, has_extra, has_nvidia, setting, expected):
    def load():
        if not has_nvidia:
            raise OSError

    monkeypatch.setenv("TILEWISE_GPU_PLATFORM", setting)
    monkeypatch.setitem(sys.modules, "rocm.bindings", sys if has_extra else None)
    monkeypatch.setattr(platforms, "load_nvidia_driver", load)
    assert platforms.current.__wrapped__() is expected


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("TILEWISE_GPU_PLATFORM", "hip")
    with pytest.raises(ValueError, match="TILEWISE_GPU_PLATFORM must be 'cuda' or 'rocm'"):
        platforms.current.__wrapped__()


@pytest.mark.parametrize(("ours", "theirs"), [(CUDA, ROCM), (ROCM, CUDA)])
def test_the_other_platforms_arrays_are_refused(monkeypatch, ours, theirs):
    monkeypatch.setattr(platforms, "current", lambda: ours)
    words = f"needs {theirs.name}, and tilewise uses {ours.name}.*{theirs.extra} extra"
    with pytest.raises(ValueError, match=words):
        tw.sum(Edited(np.ones(3), device_type={CUDA: 2, ROCM: 10}[theirs]))

    torch = pytest.importorskip("torch")
    from tilewise.frameworks.torch.adapter import device_number

    monkeypatch.setattr(torch.version, "hip", "6.3" if ours is ROCM else None)
    assert device_number(torch.device("cuda:1")) == 1
    monkeypatch.setattr(torch.version, "hip", "6.3" if theirs is ROCM else None)
    with pytest.raises(ValueError, match=f"this build of PyTorch {words}"):
        device_number(torch.device("cuda:1"))


def test_jax_on_an_amd_card_is_refused(on_rocm):
    pytest.importorskip("jax")
    from tilewise.frameworks.jax.adapter import number_of

    for version, words in ("rocm 60342", "only on the CPU and CUDA"), ("cuda 13", "JAX on a GPU"):
        device = SimpleNamespace(platform="gpu", client=SimpleNamespace(platform_version=version))
        with pytest.raises(ValueError, match=words):
            number_of(device)


@pytest.mark.parametrize("peer", [peers.CUBLAS, peers.CUB, peers.THRUST], ids=lambda x: x.name)
def test_nvidias_peers_are_refused(on_rocm, peer):
    with pytest.raises(tw.DeviceError, match=rf"^{peer.name.split()[0]}.* needs CUDA"):
        peers.peer_call(peer, None, None, [])


def test_the_c_library_is_refused(on_rocm):
    with pytest.raises(tw.DeviceError, match="libtilewise on a GPU"):
        server._require.__wrapped__(0)


def test_a_run_says_that_it_has_no_hook(on_rocm, capsys):
    assert "tilewise" not in _environment(None, None).get("LD_PRELOAD", "")
    assert "the cuBLAS hook needs CUDA" in capsys.readouterr().err


def test_an_amd_card_is_no_hopper():
    card = Card(0, "MI210", NO_CAPABILITY, 104, 64 << 30, 64 << 10, "portable", gfx="gfx90a")
    assert (card.architecture, card.usable, card.overlaps_launches) == ("gfx90a", True, False)


@pytest.mark.parametrize(
    ("gfx", "megahertz", "bus_bits", "data_sheet"),
    [("gfx90a", 1600, 4096, 1638), ("gfx942", 1300, 8192, 5325), ("gfx1100", 1250, 384, 960)],
)
def test_the_bandwidth_of_an_mi210_an_mi300x_and_an_rx_7900_xtx(
    gfx, megahertz, bus_bits, data_sheet
):
    assert round(memory_transfers(gfx) * megahertz * bus_bits / 8000) == data_sheet
