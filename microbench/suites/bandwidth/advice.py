"""How much data stays fast, how many SMs fill DRAM, and how large a transfer must be."""

from microbench.core.units import number, quantity, size
from microbench.results.source import SATURATED, Source
from microbench.suites.advising import Evidence, factor, knee, sentences


def advice(source: Source) -> list[str]:
    return sentences(source, _reuse, _enough_sms, _transfers)


def _reuse(known: Evidence) -> str | None:
    l2, dram = known.value("bandwidth.l2"), known.value("bandwidth.dram_read")
    if not l2 or not dram or SATURATED * l2 <= dram:
        return None
    rates = known.series("bandwidth.read", data="private")
    fast = [footprint for footprint, rate in rates.items() if rate >= SATURATED * l2]
    gain = f"it is read at {factor(l2 / dram)} DRAM's {quantity(dram, 'GB/s')}"
    # The edge is known only if the curve goes past it, and has no dip on the way.
    if fast and fast[-1] < max(rates) and fast == [x for x in rates if fast[0] <= x <= fast[-1]]:
        return f"Up to {size(fast[-1])} of reused data stays in L2, where {gain}"
    return f"Keep reused data in L2, where {gain}"


def _enough_sms(known: Evidence) -> str | None:
    rates = known.series("bandwidth.scaling", level="dram")
    if not (enough := knee(rates)):
        return None
    return (
        f"{number(enough)} SMs are enough to read DRAM at {SATURATED:.0%} of the best rate, "
        f"of up to {number(max(rates))} tried"
    )


def _transfers(known: Evidence) -> str | None:
    rates = known.series("bandwidth.transfer", direction="host_to_device")
    if not (enough := knee(rates)):
        return None
    peak = quantity(max(rates.values()), "GB/s")
    return f"From the host, send {size(enough)} or more at a time for {SATURATED:.0%} of {peak}"
