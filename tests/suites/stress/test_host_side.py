import re

import pytest
from msgspec.structs import replace

from microbench.harness.telemetry import MemoryErrors
from microbench.suites.stress import region
from microbench.suites.stress.memory import Memory
from microbench.suites.stress.soak import Soak
from tests.fakes.devices import H100
from tests.fakes.stress import CHUNK_BYTES, TERA, Script, measure
from tests.planted import stress

BOTH = pytest.mark.parametrize(
    ("probe", "axes"), [(Memory, {"patterns": 2}), (Soak, {"seconds": 5})]
)


@pytest.mark.parametrize(("probe", "fault"), stress.CASES)
def test_a_planted_fault_is_counted_and_placed(monkeypatch, probe, fault):
    planted = {"memory": stress.PlantedMemory, "soak": stress.PlantedSoak}[probe]
    result = measure(monkeypatch, planted, patterns=2, seconds=10, fault=fault).result
    assert result.status == ("ok" if fault == "none" else "failed")
    assert re.search(stress.expected_reason(probe, fault), result.reason)


def test_the_rate_is_that_of_the_warm_half_and_counts_every_product(monkeypatch):
    script = Script(speed=lambda seconds: 1 if seconds < 20 else 0.5)
    result = measure(monkeypatch, Soak, script, seconds=60).result
    rate = result.metric("rate")
    assert rate.value == pytest.approx(2 * 32**3 / 0.6 / TERA)  # The fake's product takes 0.3 s.
    assert (rate.sm_clock_mhz, rate.power_w, rate.throttle) == (1500, 650, ["power cap"])
    assert (result.metric("sag").value, result.metric("power_cap").value) == (50, 100)
    assert result.metric("memory_temperature") is None


@BOTH
@pytest.mark.parametrize(
    ("after", "corrected", "reason"),
    [
        (MemoryErrors(3, 0, 1), 0, ""),
        (MemoryErrors(10, 0, 1), 7, ""),
        (MemoryErrors(None, None, None), None, ""),
        (MemoryErrors(3, 2, 1), None, "the count of uncorrected ECC errors rose by 2"),
        (MemoryErrors(3, 0, 2), None, "the count of remapped memory rows rose by 1"),
    ],
)
def test_only_new_ecc_errors_count(monkeypatch, probe, axes, after, corrected, reason):
    counts = iter([MemoryErrors(3, 0, 1), after])
    result = measure(monkeypatch, probe, Script(errors=lambda _: next(counts)), **axes).result
    assert result.reason.partition(": ")[2] == reason
    assert getattr(result.metric("corrected_errors"), "value", None) == corrected
    assert result.details.get("ecc_corrected_after") == after.corrected


@BOTH
def test_all_free_memory_is_taken_and_too_little_skips(monkeypatch, probe, axes):
    tested = measure(monkeypatch, probe, chunks=7, **axes).result.metric("tested")
    assert tested.value == 7 * CHUNK_BYTES
    assert measure(monkeypatch, probe, chunks=0, **axes).result.status == "skipped"


def test_an_integrated_gpu_leaves_half_of_the_memory_to_its_host(monkeypatch):
    monkeypatch.setattr(region, "RESERVE_BYTES", 0)
    bench = measure(monkeypatch, Memory, None, replace(H100, integrated=True), 8, patterns=1)
    assert bench.result.metric("tested").value == 4 * CHUNK_BYTES


def test_a_card_without_sensors_is_still_soaked(monkeypatch):
    script = Script(reasons=lambda _: None, degrees=lambda _: None)
    result = measure(monkeypatch, Soak, script, seconds=20).result
    assert {each.name for each in result.metrics} == {"rate", "tested", "sag", "corrected_errors"}
    assert result.metric("rate").throttle is None
