"""What the links between a node's cards should carry, for `check`: see docs/suites/link.md."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from microbench.core import limits
from microbench.core.records import Device, Limit, Wiring
from microbench.core.units import MIB, number, size
from microbench.health import host_link
from microbench.health.verdict import LinkCheck, Pair, Verdict, graded, shortfall, worst
from microbench.results import catalogue, parts
from microbench.results.folder import Run
from microbench.results.readings import Reading
from microbench.suites.link import findings, routes, state_check
from microbench.suites.link.collectives import COLLECTIVES, AllGather, AllReduce, AllToAll
from microbench.suites.link.state_check import SMALL_BOARD, Card


class Rule(NamedTuple):
    """A healthy rate as a share of what the links carry, and the shortfalls that warn and fail."""

    share: float
    warn: float
    fail: float


NVLINK_COPY = Rule(0.78, 0.10, 0.20)
PCIE_COPY = Rule(0.75, 0.25, 0.50)  # Through PCIe switches alone.
# Processors differ in what they pass on, and a virtual machine may show two sockets as one.
PROCESSOR_COPY = Rule(0.65, 0.35, 0.65)
INDIRECT_COPY = Rule(0.50, 0.35, 0.60)  # Between sockets, or through the host's memory.
DIRECT_COPIES = {"PIX": PCIE_COPY, "PXB": PCIE_COPY, "PHB": PROCESSOR_COPY, "NODE": PROCESSOR_COPY}
CITED = Rule(1, 0.15, 0.30)
NVLINK_SHARES = {AllReduce: 0.65, AllGather: 0.55, AllToAll: 0.55}
NVLINK_MARGINS = 0.25, 0.50
# Cards share their PCIe switches and sockets, so how a host is built sets these rates.
PCIE_SHARES = {AllReduce: 0.35, AllGather: 0.35, AllToAll: 0.10}
STAGED_SHARE, PCIE_MARGINS = 0.15, (0.50, 0.85)
# Smaller transfers do not reach a link's rate.
LEAST_COPY, LEAST_MESSAGE = 128 * MIB, 500 * MIB
FEWEST_ALIKE = 4  # Pairs on one kind of route, for their median to be a measure.


def check_links(run: Run) -> LinkCheck:
    cases = [case for case in run.cases if case.wiring and len(set(case.cards)) > 1]
    if not cases:
        return LinkCheck()
    devices = {each.card_id: each for each in (run.info.device, *run.info.peers)}
    cards = [
        Card(devices[card], [case.wiring[rank] for case in cases])
        for rank, card in enumerate(cases[0].cards)
    ]
    copies, found = findings.pairs(run, "bandwidth"), LinkCheck()
    # A sandbox may hide from NVML the links that copies take.
    took_nvlinks = any(each.value > _most_over_pcie(cards) for each in copies)
    active = [state.active for card in cards for state in card.states]
    is_hidden = None in active or (took_nvlinks and not any(active))
    if is_hidden:
        found.not_checked.append("the state and errors of NVLinks, which NVML does not give")
    else:
        found.verdicts += state_check.verdicts(cards)
        found.notes += state_check.notes(cards)
        if any(card.active and card.worst.errors is None for card in cards):
            found.not_checked.append("the errors of NVLinks, which NVML does not give")
    node = _Node(cards, is_hidden and took_nvlinks)
    _judge_copies(copies, node, found)
    _judge_collectives(run, node, found)
    return found


def _most_over_pcie(cards: Sequence[Card]) -> float:
    """A virtual machine may be told of an older link than the real one."""
    stated = (card.device.pcie_generation or 0 for card in cards)
    generation = min(max(host_link.NEWEST_HOST_GENERATION, *stated), max(limits.PCIE_LANE))
    return limits.PCIE_LANE[generation] * host_link.FULL_WIDTH


class _Node:
    """What the cards' own links can carry, one way."""

    def __init__(self, cards: Sequence[Card], has_hidden_links: bool) -> None:
        self.cards = cards
        self._wiring: list[Wiring] = [card.states[0] for card in cards]
        self._on_whole_board = has_hidden_links or not state_check.may_be_part_of_a_board(cards)
        self.is_switched = all(each.to_switch for each in self._wiring)

    def _nvlinks(self, count: int, ranks: Sequence[int]) -> Limit | None:
        """A known model is held to its own rate, since NVML may give a slow one for every link."""
        rates = []
        for rank in ranks:
            design = routes.design(self.cards[rank].device)
            count = min(count, design.links) if design else count
            rates.append(design.rate if design else self._wiring[rank].link_rate or 0)
        basis = f"{count} NVLinks × {number(min(rates))} GB/s"
        value = count * min(rates)
        return Limit(value=value, basis=basis, confirmed=False) if value else None

    def _count(self, *pair: int) -> int:
        """Cards on a board are joined by NVLinks, whatever NVML says of where those lead."""
        design = routes.design(self.cards[pair[0]].device)
        if count := routes.nvlinks(self._wiring, *pair):
            return count
        if design and self._on_whole_board and all(self.cards[r].is_on_board for r in pair):
            return design.links // (1 if len(self.cards) > SMALL_BOARD else SMALL_BOARD - 1)
        return 0

    def nvlinks_between(self, *pair: int) -> Limit | None:
        return self._nvlinks(self._count(*pair), pair)

    def nvlinks_of_all(self) -> Limit | None:
        """Of the card with the fewest, if every pair has some."""
        ranks = range(len(self.cards))
        counts = [[self._count(one, other) for other in ranks if other != one] for one in ranks]
        if not all(map(all, counts)):
            return None
        return self._nvlinks(min(map(min if self.is_switched else sum, counts)), ranks)

    def pcie(self, *ranks: int) -> Limit:
        return min((_pcie(self.cards[r].device) for r in ranks), key=lambda each: each.value)


def _pcie(device: Device) -> Limit:
    """A link that is far too narrow or too old is held to the least that a healthy one is."""
    generation = max(device.pcie_generation or 0, host_link.OLDEST_HOST_GENERATION)
    generation = min(generation, host_link.NEWEST_HOST_GENERATION)
    width = max(device.pcie_width or 0, host_link.usual_width(device) // 2)
    basis = f"PCIe {generation} × {width} lanes"
    return Limit(value=limits.PCIE_LANE[generation] * width, basis=basis, confirmed=False)


def _verdict(key: str, value: float, rule: Rule, whole: float, against: str) -> Verdict:
    short = shortfall(value, expected := rule.share * whole)
    against = against if rule.share == 1 else f"{rule.share:.0%} of {against}"
    outcome = graded(short, rule.warn, rule.fail)
    return Verdict(key, outcome, value, expected, "GB/s", against, short, "link")


def _judge_copies(copies: list[Reading], node: _Node, found: LinkCheck) -> None:
    is_large = all(int(each.axes["transfer"]) >= LEAST_COPY for each in copies)
    if not (copies and is_large):
        found.not_checked.append(f"copies of {size(LEAST_COPY)} or more between each pair of cards")
    alike: dict[tuple[Rule, float, str], list[tuple[Pair, Limit]]] = defaultdict(list)
    for each in copies:
        ranks = int(each.axes["sender"]), int(each.axes["receiver"])
        pair = Pair(*ranks, each.value, str(each.axes["route"]), bool(each.axes["peer_access"]))
        found.pairs.append(pair)
        rule, limit = NVLINK_COPY, node.nvlinks_between(*ranks)
        if limit is None:
            rule = DIRECT_COPIES.get(pair.route, INDIRECT_COPY)
            rule, limit = rule if pair.peer_access else INDIRECT_COPY, node.pcie(*ranks)
        alike[rule, limit.value, pair.route].append((pair, limit))
    for (rule, _, _), group in alike.items() if is_large else ():
        median = statistics.median(pair.rate for pair, _ in group)
        for pair, limit in group:
            key = f"copy from {{{pair.sender}}} to {{{pair.receiver}}}"
            tests = [_verdict(key, pair.rate, rule, limit.value, limit.basis)]
            if len(group) >= FEWEST_ALIKE:
                others = f"the median of {len(group)} such pairs"
                tests.append(_verdict(key, pair.rate, rule._replace(share=1), median, others))
            found.verdicts.append(worst(tests))
            pair.outcome = found.verdicts[-1].outcome
    slow = [
        {each.sender, each.receiver} for each in found.pairs if each.outcome in ("warn", "fail")
    ]
    if slow and len(common := set.intersection(*slow)) == 1 and len(slow) > 1:
        found.notes.append(f"every slow pair includes {{{common.pop()}}}")


def _judge_collectives(run: Run, node: _Node, found: LinkCheck) -> None:
    ranks, nvlinks = range(len(node.cards)), node.nvlinks_of_all()
    is_staged = not found.pairs or not all(pair.peer_access for pair in found.pairs)
    for probe in COLLECTIVES:
        rates = findings.by_size(run, probe, "bus_bandwidth")
        if not (rates and int(rates[-1].axes["message"]) >= LEAST_MESSAGE):
            if rates or probe.name not in run.probes_run:  # Or else its case says why.
                found.not_checked.append(f"{probe.name} with messages of 512 MiB or more")
            continue
        key, peak = f"{probe.name}.peak", max(each.value for each in rates)
        if nvlinks:
            rule, limit = Rule(NVLINK_SHARES[probe], *NVLINK_MARGINS), nvlinks
        else:
            share = min(PCIE_SHARES[probe], STAGED_SHARE if is_staged else 1)
            rule, limit = Rule(share, *PCIE_MARGINS), node.pcie(*ranks)
        tests = [_verdict(key, peak, CITED, *each) for each in _cited(key, node)]
        found.verdicts.append(worst([*tests, _verdict(key, peak, rule, limit.value, limit.basis)]))
        if settings := rates[-1].case.details.get("nccl_settings"):
            note = f"NCCL was steered by {settings}".replace("{", "{{").replace("}", "}}")
            found.notes += [] if note in found.notes else [note]


def _cited(key: str, node: _Node) -> Iterator[tuple[float, str]]:
    """The catalogue's figure for as many cards of this part, which are on switches."""
    device = node.cards[0].device
    entry = catalogue.find(device.name) if parts.least_ratings(device) else None
    if entry and node.is_switched and all(parts.same_part(device, c.device) for c in node.cards):
        for each in catalogue.source(entry).findings:
            if (each.key, each.conditions.get("ranks")) == (key, len(node.cards)) and each.value:
                yield each.value, f"the figure cited from {each.source}"
