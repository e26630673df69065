"""What a source says first: its key figures, its health, and each suite's advice and tables."""

import pkgutil
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeVar

from msgspec import structs

from microbench.core import registry
from microbench.core.declarations import Suite
from microbench.core.errors import UsageError
from microbench.core.ratings import is_rating
from microbench.core.units import quantity
from microbench.health import card, check, links
from microbench.health.verdict import OUTCOMES, Assessment
from microbench.report.health import trouble
from microbench.report.tables import Shown, Table
from microbench.results.source import Finding, Source

KEY_FIGURES = 8  # Other headlines make up this number.
Said = TypeVar("Said")


class Answer(NamedTuple):
    suite: Suite
    advice: list[str]
    tables: list[Shown]


def suites_of(source: Source) -> list[Suite]:
    """Those with a figure or a case, in their order."""
    names = {figure.suite for figure in (*source.findings, *source.curves)}
    names |= {case.suite for case in source.run.cases} if source.run else set()
    stored = [source.run.info.declarations] if source.run else []
    return [registry.described(name, stored) for name in sorted(names, key=registry.suite_rank)]


def _said(
    says: Callable[[Source], Iterable[Said]] | str | None, suite: Suite, source: Source
) -> list[Said]:
    function = pkgutil.resolve_name(says) if isinstance(says, str) else says
    try:
        return list(function(source)) if function else []
    except Exception as error:
        if suite.name in registry.built_in():
            raise
        raise UsageError(
            f"The suite {suite.name} could not sum up {source.name}: {error}"
        ) from None


def of_suite(source: Source, suite: Suite) -> Answer:
    """No advice is drawn from figures that another process may have lowered."""
    cases = [case for case in source.run.cases if case.suite == suite.name] if source.run else []
    disturbed = any(case.other_processes for case in cases)
    advice = [] if disturbed else _said(suite.advice, suite, source)
    has_results = any(case.status == "ok" for case in cases)
    return Answer(suite, advice, _said(suite.tables, suite, source) if has_results else [])


def of_source(source: Source, names: Collection[str] = ()) -> list[Answer]:
    """With no names, of every suite."""
    return [of_suite(source, s) for s in suites_of(source) if not names or s.name in names]


def key_figures(source: Source) -> list[Finding]:
    """With a run, they are its own, and never what others have published of the device."""
    first: dict[str, Finding] = {}
    for each in source.findings:
        if each.value and (each.cases or not source.run) and not (each.doubtful or each.disputed):
            first.setdefault(each.key, each)
    places: dict[str, str] = {}  # The suite that each key stands with.
    for suite in registry.suites().values():
        for keys in suite.key_figures:
            # Which of them leads may depend on the card, as its headlines show.
            if present := [key for key in keys if key in first]:
                places[max(present, key=lambda key: _leads(first[key]))] = suite.name
    for key, finding in first.items():
        if finding.headline and len(places) < KEY_FIGURES:
            places.setdefault(key, finding.suite)
    return [first[key] for key in sorted(places, key=lambda key: registry.suite_rank(places[key]))]


def _leads(finding: Finding) -> bool:
    return finding.headline and not is_rating(finding.key)


def health(source: Source) -> Assessment | None:
    """What `check` says of this run alone, if anything in it can be checked. The run that holds
    its node's links is judged with them, since its figures and charts include them."""
    summary = card.of_source(source) if source.run else None
    if not isinstance(summary, card.RunSummary):
        return None
    (assessed,) = check.of_cards([summary])
    if not isinstance(assessed, Assessment):
        return None
    if not summary.links:
        return assessed
    between = links.named(summary.links, {})
    return structs.replace(
        assessed,
        outcome=max(assessed.outcome, between.outcome, key=OUTCOMES.index),
        verdicts=[*assessed.verdicts, *between.verdicts],
        not_checked=[*between.not_checked, *assessed.not_checked],
    )


def _title(key: str) -> str:
    return declared.title if (declared := registry.finding(key)) else key


def health_table(assessed: Assessment) -> Table:
    """Every test, the worst first."""
    passed = [each for each in assessed.verdicts if each.outcome == "pass"]
    rows = [
        (
            *(each.outcome, _title(each.key)),
            *("" if v is None else quantity(v, each.unit) for v in (each.value, each.expected)),
            each.against,
        )
        for each in (*assessed.troubles, *passed)
    ]
    return Table(("result", "test", "value", "expected", "from"), rows, ("value", "expected"))


def health_text(assessed: Assessment) -> str:
    """What follows the verdict's word."""
    tests, troubles = len(assessed.verdicts), assessed.troubles
    if not troubles:
        return f"{tests} {'test' if tests == 1 else 'tests'} passed."
    worst = troubles[0]
    said = trouble(worst).replace(worst.key, _title(worst.key))
    causes = "; ".join(assessed.likely_causes)
    likely = f" Likely cause: {causes}." if causes else ""
    return f"{len(troubles)} of {tests} tests did not pass. The worst: {said.rstrip('.')}.{likely}"
