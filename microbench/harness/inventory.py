"""Finds the cards that NVML lists and CUDA does not offer, unless they were hidden on purpose."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

REMEDY = "Check `nvidia-smi` and the kernel's log."
UUID_START = 8


def missing(offered: list[str]) -> list[str]:
    """A sentence for each. `offered` has the UUIDs that CUDA gives."""
    try:
        import pynvml
    except ImportError:  # Opening a GPU says how to install it.
        return []
    try:
        pynvml.nvmlInit()
        listed = list(_listed(pynvml))
    except pynvml.NVMLError:
        return []
    if not set(offered) <= set(listed):
        return []  # CUDA offers MIG slices, which it numbers in its own way.
    unoffered = [uuid for uuid in listed if uuid not in offered]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = len(unoffered) if chosen is None else _named(chosen, listed) - len(offered)
    # CUDA's numbers are not NVML's, so among hidden cards the missing one cannot be told.
    known = unoffered if count >= len(unoffered) else [""] * count
    return [
        f"NVML lists a GPU{f' whose UUID starts {uuid[:UUID_START]}' if uuid else ''}, "
        f"and CUDA does not offer it. {REMEDY}"
        for uuid in known
    ]


def _listed(nvml: Any) -> Iterator[str]:
    """The UUID of each whole card that we may use. That of a card that is lost is empty."""
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            card = nvml.nvmlDeviceGetHandleByIndex(index)
            uuid = nvml.nvmlDeviceGetUUID(card)
        except nvml.NVMLError as error:
            # A scheduler or a container denies its jobs the cards that are not theirs.
            if error.value != nvml.NVML_ERROR_NO_PERMISSION:
                yield ""
            continue
        with suppress(nvml.NVMLError):  # Most cards have no MIG.
            if nvml.nvmlDeviceGetMigMode(card)[0]:
                continue
        yield uuid.removeprefix("GPU-")


def _named(chosen: str, listed: list[str]) -> int:
    """How many cards CUDA_VISIBLE_DEVICES asks for. CUDA stops at the first that names none."""

    def names_a_card(word: str) -> bool:
        if re.fullmatch("[0-9]{1,4}", word):
            return int(word) < len(listed)
        return word.startswith("GPU-") and sum(u.startswith(word[4:]) for u in listed) == 1

    return len(set(takewhile(names_a_card, map(str.strip, chosen.split(",")))))
