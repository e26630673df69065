"""The route between two cards, and what its links can carry."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from microbench.core import limits
from microbench.core.records import Device, Limit, Wiring
from microbench.core.units import number


class Design(NamedTuple):
    """The NVLinks that a model is built with."""

    links: int
    rate: float  # GB/s of one link, one way, as `nvidia-smi nvlink -s` gives it.
    on_board: bool  # Its board wires them. Other cards have theirs only if a bridge is fitted.


# The first that matches a card's name holds. An H100 PCIe lists 18 links, and its bridges have 12.
_DESIGNS = {
    r"H100 (PCIe|NVL)": Design(12, 26.562, on_board=False),
    r"H200 NVL": Design(18, 26.562, on_board=False),
    r"H800 (PCIe|NVL)": Design(8, 26.562, on_board=False),
    r"A100.*PCIe": Design(12, 25, on_board=False),
    r"A100-SXM\d?": Design(12, 25, on_board=True),
    r"A800-SXM\d?": Design(8, 25, on_board=True),
    r"H800$": Design(8, 26.562, on_board=True),
    r"H100( \d+GB.*)?$|H200$|H20(-3e)?$": Design(18, 26.562, on_board=True),
    r"G?B[23]00": Design(18, 53.125, on_board=True),
    r"RTX 3090|RTX A6000|RTX A5000|A40": Design(4, 14.062, on_board=False),
}


def design(device: Device) -> Design | None:
    named = (
        each for name, each in _DESIGNS.items() if re.search(rf"(?i)\b({name})\b", device.name)
    )
    return next(named, None)


def nvlinks(wiring: Sequence[Wiring], one: int, other: int) -> int:
    """Both ends must have a link up."""
    return min(wiring[one].nvlinks[other], wiring[other].nvlinks[one]) if one != other else 0


def name(wiring: Sequence[Wiring], one: int, other: int) -> str:
    """As `nvidia-smi topo -m` writes it."""
    links = nvlinks(wiring, one, other)
    return "X" if one == other else f"NV{links}" if links else wiring[one].pcie[other]


def limit(devices: Sequence[Device], wiring: Sequence[Wiring], *pair: int) -> Limit | None:
    """GB/s one way between two ranks. No run has confirmed it."""
    if len({devices[rank].card_id for rank in pair}) == 1:
        return None
    if links := nvlinks(wiring, *pair):
        rate = min(wiring[rank].link_rate or 0 for rank in pair)
        basis = f"{links} NVLinks × {number(rate)} GB/s"
        return Limit(value=links * rate, basis=basis, confirmed=False) if rate else None
    ends = [each for rank in pair if (each := limits.pcie(devices[rank]))]
    return min(ends, key=lambda each: each.value) if len(ends) == len(pair) else None
