"""The fleet report's HTML and its CSV."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from microbench.core import registry
from microbench.health import links, survey
from microbench.health.card import RunSummary
from microbench.health.survey import Distribution, Model
from microbench.health.verdict import OUTCOMES, LinkCheck
from microbench.report import health, link_matrix, page
from microbench.report.chart import Picture
from microbench.report.fleet import figure
from microbench.report.sections import Section
from microbench.report.tables import as_csv
from microbench.results.run_sets import Unread

BINS, BAR_HEIGHT, LEAST_BAR = 24, 20, 2
LEAST_SPAN = 0.001  # A share of the value. Less than this is drawn as one bar.
COLUMNS = ("run", "device", "card_id", "check", "outlier_in", "likely_causes", "gpc_layout")


class Page(NamedTuple):
    html: str
    pictures: list[Picture]


class Bar(NamedTuple):
    place: int
    height: float
    outlying: bool


def render(
    cards: Sequence[RunSummary],
    unread: Sequence[Unread],
    with_files: bool = False,
    site: page.Site | None = None,
    together: Sequence[Section] = (),
) -> Page:
    models = survey.models(cards)
    pictures = [
        figure.draw(model, f"fleet-{number}", with_files)
        for number, model in enumerate(models, start=1)
    ]
    html = page.fill(
        "fleet.html",
        models=list(zip(models, pictures, strict=True)),
        members=[member for model in models for member in model.members],
        unread=unread,
        together=together,
        links=_links(cards),
        link_matrix=link_matrix.of_check,
        site=site,
        csv=_csv(models),
        titles={name: registry.described(name).title for name in registry.suites()},
        bars=bars,
        bins=BINS,
        bar_height=BAR_HEIGHT,
        counted=_counted,
        not_checked=_not_checked,
        change=health.change,
        trouble=health.trouble,
        no_cause=health.NO_CAUSE,
    )
    return Page(html, [picture for picture in pictures if picture] + page.pictures(list(together)))


def _links(cards: Sequence[RunSummary]) -> list[LinkCheck]:
    """Of each node that measured them, the worst first."""
    runs = {card.device.card_id: card.name for card in cards}
    found = [links.named(card.links, runs) for card in cards if card.links]
    return sorted(found, key=lambda each: -OUTCOMES.index(each.outcome))


def bars(distribution: Distribution) -> list[Bar]:
    """A histogram from the lowest value to the highest. One card in a thousand still shows."""
    values = np.fromiter(distribution.values.values(), float)
    span = np.ptp(values)
    varies = span > LEAST_SPAN * abs(values.max())
    shares = (values - values.min()) / span if varies else np.full(len(values), 0.5)
    places = np.minimum(shares * BINS, BINS - 1).astype(int)
    counts = np.bincount(places)
    outlying = set(places[np.isin(list(distribution.values), list(distribution.outliers))])
    return [
        Bar(place, round(max(LEAST_BAR, BAR_HEIGHT * count / counts.max()), 1), place in outlying)
        for place, count in enumerate(counts.tolist())
        if count
    ]


def _counted(values: Iterable[str]) -> list[tuple[str, int]]:
    return Counter(values).most_common()


def _not_checked(model: Model) -> list[tuple[str, int]]:
    checked = (member.health for member in model.members if member.health)
    return _counted(text for each in checked for text in each.not_checked)


def _csv(models: list[Model]) -> str:
    """A row for each run, and a column for each finding."""
    units = {each.key: each.figure.unit for model in models for each in model.distributions}
    headers = {key: f"{key} ({unit})" if unit else key for key, unit in units.items()}
    rows = (
        {
            "run": member.card.name,
            "device": member.card.device.name,
            "card_id": member.card.device.card_id,
            "check": member.outcome,
            "outlier_in": " ".join(each.key for each, _ in member.outlying),
            "likely_causes": "; ".join(member.likely_causes),
            "gpc_layout": member.card.layout,
        }
        | {
            headers[key]: each.answer if each.value is None else each.value
            for key, each in member.card.figures.items()
        }
        for model in models
        for member in model.members
    )
    return as_csv((*COLUMNS, *headers.values()), rows)
