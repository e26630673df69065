"""Whether a machine has all its cards, and all are healthy: see docs/check.md."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from microbench.core.errors import UsageError
from microbench.core.records import Device
from microbench.health import links
from microbench.health.card import RunSummary
from microbench.health.verdict import (
    OUTCOMES,
    Assessment,
    LinkCheck,
    NodeOutcome,
    NodeVerdict,
    Outcome,
)
from microbench.results import folder
from microbench.results.run_sets import Named, Unread

# A folder that `run` did not write is a node's if it has few runs, named as `run` names them.
MOST_GPUS = 16
_GPU_NAME = re.compile(r"(.+-)?gpu\d+(-\d+)?", re.IGNORECASE)

LINKS = "the links between cards, which `run --suite link --device all` measures"
TOGETHER = "a soak of all the cards at once"
COUNT = "the number of cards, which --expect N tests"
# Machines are built with eight, and one that falls off the bus may leave no trace in NVML.
ONE_SHORT = 7


class Member(NamedTuple):
    """A run of a node, or a card that left none."""

    name: str
    device: Device | None  # None if no run says what the card is.
    result: Assessment | Unread
    not_counted: str = ""  # Why a run adds nothing to the count of cards.


class Node(NamedTuple):
    verdict: NodeVerdict
    members: list[Member]


def assess(
    named: Sequence[Named],
    recorded: Mapping[Path, Sequence[Unread]],
    cards: Sequence[RunSummary],
    results: Iterable[Assessment | Unread],
    expected: int | None,
    missing: Mapping[Path, list[str]],
) -> list[Node]:
    """`recorded` has the folders that `run` wrote for nodes, and what each of them lacks. `missing`
    has their cards that CUDA did not offer."""
    devices, result_of = {c.name: c.device for c in cards}, {each.name: each for each in results}
    summaries = {card.name: card for card in cards}
    folders = _folders(named, recorded, expected is not None)
    checks = {card.name: card.links for card in cards if card.links}
    folders |= _joined_by_links(named, folders, checks, devices)
    nodes = []
    for path, name in _names(list(folders)).items():
        members = [
            Member(run.name, devices.get(run.name) or _device(run), result_of[run.name])
            for run in folders[path]
        ]
        members += [Member(each.name, None, each) for each in recorded.get(path, ())]
        runs = [summaries[each.name] for each in members if each.name in summaries]
        # After a card has joined on a resume, the links of more cards were measured afresh.
        held = [checks[run.name] for run in folders[path] if run.name in checks]
        between = max(held, key=lambda each: len(each.cards), default=None)
        counted = list(_counted(members))
        nodes.append(_node(name, counted, expected, runs, missing.get(path, []), between))
    return nodes


def _joined_by_links(
    named: Sequence[Named],
    folders: Mapping[Path, list[Named]],
    checks: Mapping[str, LinkCheck],
    devices: Mapping[str, Device],
) -> dict[Path, list[Named]]:
    """Runs that were measured together are a node wherever they lie now, as in a bundle."""
    placed = {run.name for runs in folders.values() for run in runs}
    loose = [run for run in named if run.name in devices and run.name not in placed]
    return {
        Path(os.path.abspath(holder.argument)): [
            run for run in loose if devices[run.name].card_id in checks[holder.name].cards
        ]
        for holder in loose
        if holder.name in checks
    }


def _folders(
    named: Sequence[Named], recorded: Iterable[Path], all_are_nodes: bool
) -> dict[Path, list[Named]]:
    """A node's runs lie side by side in one folder."""
    beside = defaultdict(list)
    for each in named:
        if each.name:
            beside[Path(os.path.abspath(each.argument)).parent.resolve()].append(each)
    return {path: beside[path] for path in recorded} | {
        path: runs for path, runs in beside.items() if all_are_nodes or _look_like_a_node(runs)
    }


def _look_like_a_node(runs: Sequence[Named]) -> bool:
    return len(runs) <= MOST_GPUS and all(
        run.found and _GPU_NAME.fullmatch(Path(run.argument).name) for run in runs
    )


def _names(paths: Sequence[Path]) -> dict[Path, str]:
    if len({path.name for path in paths}) == len(paths):
        return {path: path.name for path in paths}
    common = os.path.commonpath([path.parent for path in paths])
    return {path: str(path.relative_to(common)) for path in paths}


def _device(damaged: Named) -> Device | None:
    with suppress(UsageError, OSError):
        return folder.read_info(Path(damaged.argument)).device
    return None


def _counted(members: Iterable[Member]) -> Iterator[Member]:
    first: dict[str, str] = {}
    for member in members:
        if member.device and member.device.mig:
            # Each slice has an id of its own, so one card could pass for seven.
            yield member._replace(not_counted="a MIG slice is not a whole card")
        elif member.device and member.device.card_id in first:
            yield member._replace(not_counted=f"the same card as {first[member.device.card_id]}")
        else:
            if member.device:
                first[member.device.card_id] = member.name
            yield member


def _node(
    name: str,
    members: list[Member],
    expected: int | None,
    summaries: list[RunSummary],
    missing: list[str],
    between: LinkCheck | None,
) -> Node:
    cards = sum(bool(each.device) and not each.not_counted for each in members)
    checked = [each.result for each in members if isinstance(each.result, Assessment)]
    runs = {
        each.device.card_id: each.name for each in members if each.device and not each.not_counted
    }
    at_once = min((each.endurance.cards_at_once for each in summaries), default=0)
    to_accept = any(each.to_accept for each in summaries)
    warnings = list(_doubts(cards, expected, at_once)) if to_accept else []
    judged = [each for each in (*checked, between) if each]
    outcomes: list[Outcome] = [each.outcome for each in judged]
    outcome: NodeOutcome = max([*outcomes, "warn" if warnings else "pass"], key=OUTCOMES.index)
    left_out = [run for card, run in runs.items() if between and card not in between.cards]
    is_whole = len(checked) == len(members) > 0 and not any(each.unfinished for each in checked)
    if missing or (expected and cards < expected):
        outcome = "fail"
    elif outcome != "fail" and (left_out or not is_whole or any(each.skipped for each in judged)):
        outcome = "incomplete"
    not_checked = list(between.not_checked) if between else [LINKS] if cards != 1 else []
    if left_out:
        not_checked.append(f"the links of {', '.join(left_out)}")
    if at_once < max(1, cards) or len(summaries) < len(members):
        not_checked.append(TOGETHER)
    if not expected:
        not_checked.append(COUNT)
    named = links.named(between, runs) if between else None
    verdict = NodeVerdict(name, outcome, cards, expected, not_checked, missing, named, warnings)
    return Node(verdict, members)


def _doubts(cards: int, expected: int | None, at_once: int) -> Iterator[str]:
    if cards == ONE_SHORT and not expected:
        yield f"Is one of {cards + 1} cards missing? If {cards} is right, give --expect {cards}."
    if 0 < at_once < cards:
        yield "The cards were not all soaked at once."


def with_nodes(cards: Iterable[Assessment], nodes: Iterable[Node]) -> list[Assessment]:
    """Each run with the verdict of the node that it is part of."""
    verdicts = {each.name: node.verdict for node in nodes for each in node.members if each.device}
    return [replace(card, node=verdicts.get(card.name)) for card in cards]
