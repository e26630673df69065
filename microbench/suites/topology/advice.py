"""Which cluster sizes waste SMs, and what an address in the far partition costs."""

from microbench.comparison.wording import listed
from microbench.core.units import number
from microbench.results.source import SATURATED, Source
from microbench.suites.advising import Evidence, rounded, sentences


def advice(source: Source) -> list[str]:
    return sentences(source, _clusters, _partitions)


def _clusters(known: Evidence) -> str | None:
    """Of the powers of two, which are the sizes that kernels use."""
    idle = known.series("topology.idle_sms")
    idle = {size: idle[size] for size in (2, 4, 8, 16) if size in idle}
    whole = listed([number(size) for size, sms in idle.items() if not sms], "or")
    wasteful = {number(size): number(sms) for size, sms in idle.items() if sms}
    if not wasteful:
        return f"Clusters of {whole} blocks use every SM" if whole else None
    sizes, waste = listed([*wasteful]), f"leave {listed([*wasteful.values()])} SMs idle"
    if not whole:
        return f"Clusters of {sizes} blocks {waste}"
    return f"Clusters of {whole} blocks use every SM; those of {sizes} {waste}"


def _partitions(known: Evidence) -> str | None:
    crossing, count = known.value("topology.crossing"), known.value("topology.partitions")
    if count == 1:
        return "The L2 shows no partitions, so no addresses are nearer to one group of SMs"
    if not crossing:
        return None
    text = f"An atomic in a far L2 partition takes {rounded(crossing)} cycles more"
    near, far = known.value("topology.near_write"), known.value("topology.far_write")
    if near and far and far < SATURATED * near:
        text += f", and writes there run at {far / near:.0%} of the near rate"
    return text
