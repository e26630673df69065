"""Finds the GPU that was asked for, and its facts. It creates no context."""

import hashlib
import os
import re
import uuid
from typing import Any

from microbench.compiler import toolchain
from microbench.core import arch
from microbench.core.errors import UnusableError, UsageError
from microbench.core.records import Device
from microbench.harness.telemetry import Telemetry

ALL = "all"


class DriverError(Exception):
    pass


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a `cuda.bindings.driver` call, which returns its status first."""
    status, *values = result
    if status:
        raise DriverError(status.name)
    return values[0] if len(values) == 1 else values


def _visible_uuids(driver: Any) -> list[str]:
    try:
        checked(driver.cuInit(0))
    except DriverError as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = (
            "Check that `nvidia-smi` lists a GPU."
            if visible is None
            else f"CUDA_VISIBLE_DEVICES is '{visible}': unset it, or name a GPU in `nvidia-smi -L`."
        )
        if str(error) == "CUDA_ERROR_SYSTEM_NOT_READY":
            remedy = "Cards on NVSwitches need nvidia-fabricmanager: check that it is running."
        raise UnusableError(f"The driver offers no GPU ({error}). {remedy}") from error
    # Before CUDA 13, only the second version of the call tells MIG slices apart.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return [
        str(uuid.UUID(bytes=bytes(checked(get_uuid(checked(driver.cuDeviceGet(ordinal)))).bytes)))
        for ordinal in range(checked(driver.cuDeviceGetCount()))
    ]


def visible() -> list[str]:
    """The UUID of each GPU, in CUDA's order."""
    require_driver()
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise UnusableError(f"cuda-bindings is missing. {toolchain.install_remedy()}") from error
    return _visible_uuids(driver)


def card_id(card_uuid: str) -> str:
    return hashlib.sha256(card_uuid.encode()).hexdigest()[:16]


def names(given: str) -> list[str]:
    """Each GPU in `0,2`, `0 2`, `0-3` or `all`."""
    found: list[str] = []
    for word in re.findall(r"[^,;\s]+", given.lower()):
        if re.fullmatch(r"\d{1,3}-\d{1,3}", word):
            first, last = sorted(map(int, word.split("-")))
            found += map(str, range(first, last + 1))
        else:
            found.append(word)
    return found


def is_several(given: str) -> bool:
    """By how it is written, so that a command has the same kind of result on every machine."""
    return ALL in names(given) or len(names(given)) > 1


def select_several(given: str, uuids: list[str]) -> list[int]:
    """CUDA's ordinals. A card that is named twice comes once."""
    wanted = names(given) or [given]
    named = {select(name, uuids) for name in wanted if name != ALL}
    return list(range(len(uuids))) if ALL in wanted else sorted(named)


def select(wanted: str, uuids: list[str]) -> int:
    """CUDA's ordinal for a number, or for a UUID or its start."""
    text = re.sub(r"^(gpu|cuda:)(?=\d+$)", "", wanted.strip().lower())
    if text.isdecimal() and len(text) < 8:
        matches = [ordinal for ordinal in range(len(uuids)) if ordinal == int(text)]
    else:
        start = text.removeprefix("gpu-").removeprefix("mig-")
        matches = [ordinal for ordinal, each in enumerate(uuids) if each.startswith(start)]
    if len(matches) != 1:
        listed = ", ".join(f"{ordinal} ({each})" for ordinal, each in enumerate(uuids))
        raise UsageError(f"--device {wanted} does not name one GPU. The visible ones: {listed}.")
    return matches[0]


def require_driver() -> tuple[int, int]:
    version = toolchain.driver_cuda_version()
    if version is None:
        raise UnusableError(toolchain.NO_DRIVER)
    if version < (12, 0):
        raise UnusableError(
            "The driver supports only CUDA {}.{}. Install driver 525 or later.".format(*version)
        )
    return version


def find(wanted: str, driver: Any, nvml: Any) -> tuple[int, Device, Telemetry]:
    uuids = _visible_uuids(driver)
    ordinal = select(wanted, uuids)
    handle = checked(driver.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(key, handle)))

    name = checked(driver.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode()
    capability = (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR"))
    if capability < arch.OLDEST:
        raise UnusableError(
            "{} is sm_{}{}, and microbench needs sm_80 or later. ".format(name, *capability)
            + "Choose another GPU with --device."
        )
    integrated = bool(attribute("INTEGRATED"))
    telemetry = Telemetry(nvml, uuids[ordinal], name, integrated)
    device = Device(
        name=f"{name} MIG slice" if telemetry.mig and " MIG " not in name else name,
        capability=capability,
        sm_count=attribute("MULTIPROCESSOR_COUNT"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        memory_bytes=checked(driver.cuDeviceTotalMem(handle)),
        shared_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        shared_per_sm=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        card_id=card_id(uuids[ordinal]),
        max_sm_clock_mhz=attribute("CLOCK_RATE") / 1000 or None,
        memory_clock_mhz=attribute("MEMORY_CLOCK_RATE") / 1000 or None,
        memory_bus_bits=attribute("GLOBAL_MEMORY_BUS_WIDTH") or None,
        mig=telemetry.mig,
        integrated=integrated,
        ecc=bool(attribute("ECC_ENABLED")),
        **telemetry.facts(),
    )
    return ordinal, device, telemetry
