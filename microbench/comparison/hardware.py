"""The devices behind the sources, and their programming models side by side."""

from collections.abc import Callable
from itertools import permutations

from microbench.comparison.model import Aspect, Hardware
from microbench.comparison.wording import listed
from microbench.core import units
from microbench.core.arch import Arch, Feature
from microbench.core.ratings import LEADING_DTYPES
from microbench.results import catalogue, parts
from microbench.results.source import Source

_WIDEST_FIRST = (Feature.TCGEN05, Feature.WGMMA, Feature.MMA_SYNC)


def is_the_catalogues(source: Source) -> bool:
    """A MIG slice, or another part that gives the same name, does not have the entry's ratings."""
    return source.run is None or bool(parts.least_ratings(source.run.info.device))


def of(source: Source) -> Hardware:
    device = source.run.info.device if source.run else None
    facts = catalogue.facts(source.device) if is_the_catalogues(source) else None
    known = device or facts
    return Hardware(
        arch=known.arch if known else None,
        geforce=known.geforce if known else False,
        sm_count=known.sm_count if known else None,
        rated_clock_mhz=facts.clock_mhz if facts else None,
        rated_power_w=facts.power_w if facts else None,
    )


def programming(hardware: list[Hardware]) -> list[Aspect]:
    def aspect(name: str, describe: Callable[[Arch, bool], str]) -> Aspect:
        return Aspect(
            name,
            [describe(arch, h.geforce) if (arch := _known(h)) else "unknown" for h in hardware],
        )

    def rate(dtype: str) -> Aspect:
        def describe(arch: Arch, geforce: bool) -> str:
            return str(arch.rate(dtype, geforce) or ("none" if arch.rates else "unknown"))

        return aspect(f"Dense {dtype} FLOP/clk/SM", describe)

    def feature(wanted: Feature) -> Aspect:
        return aspect(wanted.value, lambda arch, _: "yes" if arch.has(wanted) else "no")

    archs = [arch for each in hardware if (arch := _known(each))]
    if not archs:
        return []
    return [
        aspect("Target", lambda arch, _: f"{arch.target} ({arch.family})"),
        aspect("Fastest MMA", lambda arch, _: next(f.value for f in _WIDEST_FIRST if arch.has(f))),
        aspect("Shared memory per block", lambda arch, _: units.size(arch.shared_per_block)),
        *(rate(dtype) for dtype in LEADING_DTYPES),
        *(feature(each) for each in Feature if len({arch.has(each) for arch in archs}) > 1),
    ]


def porting(names: list[str], hardware: list[Hardware]) -> list[str]:
    """Which kernels move between the devices. Devices of one target count once."""
    targets: dict[str, tuple[str, Arch]] = {}
    for name, each in zip(names, hardware, strict=True):
        if arch := _known(each):
            targets.setdefault(arch.target, (name, arch))
    if len(targets) < 2:
        return []
    common = [f.value for f in Feature if all(arch.has(f) for _, arch in targets.values())]
    # Block scaling is reached by other instructions on each family, so only libraries carry it.
    common = [name for name in common if name not in (Feature.FP8, Feature.BLOCK_SCALED)]
    sentences = [f"These port, once compiled for each target: {'; '.join(common)}."]
    for (name, arch), (other_name, other) in permutations(targets.values(), 2):
        lacking = [f.value for f in Feature if arch.has(f) and not other.has(f)]
        if arch.shared_per_block > other.shared_per_block:
            lacking.append(f"over {units.size(other.shared_per_block)} of shared memory a block")
        if lacking:
            sentences.append(
                f"{name} kernels that rely on {listed(lacking, 'or')} do not port to {other_name}."
            )
    return sentences


def _known(hardware: Hardware) -> Arch | None:
    return hardware.arch if hardware.arch and hardware.arch.family != "unknown" else None
