"""What launches, fences and special functions cost, beside their cheaper alternatives."""

from microbench.core.units import number
from microbench.results.source import Source
from microbench.suites.advising import Evidence, factor, rounded, sentences

CLEAR = 2  # A factor that neither the host nor the card's layout makes by chance.


def advice(source: Source) -> list[str]:
    return sentences(source, _launches, _fences, _exponentials, _conflicts)


def _launches(known: Evidence) -> str | None:
    launch, gap = known.value("launch.host"), known.value("launch.graph_gap")
    if not launch or not gap or launch < CLEAR * gap:
        return None
    return (
        f"Put short kernels in a graph: they follow {number(gap, 2)} µs apart, where a launch "
        f"takes the host {number(launch, 2)} µs"
    )


def _fences(known: Evidence) -> str | None:
    block, device = (known.value(f"instruction.fence_{to}.latency") for to in ("block", "device"))
    if not block or not device or device < CLEAR * block:
        return None
    return (
        f"Fence no wider than you must: it takes {rounded(block)} cycles for a block, and "
        f"{rounded(device)} for the device"
    )


def _exponentials(known: Evidence) -> str | None:
    ffma, ex2 = (known.value(f"instruction.{op}.per_clock") for op in ("ffma", "ex2"))
    if not ffma or not ex2 or ffma < CLEAR * ex2:
        return None
    return f"An SM does {number(ffma / ex2, 2)} fp32 FMAs in the time of one exponential"


def _conflicts(known: Evidence) -> str | None:
    free, worst = (known.value(f"instruction.shared_{ways}way.per_clock") for ways in (1, 32))
    if not free or not worst or free < CLEAR * worst:
        return None
    return f"Spread shared loads over the banks: they are {factor(free / worst)} as fast as in one"
