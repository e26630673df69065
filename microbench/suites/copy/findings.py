"""Findings of the copy suite: each path's peak, what it needs in flight, and where TMA wins."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from microbench.core.records import Axes
from microbench.core.units import number, size
from microbench.results.folder import Run
from microbench.results.readings import Reading, curve, finding, highest, readings
from microbench.results.source import SATURATED, Curve, Finding
from microbench.suites.copy import envelopes
from microbench.suites.copy.metrics import (
    ASYNCHRONOUS,
    CLUSTERS,
    DSMEM_PATHS,
    LATENCIES,
    MEMORIES,
    PATHS,
    RIVALS,
    SHARING,
    WIDTHS,
)


class Sweeps:
    """The suite's curves as readings, each with the best configuration at each size."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def rates(self, probe: str, x_name: str = "in_flight", **axes: int | str) -> list[Reading]:
        return envelopes.envelope(readings(self.run, f"copy.{probe}", "throughput", **axes), x_name)

    def latencies(self, path: str, memory: str, sms: str) -> list[Reading]:
        found = readings(self.run, "copy.latency", "latency", path=path, memory=memory, sms=sms)
        return envelopes.envelope(found, "in_flight", min)

    def boxes(self, memory: str) -> list[Reading]:
        """Boxes cut from a wider matrix, at the bytes in flight at which most widths were tried."""
        cut = [
            reading
            for reading in readings(self.run, "copy.tma", "throughput", memory=memory)
            if reading.axes["pitch"]
        ]
        widths: dict[object, set[object]] = {}
        for reading in cut:
            widths.setdefault(reading.axes["in_flight"], set()).add(reading.axes["box_width"])
        in_flight = max(widths, key=lambda each: len(widths[each]), default=None)
        return envelopes.envelope((r for r in cut if r.axes["in_flight"] == in_flight), "box_width")


def _derived(key: str, value: float | None, method: str, basis: list[Reading]) -> Finding:
    cases = list(dict.fromkeys(reading.case.id for reading in basis))
    return finding(basis[0].run, key, value, provenance="derived", method=method, cases=cases)


def _ratio(key: str, over: Reading, under: Reading, what: str) -> Finding:
    method = f"{number(over.value)} ÷ {number(under.value)} GB/s of {what}"
    return _derived(key, 100 * over.value / under.value, method, [over, under])


def _saturation(key: str, rates: list[Reading], x_name: str = "in_flight") -> Finding:
    """Its conditions are the configuration to use."""
    index = envelopes.saturation([rate.value for rate in rates])
    knee, peak = rates[index], max(rates, key=lambda rate: rate.value)
    least = float(knee.axes[x_name])
    method = f"the least that gives {SATURATED:.0%} of {number(peak.value)} GB/s"
    found = _derived(key, least, method, [knee, peak])
    conditions: Axes = {name: value for name, value in knee.axes.items() if name != x_name}
    found = replace(found, provenance="measured", conditions=conditions, warnings=knee.warnings)
    if len(rates) == 1:
        return replace(found, value=None, method=f"only {size(least)} was tried")
    if index == 0:
        found.warnings.append("nothing smaller was tried, so less may be enough")
    if index == len(rates) - 1:
        found.warnings.append("still rising at the largest size tried")
    return found


def _crossover(
    key: str, ldgsts: list[Reading], tma: list[Reading], x_name: str = "in_flight"
) -> Iterator[Finding]:
    ours, theirs = ([(float(r.axes[x_name]), r.value) for r in each] for each in (tma, ldgsts))
    leads = envelopes.leads(ours, theirs, lower_wins=tma[0].metric.name == "latency") if tma else []
    if len(leads) < 2:
        return
    least, tried = envelopes.crossover(leads), f"{size(leads[0][0])} to {size(leads[-1][0])}"
    if least is not None:
        method = f"TMA leads by over {envelopes.LEAD:.0%} here, and never trails beyond; of {tried}"
    elif ahead := [size(x) for x, lead in leads if lead > envelopes.LEAD]:
        method = f"TMA never stays ahead: it leads only at {', '.join(ahead)}; of {tried}"
    else:
        method = f"TMA never overtakes LDGSTS, from {tried}"
    found = _derived(f"copy.crossover.{key}", least, method, ldgsts + tma)
    yield replace(found, answer="never" if least is None else "")


def _throughput(sweeps: Sweeps) -> Iterator[Finding]:
    read = highest(readings(sweeps.run, "bandwidth.dram", "bandwidth", op="read"))
    for memory, (prefix, _) in MEMORIES.items():
        rates = {path: sweeps.rates(path, memory=memory) for path in PATHS}
        for path in PATHS:
            if not (peak := highest(rates[path])):
                continue
            key = f"copy.{path}.{prefix}"
            yield peak.finding(f"{key}peak")
            yield _saturation(f"{key}saturation", rates[path])
            if read and memory == "dram" and path in RIVALS:
                yield _ratio(f"{key}share_of_read", peak, read, "the best plain read")
        for width in WIDTHS:
            if peak := highest(sweeps.rates("ldgsts", memory=memory, width=width)):
                yield peak.finding(f"copy.ldgsts.{prefix}peak_{width}_bytes")
        yield from _crossover(f"{prefix}throughput", rates["ldgsts"], rates["tma"])


def _latency(sweeps: Sweeps) -> Iterator[Finding]:
    for key, memory, sms, _ in LATENCIES:
        times = {path: sweeps.latencies(path, memory, sms) for path in ASYNCHRONOUS}
        yield from (each[0].finding(f"copy.{path}.{key}") for path, each in times.items() if each)
        yield from _crossover(key, times["ldgsts"], times["tma"])


def _paged(sweeps: Sweeps) -> Iterator[Finding]:
    rates = {path: sweeps.rates("paged", "page", path=path, memory="dram") for path in ASYNCHRONOUS}
    for path, each in rates.items():
        if peak := highest(each):
            yield peak.finding(f"copy.paged.{path}.peak")
            yield _saturation(f"copy.paged.{path}.least_page", each, "page")
    yield from _crossover("page", rates["ldgsts"], rates["tma"], "page")


def _multicast(sweeps: Sweeps) -> Iterator[Finding]:
    tma = highest(sweeps.rates("tma", memory="dram"))
    for memory, (prefix, _) in MEMORIES.items():
        for cluster, suffix in CLUSTERS.items():
            for path in SHARING:
                rates = sweeps.rates("multicast", path=path, memory=memory, cluster=cluster)
                if not (peak := highest(rates)):
                    continue
                yield peak.finding(f"copy.{path}.{prefix}peak{suffix}")
                if tma and (path, memory, cluster) == ("multicast", "dram", 2):
                    yield _ratio("copy.multicast.share_of_tma", peak, tma, "TMA's peak")


def _dsmem(run: Run) -> Iterator[Finding]:
    if peak := highest(readings(run, "copy.dsmem", "throughput")):
        yield peak.finding("copy.dsmem.peak")
    for path in DSMEM_PATHS:
        if peak := highest(readings(run, "copy.dsmem", "throughput", path=path)):
            yield peak.finding(f"copy.dsmem.peak_{path}")
    peers = readings(run, "copy.dsmem_latency", "latency", peer=1)
    if times := envelopes.envelope(peers, "cluster"):
        yield times[0].finding("copy.dsmem.latency")


def findings(run: Run) -> list[Finding]:
    sweeps = Sweeps(run)
    found = (*_throughput(sweeps), *_latency(sweeps), *_paged(sweeps), *_multicast(sweeps))
    return [*found, *_dsmem(run)]


def _candidate_curves(sweeps: Sweeps) -> Iterator[tuple[str, list[Reading]]]:
    for memory, (prefix, _) in MEMORIES.items():
        key, rates = f"{prefix}throughput", partial(sweeps.rates, memory=memory)
        yield from ((f"{path}.{key}", rates(path)) for path in PATHS)
        yield from ((f"ldgsts.{key}_{w}_bytes", rates("ldgsts", width=w)) for w in WIDTHS)
        yield f"box.{key}", sweeps.boxes(memory)
        for path in ASYNCHRONOUS:
            yield f"paged.{path}.{key}", rates("paged", "page", path=path)
        yield f"paged.tma.{key}_one_warp", rates("paged", "page", path="tma", producers=1)
        yield from ((f"{path}.{key}", rates("multicast", "cluster", path=path)) for path in SHARING)
    for key, memory, sms, _ in LATENCIES:
        yield from ((f"{path}.{key}", sweeps.latencies(path, memory, sms)) for path in ASYNCHRONOUS)
    for path in DSMEM_PATHS:
        yield f"dsmem.throughput_{path}", sweeps.rates("dsmem", "cluster", path=path)


def curves(run: Run) -> list[Curve]:
    candidates = _candidate_curves(Sweeps(run))
    return [curve(f"copy.{key}", points) for key, points in candidates if points]
