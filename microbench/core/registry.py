"""Every suite: the built-in ones, those of installed packages, and those of `run --file`.

This is the only way by which generic code reaches a suite.
"""

import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from microbench.core import ratings
from microbench.core.declarations import Metric, StoredProbe, StoredSuite, Suite, Wording
from microbench.core.errors import UsageError

if TYPE_CHECKING:
    from microbench.harness.probe import Probe

BUILT_IN = "microbench.suites"  # The package of our suites, and the entry point group of others'.
_RATINGS = Suite(ratings.SUITE, metrics=ratings.METRICS, title="Ratings", overview=ratings.OVERVIEW)


class Declared(NamedTuple):
    suite: str
    metric: Metric


@cache
def built_in() -> dict[str, Suite]:
    """Each folder under `microbench/suites` declares one, as `SUITE`."""
    folders = pkgutil.iter_modules(import_module(BUILT_IN).__path__)
    found = (import_module(f"{BUILT_IN}.{each.name}").SUITE for each in folders if each.ispkg)
    return {suite.name: suite for suite in found}


@cache
def suites() -> dict[str, Suite]:
    found = dict(built_in())
    for entry in metadata.entry_points(group=BUILT_IN):
        try:
            suite = entry.load()
            if not isinstance(suite, Suite):
                raise UsageError(f"{entry.value} is not a microbench.Suite")
            if suite.name in found or suite.name == _RATINGS.name:
                raise UsageError(f"there is already a suite named {suite.name}")
            for probe in suite.probes:
                probe()  # One that lacks `measure` raises here.
        except Exception as error:  # One broken plug-in must not stop every command.
            print(f"Warning: the plug-in {entry.name} is left out: {error}", file=sys.stderr)
        else:
            found[suite.name] = suite
    return dict(sorted(found.items(), key=lambda item: (item[1].order, item[0])))


@cache
def all_probes() -> dict[str, "Probe"]:
    return {probe.name: probe() for suite in suites().values() for probe in suite.probes}


@contextmanager
def added(probes: Sequence[type["Probe"]], new: Sequence[Suite]) -> Iterator[None]:
    """Has a file's probes and suites until the block ends. A probe's name may place it in another
    suite, whose own analysis keeps to the probes that it lists."""
    names = [*suites(), _RATINGS.name]
    for suite in new:
        if suite.name in names:
            raise UsageError(
                f"There is already a suite named {suite.name}. Give yours another name or, to add "
                "probes to that one, leave the Suite out."
            )
        names.append(suite.name)
    all_probes().update({probe.name: probe() for probe in probes})
    suites().update({suite.name: suite for suite in new})
    _clear_indexes()
    try:
        yield
    finally:
        for probe in probes:
            del all_probes()[probe.name]
        for suite in new:
            del suites()[suite.name]
        _clear_indexes()


def _clear_indexes() -> None:
    for index in (_exact, _templates, _find, wording):
        index.cache_clear()


def suite_rank(name: str) -> tuple[int, str]:
    """The order in which suites run and are shown."""
    return suites().get(name, Suite(name)).order, name


@cache
def wording() -> Wording:
    """That of all suites together."""
    every = [suite.wording for suite in suites().values()]
    return Wording(
        usual={name: value for each in every for name, value in each.usual.items()},
        in_bytes=tuple(name for each in every for name in each.in_bytes),
        unnamed=tuple(name for each in every for name in each.unnamed),
        shapes=tuple(sides for each in every for sides in each.shapes),
    )


def described(name: str, stored: Iterable[dict[str, StoredSuite]] = ()) -> Suite:
    """The suite of this name with a title, or else what runs have stored of it."""
    suite = _RATINGS if name == _RATINGS.name else suites().get(name)
    if suite is None:
        kept = next((each[name] for each in stored if name in each), StoredSuite())
        suite = Suite(name, title=kept.title, method=kept.method)
    return replace(suite, title=suite.title or name.capitalize())


def stored(probe_names: Iterable[str]) -> dict[str, StoredSuite]:
    """What a run of these probes keeps of their declarations."""
    found: dict[str, StoredSuite] = {}
    for name in dict.fromkeys(probe_names):
        suite, probe = described(name.partition(".")[0]), all_probes()[name]
        kept = found.setdefault(suite.name, StoredSuite(suite.title, suite.method))
        kept.probes[name] = StoredProbe(tuple(probe.metrics), tuple(probe.resolution_axes))
    return found


def _declared() -> Iterator[Declared]:
    for suite in (_RATINGS, *suites().values()):
        yield from (Declared(suite.name, metric) for metric in suite.metrics)


@cache
def _exact() -> dict[tuple[str, bool], Declared]:
    every = (each for each in _declared() if "{" not in each.metric.key)
    return {(each.metric.key, bool(each.metric.x)): each for each in every}


@cache
def _templates() -> list[tuple[re.Pattern[str], Declared]]:
    return [
        (re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^.]+)", re.escape(each.metric.key))), each)
        for each in _declared()
        if "{" in each.metric.key
    ]


@cache
def _find(key: str, is_curve: bool) -> Declared | None:
    if found := _exact().get((key, is_curve)):
        return found
    for pattern, (suite, template) in _templates():
        if bool(template.x) == is_curve and (match := pattern.fullmatch(key)):
            title = template.title.format(**match.groupdict())
            return Declared(suite, structs.replace(template, key=key, title=title))
    return None


def finding(key: str) -> Metric | None:
    """The declaration of a finding or a rating."""
    return found.metric if (found := _find(key, False)) else None


def curve(key: str) -> Metric | None:
    return found.metric if (found := _find(key, True)) else None


def keys() -> list[str]:
    return list(dict.fromkeys(key for key, _ in _exact()))


def suite_of(key: str) -> str:
    """The suite that declares a key. An undeclared key starts with the name of its suite."""
    found = _find(key, False) or _find(key, True)
    return found.suite if found else key.partition(".")[0]
