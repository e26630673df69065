import os
from types import SimpleNamespace

import pynvml
import pytest

from microbench.harness import inventory
from microbench.harness.telemetry import Telemetry
from microbench.runner import worker
from tests.harness.test_device import Nvml

A, B, C = (f"{letter * 8}-0000" for letter in "abc")
LOST, DENIED, DIVIDED = pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_NO_PERMISSION, "divided"


@pytest.mark.parametrize(
    ("listed", "chosen", "offered", "named"),
    [
        ([A, B, C], None, [C, A, B], []),
        ([A, B, C], None, [C, A], ["bbbbbbbb"]),
        ([A, LOST], None, [A], [""]),
        ([A, DENIED, DENIED], None, [A], []),
        ([A, DENIED, B], "0,1", [A, B], []),
        ([A, B, C], "0,1,2", [A, B], ["cccccccc"]),
        ([A, B, C], "2,0", [A, C], []),
        ([A, B, C], "0, 2", [A], [""]),
        ([A, B, LOST], "0,1", [A, B], []),
        ([A, B, C], "0,-1,2", [A], []),
        ([A, B], "0,1,2,3", [A, B], []),
        ([A, B, C], f"GPU-{C}", [C], []),
        ([A, B], f"GPU-aaaa,GPU-{B}", [A], ["bbbbbbbb"]),
        ([A, DIVIDED], None, [A], []),
        ([A, B, DIVIDED], None, ["a slice"], []),
    ],
)
def test_a_card_is_missing_unless_it_was_hidden(monkeypatch, listed, chosen, offered, named):
    def handle(index):
        if isinstance(listed[index], int):
            raise pynvml.NVMLError(listed[index])
        return listed[index]

    def mig_mode(card):
        if card == A:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return [card == DIVIDED] * 2

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: len(listed))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUUID", lambda card: f"GPU-{card}")
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMigMode", mig_mode)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert [each.partition("starts ")[2][:8] for each in inventory.missing(offered)] == named


@pytest.mark.parametrize(
    ("allowed", "pinned"),
    [(range(128), [{1, 2, 64}]), ({0, 2, 64}, [{2, 64}]), ({0, 3}, []), ({0, 1}, [])],
)
def test_a_worker_keeps_to_the_allowed_cpus_near_its_card(monkeypatch, allowed, pinned):
    nvml, calls = Nvml({f"GPU-{A}": {"GetCpuAffinity": {(64,): [0b110, 1]}}}), []
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(allowed))
    monkeypatch.setattr(os, "sched_setaffinity", lambda pid, cpus: calls.append(cpus))
    worker._stay_near(SimpleNamespace(telemetry=Telemetry(nvml, A, "", False)))
    assert calls == pinned
