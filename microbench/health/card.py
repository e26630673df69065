"""The little that a check or a fleet report keeps of one run."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from microbench.core import units
from microbench.core.declarations import Better
from microbench.core.health_rules import Health
from microbench.core.records import Device
from microbench.health import endurance, evidence, links, own_limits, reference, signatures
from microbench.health.endurance import Endurance
from microbench.health.evidence import Evidence
from microbench.health.reference import Match
from microbench.health.verdict import LinkCheck, Verdict
from microbench.results import analysis, parts, run_sets
from microbench.results.folder import Run
from microbench.results.run_sets import Named, Unread
from microbench.results.source import Finding, Source


class FindingSummary(Struct, gc=False):
    """A finding, without its samples and conditions."""

    title: str
    value: float | None
    answer: str
    unit: str
    derived: bool
    emulated: bool
    headline: bool
    rated: bool  # Whether a card can be better or worse at it.
    noisy: bool
    signature: str  # Of the case that gave it.
    better: Better | None
    rules: Health


class RunSummary(NamedTuple):
    """A run, without its cases. A thousand of these fit in memory."""

    name: str
    device: Device
    command: str
    driver: str
    figures: dict[str, FindingSummary]
    signatures: frozenset[str]
    suites: frozenset[str]  # Those with a case that gave a number.
    matches: dict[str, Match]  # With our recorded run of its part.
    own: dict[str, Verdict]  # Against the card's own limits.
    not_held: dict[str, str]  # Why a finding could not be held to those, by its key.
    evidence: Evidence
    endurance: Endurance
    failed: dict[str, str]  # The reason, by the case's id.
    unfinished: int
    layout: str  # The SMs of each GPC.
    links: LinkCheck | None  # If this run holds its node's cases between cards.
    to_accept: bool  # Whether its config asked for a verdict.


def of_run(whole: Run) -> RunSummary:
    run, between_cards = links.apart(whole)
    device, findings, facts = run.info.device, analysis.findings_of(run), evidence.of_run(run)
    signature_of, recorded = signatures.of_run(run, facts.link), reference.of_device(device)
    figures = {each.key: _summary(each, signature_of) for each in findings}
    own, not_held = own_limits.judge(run, facts.link, findings)
    layouts = (
        str(each.conditions.get(condition, ""))
        for each in findings
        if each.value and (condition := figures[each.key].rules.layout)
    )
    return RunSummary(
        name=run.name,
        device=device,
        command=run.info.command,
        driver=run.info.software.get("driver", ""),
        figures=figures,
        signatures=frozenset(signature_of.values()),
        suites=frozenset(entries[0][0].suite for entries in run.trusted.values()),
        matches=recorded.matches(run, findings, signature_of) if recorded else {},
        own=own,
        not_held=not_held,
        evidence=facts,
        endurance=endurance.of_run(run),
        failed={case.id: case.reason for case in run.with_status("failed")},
        unfinished=len(whole.unfinished),
        layout=next(layouts, ""),
        links=between_cards,
        to_accept=run.info.config.verdict,
    )


def _summary(finding: Finding, signature_of: dict[str, str]) -> FindingSummary:
    meaning = finding.meaning
    return FindingSummary(
        title=finding.title,
        value=finding.value,
        answer=finding.answer,
        unit=finding.unit,
        derived=finding.provenance == "derived",
        emulated=finding.emulated,
        headline=finding.headline,
        rated=signatures.is_rated(finding),
        noisy=signatures.is_noisy(finding),
        signature=signature_of.get(finding.cases[0], "") if finding.cases else "",
        better=meaning.better,
        rules=reference.between_cards(meaning.health),
    )


def of_source(source: Source) -> RunSummary | Unread:
    if source.run is None:
        return Unread(
            source.name,
            f"{source.name} is not a run: only runs can be checked, or be part of a fleet.",
        )
    return of_run(replace(source.run, alias=source.name))


def read(named: Named) -> RunSummary | Unread:
    return of_run(run_sets.run(named)) if named.name else of_source(run_sets.source(named))


def read_all(
    named: Sequence[Named], read: Callable[[Named], RunSummary | Unread] = read
) -> tuple[list[RunSummary], list[Unread]]:
    return run_sets.sorted_out(
        map(_sharing_signatures, run_sets.in_parallel(read, run_sets.each_once(named)))
    )


def _sharing_signatures(card: RunSummary | Unread) -> RunSummary | Unread:
    return (
        card._replace(signatures=_first_of(card.signatures))
        if isinstance(card, RunSummary)
        else card
    )


@lru_cache(maxsize=32)
def _first_of(equal: frozenset[str]) -> frozenset[str]:
    """Runs of one plan can share one copy, which is as large as the rest of a card."""
    return equal


def by_model(cards: Sequence[RunSummary]) -> dict[str, list[int]]:
    """The places in `cards` of each part's runs, under the first name that the part came by."""
    groups: list[tuple[Device, list[int]]] = []
    for place, card in enumerate(cards):
        places = next((own for first, own in groups if parts.same_part(first, card.device)), None)
        if places is None:
            groups.append((card.device, [place]))
        else:
            places.append(place)
    namesakes = Counter(first.name for first, _ in groups)
    named: dict[str, list[int]] = {}
    for first, places in groups:
        name = first.name if namesakes[first.name] == 1 else _described(first)
        named[f"{name}, kind {len(named) + 1}" if name in named else name] = places
    return named


def _described(device: Device) -> str:
    watts = f", {device.default_power_limit_w:.0f} W" if device.default_power_limit_w else ""
    return f"{device.name}, {units.size(device.memory_bytes)}, {device.sm_count} SMs{watts}"
