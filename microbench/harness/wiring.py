"""Reads from NVML how some cards are linked, and their NVLinks' counts of errors."""

from collections.abc import Sequence
from typing import NamedTuple

from microbench.core.records import Wiring
from microbench.harness.telemetry import Telemetry

MOST_LINKS = 18
# Fields of nvmlDeviceGetFieldValues.
LINK_STATE, LINK_SPEED, COMMON_SPEED = 165, 164, 90
UP = (1, 2)  # Active, or asleep to save power.
GPU, SWITCH = 0, 2  # Of nvmlIntNvLinkDeviceType_t.
HIDDEN = "FFFFFFFF"  # The PCI domain of a device that a virtual machine cannot see.
UNKNOWN = "unknown"
# Values of nvmlGpuTopologyLevel_t, as `nvidia-smi topo -m` writes them.
PCIE_ROUTES = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}


class Counters(NamedTuple):
    """The fields that count one kind of error. Generations of NVLink have different ones."""

    of_each_link: tuple[int, ...]
    of_all_links: tuple[int, ...]


# Replays and CRC errors; then Blackwell's receive, link integrity and symbol errors.
ERRORS = Counters(of_each_link=(161, 163, 208, 211, 221), of_all_links=(38, 45, 52))
RECOVERIES = Counters(of_each_link=(162, 215), of_all_links=(59,))


def read(cards: Sequence[Telemetry]) -> list[Wiring]:
    """One for each card, in their order."""
    states = [_states(card) for card in cards]
    active = [[link for link, is_up in own.items() if is_up] for own in states]
    ends = [[_far_end(c, link) for link in own] for c, own in zip(cards, active, strict=True)]
    found = []
    for rank, card in enumerate(cards):
        to_switch = ends[rank].count("switch")
        speeds = card.fields([(LINK_SPEED, link) for link in active[rank]] + [(COMMON_SPEED, 0)])
        slowest = min(filter(None, speeds), default=0) if active[rank] else 0
        found.append(
            Wiring(
                active=len(active[rank]) if card.is_known else None,
                inactive=[link for link, is_up in states[rank].items() if not is_up],
                to_switch=to_switch,
                link_rate=slowest / 1000 or None,
                nvlinks=[
                    ends[rank].count(peer.bus_id()) or min(to_switch, theirs.count("switch"))
                    for peer, theirs in zip(cards, ends, strict=True)
                ],
                pcie=[PCIE_ROUTES.get(card.common_ancestor(peer), "PCIe") for peer in cards],
                errors=_count(card, ERRORS, list(states[rank])),
                recoveries=_count(card, RECOVERIES, list(states[rank])),
            )
        )
    return found


def _states(card: Telemetry) -> dict[int, bool]:
    """Whether each link that NVML knows is up. Before Hopper, only the older query answers."""
    states = {}
    for link, state in enumerate(card.fields([(LINK_STATE, n) for n in range(MOST_LINKS)])):
        if answers := {state, card.nvlink("State", link)} - {None}:
            states[link] = not answers.isdisjoint(UP)
    return states


def _far_end(card: Telemetry, link: int) -> str:
    """A GPU's bus id, "switch" or UNKNOWN."""
    kind, remote = card.nvlink("RemoteDeviceType", link), card.nvlink("RemotePciInfo", link)
    try:
        bus_id: str = remote.busId.upper() if remote else UNKNOWN
    except UnicodeDecodeError:  # NVML may leave the id of a hidden device empty, or unset.
        bus_id = ""
    if kind == SWITCH:
        return "switch"
    if not bus_id or bus_id.startswith(HIDDEN):
        return UNKNOWN if kind == GPU else "switch"
    return bus_id


def _count(card: Telemetry, counters: Counters, links: list[int]) -> int | None:
    for fields in (
        [(field, link) for field in counters.of_each_link for link in links],
        [(field, 0) for field in counters.of_all_links if links],
    ):
        if counts := [count for count in card.fields(fields) if count is not None]:
            return sum(counts)
    return None
