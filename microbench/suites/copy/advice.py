"""Whether to copy with TMA or LDGSTS, and how much to keep in flight."""

from functools import partial

from microbench.comparison.wording import listed
from microbench.core.units import size
from microbench.results.source import SATURATED, Source
from microbench.suites.advising import Evidence, knee, sentences, who_leads
from microbench.suites.copy.metrics import MEMORIES, PATHS, RIVALS, THROUGHPUT


def advice(source: Source) -> list[str]:
    advisers = (partial(each, memory) for memory in MEMORIES for each in (_rivals, _in_flight))
    return sentences(source, *advisers, _paged)


def _rivals(memory: str, known: Evidence) -> str | None:
    prefix, place = MEMORIES[memory]
    rates = {PATHS[path]: known.series(f"copy.{path}.{prefix}throughput") for path in RIVALS}
    verdict = who_leads(rates, THROUGHPUT.spread.run, size, "in flight")
    return verdict and f"From {place}, {verdict}"


def _in_flight(memory: str, known: Evidence) -> str | None:
    prefix, place = MEMORIES[memory]
    paths: dict[float, list[str]] = {}
    for path in RIVALS:
        if enough := knee(known.series(f"copy.{path}.{prefix}throughput")):
            paths.setdefault(enough, []).append(PATHS[path])
    if not paths:
        return None
    (least, first), *rest = ((size(x), listed(names, "or")) for x, names in paths.items())
    others = "".join(f", and {bytes_} with {names}" for bytes_, names in rest)
    return (
        f"For {SATURATED:.0%} of the peak from {place}, {least} in flight on each SM is enough "
        f"with {first}{others}"
    )


def _paged(known: Evidence) -> str | None:
    rates = {PATHS[path]: known.series(f"copy.paged.{path}.throughput") for path in RIVALS}
    verdict = who_leads(rates, THROUGHPUT.spread.run, size, "a page")
    return verdict and f"In a paged gather from DRAM, {verdict}"
