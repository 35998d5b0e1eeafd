"""Calls that span two GPUs: against a stand-in for the driver, and on two cards if there are."""

from types import SimpleNamespace

import pytest

import tilewise as tw
from support.data import random_operands
from support.oracle import assert_product

cuda = pytest.importorskip("cuda.bindings.driver")

from tilewise.gpu import driver, memory, queues, transfer  # noqa: E402


@pytest.mark.parametrize("allowed", [True, False])
def test_peers_are_opened_once_if_the_cards_allow(monkeypatch, allowed):
    contexts, calls = ["the caller's"], []

    def record(name):
        return lambda *arguments: calls.append((name, contexts[-1], *arguments)) or (0,)

    stand_in = SimpleNamespace(**vars(cuda))
    stand_in.cuCtxPushCurrent = lambda context: contexts.append(context) or (0,)
    stand_in.cuCtxPopCurrent = contexts.pop
    stand_in.cuStreamSynchronize = lambda stream: (0,)
    stand_in.cuCtxEnablePeerAccess, stand_in.cuMemcpy = record("open"), record("copy")
    stand_in.cuMemPoolSetAccess = lambda pool, rights, _: calls.append(
        (pool, rights[0].location.id)
    )
    for module in driver, queues:
        monkeypatch.setattr(module, "cuda", stand_in)
    monkeypatch.setattr(driver, "primary_context", "context {}".format)
    monkeypatch.setattr(driver, "can_access_peer", lambda *pair: allowed)
    monkeypatch.setattr(memory, "pool", f"{allowed} pool {{}}".format)

    for _ in range(2):
        transfer.copy(0x1000, 3, 0x2000, 5, 64)
    opening = [
        ("open", "context 5", "context 3", 0),
        ("True pool 3", 5),
        ("open", "context 3", "context 5", 0),
        ("True pool 5", 3),
    ]
    assert calls == opening * allowed + [("copy", "context 3", 0x1000, 0x2000, 64)] * 2
    assert contexts == ["the caller's"]


@pytest.mark.gpu
@pytest.mark.parametrize("current", [0, 1])
def test_a_call_runs_with_its_operands_or_where_asked(current):
    if len(tw.devices()) < 3:
        pytest.skip("one GPU")
    a, b = random_operands(200, 300, 100, "int16")
    on_first, on_second = tw.to_device(a, "cuda:0"), tw.to_device(b, "cuda:1")
    with driver.Current(current):
        results = [
            tw.matmul(tw.to_device(on_first, "cuda:1"), on_second),
            tw.matmul(on_first, on_second, device="cuda:1"),
            tw.matmul(on_first, on_second, device="cuda:0"),
        ]
        assert driver.current_device() == current
    assert [str(result.device) for result in results] == ["cuda:1", "cuda:1", "cuda:0"]
    for result in results:
        assert_product(tw.to_host(result), a, b)
