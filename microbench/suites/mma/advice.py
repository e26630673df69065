"""Which matrix instruction to use, and how large it must be."""

from microbench.comparison.wording import listed
from microbench.core.units import number
from microbench.results.source import SATURATED, Finding, Source
from microbench.suites.advising import Evidence, envelope, sentences
from microbench.suites.mma.metrics import Kind

NEWER = ("tcgen05", "wgmma")
OPERANDS = {"SS": "shared memory", "RS": "registers", "TS": "TMEM"}  # Where each has A.
SYNC = Kind("mma_sync", "bf16")
SCHEDULERS = 4
BUSY = 32  # In flight on an SM: twice what mma.sync needs on Hopper to level off.


def advice(source: Source) -> list[str]:
    return sentences(source, _instruction, _least_n, _in_flight)


def _count(rate: Finding) -> int:
    """How many were in flight. With too few warps for every tensor core, it counts as none."""
    warps, chains = rate.conditions.get("warps"), rate.conditions.get("chains")
    if isinstance(warps, int) and isinstance(chains, int) and warps >= SCHEDULERS:
        return warps * chains
    return 0


def _instruction(known: Evidence) -> str | None:
    """Only if neither was held back by the shapes that were tried."""
    old = known.findings.get(SYNC.key("per_clock"))
    if not old or not old.value or _count(old) < BUSY:
        return None
    for name in NEWER:
        new = known.findings.get(Kind(name, "bf16").key("per_clock"))
        if new and new.value and (new.share_of_limit or 0) >= SATURATED:
            share = old.value / new.value
            if share < SATURATED:
                return f"Use {name}: in bf16, mma.sync reaches only {share:.0%} of its rate"
            return f"In bf16, mma.sync reaches {share:.0%} of the rate of {name}"
    return None


def _least_n(known: Evidence) -> str | None:
    for name in NEWER:
        peak = known.findings.get(Kind(name, "bf16").key("per_clock"))
        if peak and (peak.share_of_limit or 1) < SATURATED:  # Something else held it back.
            continue
        curves = known.curves_of(Kind(name, "bf16").key("rate"))
        best = envelope(curves)
        enough = SATURATED * max(best.values(), default=0)
        if sum(rate >= enough for rate in best.values()) < 2:  # It may be rising still.
            continue
        needs = []
        for operands, place in OPERANDS.items():
            rates = envelope(each for each in curves if each.conditions.get("operands") == operands)
            high = [n for n, rate in rates.items() if rate >= enough]
            if high and high == list(rates)[-len(high) :]:
                needs.append(f"N={number(high[0])} with A in {place}")
        if needs:
            shapes = listed(needs, "or")
            return f"For {SATURATED:.0%} of bf16 {name}'s rate, it is enough to have {shapes}"
    return None


def _in_flight(known: Evidence) -> str | None:
    least, best = known.value(SYNC.key("saturation")), known.findings.get(SYNC.key("per_clock"))
    if not least or not best or _count(best) < max(BUSY, 2 * least):
        return None
    return (
        f"bf16 mma.sync reaches {SATURATED:.0%} of its rate with {number(least)} independent "
        "instructions in flight on an SM"
    )
