"""Figures and tables of the link suite."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from microbench.core.units import number, quantity, size
from microbench.report import captions, link_matrix
from microbench.report.chart import Chart, whose
from microbench.report.tables import Shown
from microbench.results import catalogue, parts
from microbench.results.catalogue import all_reduce
from microbench.results.readings import Reading
from microbench.results.source import Curve, Point, Source
from microbench.suites.link import findings
from microbench.suites.link.metrics import COLLECTIVES, MEASURED

BUS = "link.{}.bus_bandwidth"
MOST_LABELLED = 8
Lines = list[tuple[Source, Curve]]


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    for place, source in enumerate(sources):
        if copies := _pairs(source, "bandwidth"):
            yield _matrix(sources, source, copies, f"link-matrix-{place + 1}")
    yield from _peer_bars(sources)
    times = _all_reduce_times(sources)
    for name in MEASURED:
        lines = [(s, curve) for s in sources for curve in s.curves_of(BUS.format(name))]
        if name == "all_reduce":
            lines += [(source, _as_rates(curve)) for source, curve in times if curve.url]
        if lines:
            yield _rates(sources, name, lines)
    if times:
        yield _times(sources, times)


def _pairs(source: Source, name: str) -> list[Reading]:
    return findings.pairs(source.run, name) if source.run else []


def _ends(reading: Reading) -> tuple[int, int]:
    return int(reading.axes["sender"]), int(reading.axes["receiver"])


def _route(reading: Reading) -> str:
    return link_matrix.route(str(reading.axes["route"]), bool(reading.axes["peer_access"]))


def tables(source: Source) -> Iterator[Shown]:
    for name, title in (
        ("bandwidth", "Copies from the rank of each row to that of each column"),
        ("latency", "Loads from the memory of each row's rank by that of each column"),
    ):
        if pairs := _pairs(source, name):
            ranks = [str(rank) for rank in range(len(pairs[0].case.cards))]
            values = {_ends(each): number(each.value, 3) for each in pairs}
            routes = {_ends(each): _route(each) for each in pairs if name == "bandwidth"}
            yield link_matrix.matrix(title, pairs[0].metric.unit, ranks, values, routes)


def _matrix(sources: Sequence[Source], source: Source, copies: list[Reading], slug: str) -> Chart:
    count = len(copies[0].case.cards)
    rates = np.full((count, count), np.nan)
    for each in copies:
        rates[_ends(each)] = each.value
    title = f"Copies between cards{f': {source.name}' if sources[1:] else ''}"
    chart = Chart(slug, title, sources, height=min(4.4, 1.6 + 0.45 * count))
    chart.colour(source)
    ax, top = chart.ax, np.nanmax(rates)
    image = ax.imshow(rates, "viridis", vmin=0, vmax=top, aspect="auto", interpolation="none")
    chart.figure.colorbar(image, ax=ax).set_label("GB/s, one way", fontsize=9)
    for each in copies:
        sender, receiver = _ends(each)
        rate, route = number(each.value, 3), _route(each)
        chart.hover(receiver, sender, f"{sender} to {receiver}: {rate} GB/s over {route}")
        if count <= MOST_LABELLED:
            ink = "#000001" if each.value > 0.6 * top else "#fffffe"  # These keep in any theme.
            ax.text(
                receiver, sender, f"{rate}\n{route}", color=ink, size=8, ha="center", va="center"
            )
    ax.set(xticks=range(count), yticks=range(count))
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    chart.axes("to rank", "from rank")
    slowest = min(copies, key=lambda each: each.value)
    chart.reading = (
        f"Pairs copy at {number(slowest.value)} to {quantity(top, 'GB/s')}. The slowest is from "
        "rank {} to rank {}, over ".format(*_ends(slowest))
        + f"{_route(slowest)}."
    )
    legend = link_matrix.routes_legend(map(_route, copies))
    chart.footnote = f"Copies of {size(int(slowest.axes['transfer']))}, a pair at a time. {legend}"
    return chart


def _peer_bars(sources: Sequence[Source]) -> Iterator[Chart]:
    """For what has no matrix, such as an imported log, and to set sources side by side."""
    labels = {"peak": "fastest pair", "slowest": "slowest pair", "duplex": "each way, both at once"}
    rows = [
        (label, source, finding)
        for key, label in labels.items()
        for source in sources
        if (finding := source.finding(f"link.peer.{key}"))
    ]
    if captions.quotable(rows) and (sources[1:] or not sources[0].run):
        chart = Chart("link-peer", "Peer copies", sources, max(1.8, 0.9 + 0.3 * len(rows)))
        chart.axes("GB/s", "")
        chart.bars(rows)
        best = captions.like_with_like(rows)
        clauses = [f"{name}: {captions.stated(each, each.value)}" for name, _, each in best]
        chart.reading = captions.sentence(clauses, sources[:1])
        yield chart


def _ranks(curve: Curve) -> int:
    ranks = curve.conditions.get("ranks")
    return ranks if isinstance(ranks, int) else 0


def _all_reduce_times(sources: Sequence[Source]) -> Lines:
    """A run has the cited curve of its part beside it. Cited curves are of as many ranks as the
    others or, between devices that have no others, of the most."""
    lines = [(source, curve) for source in sources for curve in source.curves_of(all_reduce.TIME)]
    for source in sources:
        own = source.curves_of(all_reduce.TIME)
        if source.run and own and not any(curve.url for _, curve in lines):
            device = source.run.info.device
            if parts.least_ratings(device) and (entry := catalogue.find(device.name)):
                lines += [(source, c) for c in catalogue.source(entry).curves_of(all_reduce.TIME)]
    wanted = {_ranks(curve) for _, curve in lines if not curve.url}
    cited = {_ranks(curve) for _, curve in lines if curve.url}
    if cited and not wanted & cited and (wanted or sources[1:]):
        wanted.add(max(cited))
    return [(source, curve) for source, curve in lines if not wanted or _ranks(curve) in wanted]


def _as_rates(times: Curve) -> Curve:
    factor = all_reduce.bus_factor(_ranks(times))
    return structs.replace(
        times,
        key=BUS.format("all_reduce"),
        unit="GB/s",
        provenance="derived",
        method="size / time × 2(n − 1)/n",
        points=[Point(each.x, each.x / each.y / 1e3 * factor) for each in times.points],
    )


def _draw(chart: Chart, lines: Lines) -> None:
    for series, (source, curve) in enumerate(lines):
        engine = str(curve.conditions.get("backend", "")).partition(" ")[0]
        chart.curve(source, curve, engine, series)


def _owner(sources: Sequence[Source], source: Source, curve: Curve) -> str:
    """A cited curve that is drawn beside a run is not that run's."""
    is_beside = curve.url and not any(each.url == curve.url for each in source.curves)
    return "the cited " if is_beside else whose(sources, source) or "the "


def _rates(sources: Sequence[Source], name: str, lines: Lines) -> Chart:
    chart = Chart(f"link-{name.replace('_', '-')}", f"{COLLECTIVES[name]} by size", sources)
    chart.axes("message", "bus bandwidth, GB/s", "bytes")
    _draw(chart, lines)
    chart.ax.set_ylim(0)
    clauses = []
    for source, curve in lines:
        top = max(curve.points, key=lambda point: point.y)
        peak = f"peak is {captions.stated(curve, top.y)} at {size(top.x)}"
        clauses.append(f"{_owner(sources, source, curve)}{peak}")
    chart.reading = captions.sentence(clauses, sources)
    return chart


def _times(sources: Sequence[Source], lines: Lines) -> Chart:
    chart = Chart("link-all-reduce-time", "Time of an all-reduce", sources)
    chart.axes("message", "µs", "bytes", "log")
    _draw(chart, lines)
    clauses = [
        f"{_owner(sources, source, curve)}time for {size(curve.points[0].x)} is "
        f"{captions.stated(curve, curve.points[0].y)}"
        for source, curve in lines
    ]
    chart.reading = captions.sentence(clauses, sources)
    return chart
