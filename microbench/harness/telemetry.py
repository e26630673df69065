"""What NVML says of one card. Any query may be unsupported, and then gives None."""

from typing import Any, NamedTuple

from microbench.core import throttling

POWER_CAP = throttling.POWER_CAP
# Bits of nvmlClocksEventReasons. Idling is not throttling.
THROTTLE_REASONS = {
    0x02: throttling.APPLICATION_CLOCKS,
    0x04: POWER_CAP,
    0x08: throttling.HARDWARE_SLOWDOWN,
    0x10: throttling.SYNC_BOOST,
    0x20: throttling.THERMAL,
    0x40: throttling.HARDWARE_THERMAL,
    0x80: throttling.POWER_BRAKE,
}
# Values of nvmlMemoryErrorType_t and nvmlEccCounterType_t.
CORRECTED, UNCORRECTED, SINCE_DRIVER_LOAD, LIFETIME = 0, 1, 0, 1
# NVML_TEMPERATURE_GPU, and NVML_FI_DEV_MEMORY_TEMP.
CHIP_SENSOR, MEMORY_TEMPERATURE_FIELD = 0, 82
UNSIGNED_INT = 1  # Of nvmlValueType_t. Other counts have 64 bits.
MOST_CPUS = 4096
GEFORCE_BRANDS = ("NVML_BRAND_GEFORCE", "NVML_BRAND_GEFORCE_RTX")


class MemoryErrors(NamedTuple):
    """Counts since the driver was loaded."""

    corrected: int | None
    uncorrected: int | None
    remapped_rows: int | None  # Over the card's life, with those that still await a reset.


def _field_value(field: Any) -> int | None:
    if field.nvmlReturn:
        return None
    return int(field.value.uiVal if field.valueType == UNSIGNED_INT else field.value.ullVal)


class Telemetry:
    def __init__(self, nvml: Any, uuid: str, name: str, integrated: bool) -> None:
        """By UUID: NVML's indices ignore CUDA_VISIBLE_DEVICES and CUDA's order."""
        self._nvml, self._name, self._integrated = nvml, name, integrated
        self._call("nvmlInit")
        whole = self._call("nvmlDeviceGetHandleByUUID", f"GPU-{uuid}")
        self._handle = whole or self._call("nvmlDeviceGetHandleByUUID", f"MIG-{uuid}")
        self.mig = " MIG " in name or bool(self._ask(self._handle, "IsMigDeviceHandle"))
        # Clocks and the link belong to the card that a slice is part of.
        parent = self.mig and self._ask(self._handle, "GetDeviceHandleFromMigDeviceHandle")
        self._card = parent or self._handle
        self.is_known = bool(self._card)

    def _call(self, function: str, *arguments: Any) -> Any:
        try:
            return getattr(self._nvml, function)(*arguments)
        except (self._nvml.NVMLError, AttributeError):  # An older pynvml lacks some functions.
            return None

    def _ask(self, handle: Any, query: str, *arguments: Any) -> Any:
        return self._call(f"nvmlDevice{query}", handle, *arguments) if handle else None

    def _count(self, query: str) -> int | None:
        running = self._ask(self._handle, query)
        return None if running is None else len(running)

    def _link(self, query: str) -> int | None:
        # An integrated GPU has no PCIe link, and reports a placeholder.
        return None if self._integrated else self._ask(self._card, query) or None

    def _watts(self, query: str) -> float | None:
        # A slice's neighbours draw from the same supply. An integrated GPU leaves out its memory.
        milliwatts = None if self.mig or self._integrated else self._ask(self._card, query)
        return milliwatts / 1000 if milliwatts else None

    def power_w(self) -> float | None:
        """Averaged over the last second on most cards."""
        return self._watts("GetPowerUsage")

    def throttle(self) -> list[str] | None:
        bits = self._ask(self._card, "GetCurrentClocksEventReasons")
        if bits is None:  # Drivers before 535 have only the older name, with the same bits.
            bits = self._ask(self._card, "GetCurrentClocksThrottleReasons")
        if bits is None:
            return None
        return [reason for bit, reason in THROTTLE_REASONS.items() if bits & bit]

    def temperature_c(self) -> int | None:
        return self._ask(self._card, "GetTemperature", CHIP_SENSOR) or None

    def memory_temperature_c(self) -> int | None:
        """Few cards but those with HBM give it."""
        fields = self._ask(self._card, "GetFieldValues", [MEMORY_TEMPERATURE_FIELD])
        return (fields[0].value.uiVal or None) if fields and not fields[0].nvmlReturn else None

    def memory_errors(self) -> MemoryErrors:
        corrected, uncorrected = (
            self._ask(self._card, "GetTotalEccErrors", kind, SINCE_DRIVER_LOAD)
            for kind in (CORRECTED, UNCORRECTED)
        )
        rows = self._ask(self._card, "GetRemappedRows")
        return MemoryErrors(corrected, uncorrected, sum(rows[:2]) if rows else None)

    def pcie_link(self) -> tuple[int | None, int | None]:
        """The generation and lanes right now. An idle link slows down to save power."""
        return self._link("GetCurrPcieLinkGeneration"), self._link("GetCurrPcieLinkWidth")

    def _memory_facts(self) -> dict[str, Any]:
        """A card without ECC has none of these, and one divided by MIG does not give its rows."""
        recent, lifetime = (
            self._ask(self._card, "GetTotalEccErrors", UNCORRECTED, counter)
            for counter in (SINCE_DRIVER_LOAD, LIFETIME)
        )
        found = {"uncorrected_ecc_errors": recent, "lifetime_uncorrected_ecc_errors": lifetime}
        if rows := self._ask(self._card, "GetRemappedRows"):
            _, _, pending, failed = rows
            found |= {"row_remap_pending": bool(pending), "row_remap_failed": bool(failed)}
        return found

    def processes(self) -> int | None:
        """A count, since in a container NVML's process ids are not ours."""
        return self._count("GetComputeRunningProcesses")

    def cpus(self) -> set[int]:
        """Those of the card's NUMA node."""
        masks = self._ask(self._card, "GetCpuAffinity", MOST_CPUS // 64) or ()
        return {
            64 * i + bit for i, mask in enumerate(masks) for bit in range(64) if mask >> bit & 1
        }

    def fields(self, wanted: list[tuple[int, int]]) -> list[int | None]:
        """The counts of these fields, each with its scope, such as the number of a link."""
        answers = self._ask(self._card, "GetFieldValues", wanted) if wanted else None
        return [_field_value(each) for each in answers] if answers else [None] * len(wanted)

    def nvlink(self, query: str, link: int) -> Any:
        return self._ask(self._card, f"GetNvLink{query}", link)

    def bus_id(self) -> str:
        info = self._ask(self._card, "GetPciInfo")
        return str(info.busId).upper() if info else ""

    def common_ancestor(self, other: "Telemetry") -> Any:
        """How far up the PCIe tree the two cards meet, as an nvmlGpuTopologyLevel_t."""
        is_another = other._card and other is not self
        return (
            self._ask(self._card, "GetTopologyCommonAncestor", other._card) if is_another else None
        )

    def driver_version(self) -> str | None:
        version: str | None = self._call("nvmlSystemGetDriverVersion")
        return version

    def facts(self) -> dict[str, Any]:
        """Fields of the Device record."""
        brands = [getattr(self._nvml, brand) for brand in GEFORCE_BRANDS]
        c2c = self._ask(self._card, "GetC2cModeInfoV1")
        return self._memory_facts() | {
            "geforce": "GeForce" in self._name or self._ask(self._card, "GetBrand") in brands,
            "power_limit_w": self._watts("GetEnforcedPowerLimit"),
            "default_power_limit_w": self._watts("GetPowerManagementDefaultLimit"),
            "pcie_generation": self._link("GetMaxPcieLinkGeneration"),
            "pcie_width": self._link("GetCurrPcieLinkWidth"),
            "max_pcie_width": self._link("GetMaxPcieLinkWidth"),
            "c2c": c2c is not None and bool(c2c.isC2cEnabled),
            "other_processes": self.processes(),
            "graphics_processes": self._count("GetGraphicsRunningProcesses"),
        }
