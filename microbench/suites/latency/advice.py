"""How small a working set must be, and how far ahead to load."""

from itertools import pairwise

from microbench.core.units import size
from microbench.results.source import Source
from microbench.suites.advising import Evidence, factor, rounded, sentences


def advice(source: Source) -> list[str]:
    return sentences(source, _working_set, _under_load)


def _working_set(known: Evidence) -> str | None:
    l1, l2, dram = (known.value(f"latency.{level}") for level in ("l1", "l2", "dram"))
    if any(near >= far for near, far in pairwise(filter(None, (l1, l2, dram)))):
        return None
    # With two partitions, `latency.l2` holds only as far as the near one reaches.
    is_parted = "latency.l2_far" in known.findings or "capacity.l2_near" in known.findings
    levels = (
        ("L1", l1, known.value("capacity.l1")),
        ("near L2", l2, known.value("capacity.l2_near"))
        if is_parted
        else ("L2", l2, known.value("capacity.l2")),
    )
    fits = [
        f"under {size(capacity)} for {name} ({rounded(cycles)} cycles)"
        for name, cycles, capacity in levels
        if cycles and capacity
    ]
    if fits:
        beyond = f"; a load from DRAM takes {rounded(dram)}" if dram else ""
        return f"Keep a working set {' or '.join(fits)}{beyond}"
    if l2 and dram:
        return f"A load from DRAM takes {rounded(dram)} cycles, {factor(dram / l2)} one from L2"
    return None


def _under_load(known: Evidence) -> str | None:
    idle, busy = known.value("latency.dram"), known.findings.get("latency.dram_loaded")
    if not busy or not busy.value or "GB/s" not in busy.conditions or busy.value <= (idle or 0):
        return None
    return (
        f"While DRAM delivers {busy.conditions['GB/s']} GB/s, a load takes {rounded(busy.value)} "
        "cycles: prefetch that far ahead"
    )
