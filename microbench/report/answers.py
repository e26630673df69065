"""What a source says first: its key figures, its health, and each suite's advice and tables."""

import pkgutil
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from microbench.core import registry
from microbench.core.declarations import Suite
from microbench.core.errors import UsageError
from microbench.report.tables import Shown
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
    cases = source.run.cases if source.run else []
    disturbed = any(case.other_processes for case in cases if case.suite == suite.name)
    advice = [] if disturbed else _said(suite.advice, suite, source)
    return Answer(suite, advice, _said(suite.tables, suite, source))


def of_source(source: Source) -> list[Answer]:
    return [of_suite(source, suite) for suite in suites_of(source)]


def is_own(finding: Finding, source: Source) -> bool:
    """A device's source holds our run and what others published. The run speaks first."""
    return bool(finding.cases) or not source.run


def key_figures(source: Source) -> list[Finding]:
    first: dict[str, Finding] = {}
    for finding in source.findings:
        if is_own(finding, source) and not (finding.doubtful or finding.disputed):
            first.setdefault(finding.key, finding)
    chosen: dict[str, Finding] = {}
    for keys in (keys for suite in suites_of(source) for keys in suite.key_figures):
        if key := next((key for key in keys if key in first and first[key].value), None):
            chosen[key] = first[key]
    for key, finding in first.items():
        if finding.headline and finding.value and len(chosen) < KEY_FIGURES:
            chosen.setdefault(key, finding)
    return sorted(chosen.values(), key=lambda finding: registry.suite_rank(finding.suite))
