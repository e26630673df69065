"""Finding the card and its telemetry, against a fake driver and a fake NVML."""

import inspect
import re
import uuid
from types import SimpleNamespace

import pytest

from microbench.core import limits
from microbench.core.errors import UnusableError, UsageError
from microbench.harness import device
from microbench.harness import telemetry as telemetry_module

FIRST, SECOND = "aaaaaaaa-0000-4000-8000-000000000001", "12345678-0000-4000-8000-000000000002"


class Driver:
    """Offers `visible` in that order, as CUDA_VISIBLE_DEVICES would have it."""

    def __init__(self, *visible, name="NVIDIA H100", major=9, integrated=0):
        self.cuInit = lambda flags: (0 if visible else SimpleNamespace(name="NO_DEVICE"),)
        self.cuDeviceGetCount = lambda: (0, len(visible))
        self.cuDeviceGet = lambda ordinal: (0, visible[ordinal])
        self.cuDeviceGetUuid = lambda handle: (0, uuid.UUID(handle))
        self.cuDeviceGetName = lambda size, handle: (0, name.encode() + b"\0   ")
        self.cuDeviceTotalMem = lambda handle: (0, 2**36)
        self.CUdevice_attribute = self
        facts = {
            "COMPUTE_CAPABILITY_MAJOR": major,
            "COMPUTE_CAPABILITY_MINOR": 0,
            "INTEGRATED": integrated,
        }
        self.cuDeviceGetAttribute = lambda key, handle: (0, facts.get(key, 1000))

    def __getattr__(self, name):
        if not name.startswith("CU_DEVICE_ATTRIBUTE_"):
            raise AttributeError(name)
        return name.removeprefix("CU_DEVICE_ATTRIBUTE_")


class Nvml:
    """Answers from `cards`, and refuses every other query."""

    NVML_BRAND_GEFORCE, NVML_BRAND_GEFORCE_RTX = 5, 15

    class NVMLError(Exception):
        pass

    def __init__(self, cards):
        self._cards = cards

    def __getattr__(self, function):
        def answer(subject=None, *arguments):
            try:
                if function == "nvmlDeviceGetHandleByUUID":
                    return self._cards[subject]
                found = subject[function.removeprefix("nvmlDevice")]
                return found[arguments] if arguments else found
            except (KeyError, TypeError):
                raise self.NVMLError from None

        return answer


TWO_CARDS = Nvml(
    {
        f"GPU-{FIRST}": {"GetPowerUsage": 100_000},
        f"GPU-{SECOND}": {"GetPowerUsage": 200_000, "GetCurrentClocksEventReasons": 0x25},
    }
)


@pytest.mark.parametrize("wanted", ["0", SECOND, f"GPU-{SECOND}", "gpu-1234", "12345678"])
def test_telemetry_follows_the_card_when_cuda_reorders_them(wanted):
    ordinal, facts, telemetry = device.find(wanted, Driver(SECOND, FIRST), TWO_CARDS)
    assert (ordinal, telemetry.power_w()) == (0, 200)
    assert telemetry.throttle() == ["power cap", "thermal"]
    assert facts.card_id == device.find("1", Driver(FIRST, SECOND), TWO_CARDS)[1].card_id
    assert facts.card_id != device.find("0", Driver(FIRST, SECOND), TWO_CARDS)[1].card_id
    assert SECOND[:8] not in repr(facts)


@pytest.mark.parametrize("wanted", ["2", "-1", "GPU-ffff", "", "all"])
def test_a_gpu_that_is_not_there_lists_those_that_are(wanted):
    with pytest.raises(UsageError, match=f"0 \\({FIRST}\\), 1"):
        device.find(wanted, Driver(FIRST, SECOND), TWO_CARDS)


@pytest.mark.parametrize("cards", [{}, {f"GPU-{FIRST}": {"nothing": 0}}])
def test_what_nvml_does_not_support_is_null_and_never_zero(cards):
    _, facts, telemetry = device.find("0", Driver(FIRST), Nvml(cards))
    assert {telemetry.power_w(), telemetry.throttle(), telemetry.processes()} == {None}
    assert {facts.power_limit_w, facts.pcie_width, facts.other_processes} == {None}


@pytest.mark.parametrize(
    ("name", "answers"),
    [("NVIDIA H100 MIG 1g.10gb", {}), ("NVIDIA H100", {"IsMigDeviceHandle": 1})],
)
def test_a_mig_slice_is_named_and_gets_nothing_of_the_whole_card(name, answers):
    nvml = Nvml({f"MIG-{FIRST}": answers | {"GetPowerUsage": 500_000}})
    _, facts, telemetry = device.find(f"MIG-{FIRST}", Driver(FIRST, name=name), nvml)
    assert facts.mig
    assert facts.name.count("MIG") == 1
    assert (limits.dram(facts), telemetry.power_w()) == (None, None)


def test_hidden_and_old_gpus_are_explained(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    with pytest.raises(UnusableError, match="CUDA_VISIBLE_DEVICES is '7'"):
        device.find("0", Driver(), TWO_CARDS)
    with pytest.raises(UnusableError, match="Tesla V100 is sm_70"):
        device.find("0", Driver(FIRST, name="Tesla V100", major=7), TWO_CARDS)


def test_a_slice_is_throttled_when_its_card_is():
    card = {"GetCurrentClocksEventReasons": 0x04}
    nvml = Nvml(
        {f"MIG-{FIRST}": {"IsMigDeviceHandle": 1, "GetDeviceHandleFromMigDeviceHandle": card}}
    )
    assert device.find("0", Driver(FIRST), nvml)[2].throttle() == ["power cap"]


def test_an_integrated_gpus_misleading_answers_are_left_out():
    nvml = Nvml({f"GPU-{FIRST}": {"GetPowerUsage": 40_000, "GetCurrPcieLinkWidth": 1}})
    _, facts, telemetry = device.find("0", Driver(FIRST, integrated=1), nvml)
    assert (facts.pcie_width, telemetry.power_w()) == (None, None)


def test_a_desktop_card_is_known_by_its_name_and_its_display_is_noticed():
    nvml = Nvml({f"GPU-{FIRST}": {"GetGraphicsRunningProcesses": ["Xorg"]}})
    _, facts, _ = device.find("0", Driver(FIRST, name="NVIDIA GeForce RTX 4090"), nvml)
    assert (facts.geforce, facts.graphics_processes) == (True, 1)


def test_driver_525_gives_throttle_reasons_under_their_older_name():
    nvml = Nvml({f"GPU-{FIRST}": {"GetCurrentClocksThrottleReasons": 0x88}})
    telemetry = device.find("0", Driver(FIRST), nvml)[2]
    assert telemetry.throttle() == ["hardware slowdown", "power brake"]


def test_memory_errors_are_recorded_and_unknown_where_nvml_does_not_say():
    import pynvml

    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    counts = {
        (uncorrected, pynvml.NVML_VOLATILE_ECC): 2,
        (uncorrected, pynvml.NVML_AGGREGATE_ECC): 9,
    }
    nvml = Nvml({f"GPU-{FIRST}": {"GetTotalEccErrors": counts, "GetRemappedRows": (5, 7, 1, 0)}})
    facts = device.find("0", Driver(FIRST), nvml)[1]
    assert (facts.uncorrected_ecc_errors, facts.lifetime_uncorrected_ecc_errors) == (2, 9)
    assert (facts.row_remap_pending, facts.row_remap_failed) == (True, False)
    silent = device.find("0", Driver(FIRST), TWO_CARDS)[1]
    assert {silent.uncorrected_ecc_errors, silent.row_remap_pending} == {None}


def test_every_query_is_one_that_pynvml_has():
    import pynvml

    queries = set(re.findall(r'"((?:Get|Is)[A-Z]\w+)"', inspect.getsource(telemetry_module)))
    assert "GetRemappedRows" in queries
    assert [each for each in queries if not hasattr(pynvml, f"nvmlDevice{each}")] == []
    assert hasattr(pynvml.c_nvmlC2cModeInfo_v1_t(), "isC2cEnabled")


@pytest.mark.parametrize(
    ("name", "c2c", "has_limit"),
    [
        ("NVIDIA H100", 0, True),
        ("NVIDIA GH200 480GB", 0, False),
        ("NVIDIA Graphics Device", 1, False),
    ],
)
def test_a_grace_link_has_no_pcie_limit(name, c2c, has_limit):
    answers = {"GetMaxPcieLinkGeneration": 4, "GetCurrPcieLinkWidth": 1}
    answers["GetC2cModeInfoV1"] = SimpleNamespace(isC2cEnabled=c2c)
    facts = device.find("0", Driver(FIRST, name=name), Nvml({f"GPU-{FIRST}": answers}))[1]
    assert bool(limits.pcie(facts)) == has_limit


@pytest.mark.parametrize(
    ("name", "confirmed"),
    [
        ("NVIDIA H200", True),
        ("NVIDIA H20", False),
        ("NVIDIA H100", False),
        ("NVIDIA H200 NVL", False),
    ],
)
def test_limits_are_confirmed_by_model(name, confirmed):
    facts = device.find("0", Driver(FIRST, name=name), TWO_CARDS)[1]
    found = (limits.dram(facts), limits.compute(facts, "bf16", 1500), limits.sm_per_clock(facts))
    assert {limit.confirmed for limit in found} == {confirmed}


def test_a_board_whose_switches_are_not_ready_names_the_service():
    driver = Driver(FIRST)
    driver.cuInit = lambda flags: (SimpleNamespace(name="CUDA_ERROR_SYSTEM_NOT_READY"),)
    with pytest.raises(UnusableError, match="nvidia-fabricmanager"):
        device.find("0", driver, TWO_CARDS)
