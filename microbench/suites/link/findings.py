"""The link suite's findings. What one card measured of itself is never among them."""

from collections.abc import Iterator

from msgspec import structs

from microbench.core.records import Axes
from microbench.core.units import number, size
from microbench.results import readings
from microbench.results.folder import Run
from microbench.results.importers.nccl_tests import LARGE_MESSAGE, SMALL_MESSAGE
from microbench.results.readings import Reading
from microbench.results.source import Curve, Finding, Point
from microbench.suites.link.collectives import COLLECTIVES, Collective
from microbench.suites.link.peer import Peer


def between_cards(run: Run, probe: str, name: str) -> list[Reading]:
    found = readings.readings(run, probe, name)
    return [each for each in found if len(set(each.case.cards)) > 1]


def pairs(run: Run, name: str) -> list[Reading]:
    """A value for each pair, from the case with the largest transfer."""
    found = between_cards(run, Peer.name, name)
    largest = max((int(each.axes["transfer"]) for each in found), default=0)
    return [each for each in found if each.axes["transfer"] == largest]


def by_size(run: Run, probe: type[Collective], name: str) -> list[Reading]:
    """A value for each message, from the smallest."""
    found = {int(each.axes["message"]): each for each in between_cards(run, probe.name, name)}
    return [found[message] for message in sorted(found)]


def _setup(reading: Reading) -> Axes:
    return {"ranks": len(reading.case.cards), "nodes": 1}


def findings(run: Run) -> Iterator[Finding]:
    for probe in COLLECTIVES:
        yield from _of_collective(run, probe)
    for key, name, choose, word in (
        ("peak", "bandwidth", max, "highest"),
        ("slowest", "bandwidth", min, "lowest"),
        ("duplex", "duplex", max, "highest"),
        ("latency", "latency", min, "lowest"),
    ):
        if found := pairs(run, name):
            chosen, values = choose(found, key=lambda r: r.value), [r.value for r in found]
            span = f"of {len(values)} pairs, from {number(min(values))} to {number(max(values))}"
            yield structs.replace(
                chosen.finding(f"{Peer.name}.{key}"),
                conditions=_setup(chosen)
                | (chosen.metric.at if name == "latency" else chosen.axes),
                method=f"the {word} {span}" if values[1:] else "",
            )


def _of_collective(run: Run, probe: type[Collective]) -> Iterator[Finding]:
    def finding(key: str, reading: Reading) -> Finding:
        conditions = _setup(reading) | probe.conditions | reading.metric.at
        return structs.replace(reading.finding(f"{probe.name}.{key}"), conditions=conditions)

    if not (rates := by_size(run, probe, "bus_bandwidth")):
        return
    best, largest = max(rates, key=lambda each: each.value), int(rates[-1].axes["message"])
    for peak in (
        finding("peak", best),
        finding("algorithm_peak", best.beside("algorithm_bandwidth")),
    ):
        if largest < LARGE_MESSAGE:
            peak.warnings.append(f"sizes end at {size(largest)}")
        yield peak
    if int(rates[0].axes["message"]) <= SMALL_MESSAGE:
        latency = finding("latency", rates[0].beside("time"))
        if rates[0].case.details.get("includes_host_time"):
            latency.warnings.append("it may include the host's time to launch")
        yield latency


def curves(run: Run) -> Iterator[Curve]:
    for probe in COLLECTIVES:
        for name in ("bus_bandwidth", "algorithm_bandwidth", "time"):
            if points := by_size(run, probe, name):
                conditions = _setup(points[0]) | probe.conditions
                yield readings.curve(f"{probe.name}.{name}", points, conditions, _placed)


def _placed(reading: Reading) -> Point:
    return Point(float(reading.axes["message"]), reading.value, _setup(reading))
