"""Why one compute rate is higher than another, and what each costs in watts."""

from collections.abc import Sequence

from microbench.comparison import kinds
from microbench.comparison.model import Hardware, PerWatt, Work
from microbench.comparison.pairing import LEVEL
from microbench.comparison.wording import times
from microbench.core import units
from microbench.core.ratings import DRAM, LEADING_DTYPES, is_rating, of_dtype
from microbench.results.source import Finding, Source

TENSOR_RATING = of_dtype(LEADING_DTYPES[0])[0]  # The one that `by_tensor_cores` speaks of.
_COMPUTE = "Compute-bound work follows the tensor cores:"


def work(finding: Finding, hardware: Hardware) -> Work | None:
    # Ratings are left whole: some hold at a clock that their vendor does not state.
    if finding.unit not in units.OPERATION_RATES or is_rating(finding.key) or finding.measured_on:
        return None
    clock = finding.sm_clock_mhz or hardware.rated_clock_mhz
    if not (finding.value and clock and hardware.sm_count):
        return None
    operations = finding.value * units.PER_SECOND[finding.unit]
    return Work(
        sm_count=hardware.sm_count,
        clock_mhz=clock,
        clock_is_rated=not finding.sm_clock_mhz,
        per_clock=operations / (hardware.sm_count * clock * 1e6),
    )


def per_watt(finding: Finding, hardware: Hardware) -> PerWatt | None:
    """By the measured draw. Rated power stands in for others' compute rates, never for ours."""
    if finding.value is None or finding.unit not in units.PER_SECOND:
        return None
    if finding.power_w:
        watts, rated = finding.power_w, False
    elif finding.unit in units.OPERATION_RATES and not kinds.is_ours(finding):
        own_rating = None if finding.measured_on else hardware.rated_power_w
        limit = finding.conditions.get("power_limit_w", own_rating)
        if not isinstance(limit, int | float) or limit <= 0:
            return None
        watts, rated = limit, True
    else:
        return None
    return PerWatt(value=finding.value / watts, watts=watts, power_is_rated=rated)


def factors(one: Work, two: Work) -> tuple[float, float, float]:
    return one.sm_count / two.sm_count, one.clock_mhz / two.clock_mhz, one.per_clock / two.per_clock


def sentence(one: Work, two: Work) -> str:
    sms, clock, per_clock = factors(one, two)
    clocks = "/".join(
        f"{each.clock_mhz:.0f}{' rated' if each.clock_is_rated else ''}" for each in (one, two)
    )
    return (
        f"{times(sms * clock * per_clock)} comes from "
        f"{times(sms)} the SMs ({one.sm_count}/{two.sm_count}), "
        f"{times(clock)} the clock ({clocks} MHz) and "
        f"{times(per_clock)} the work per clock and SM ({one.per_clock:.0f}/{two.per_clock:.0f})."
    )


def by_tensor_cores(names: Sequence[str], cards: Sequence[Hardware], level: bool) -> str:
    """Why the first card leads the second at compute, or is level. Nothing if their designs do not
    bear that out."""
    dtype, designs = LEADING_DTYPES[0], []
    for card in cards:
        rate = card.arch.rate(dtype, card.geforce) if card.arch else None
        if not (rate and card.sm_count and card.rated_clock_mhz):
            return ""
        designs.append((card.sm_count, card.rated_clock_mhz, rate))
    sms, clock, per_clock = (one / two for one, two in zip(*designs, strict=True))
    if level:
        alike = f"{names[0]} and {names[1]} have the same {designs[0][0]} SMs and rated clock"
        return f"{_COMPUTE} {alike}." if designs[0] == designs[1] else ""
    if sms * clock * per_clock <= LEVEL:
        return ""
    return (
        f"{_COMPUTE} an SM of {names[0]} is rated for {times(per_clock)} the {dtype} work per "
        f"clock of {names[1]}'s, and it has {times(sms)} the SMs at {times(clock)} the clock."
    )


def by_memory(pair: Sequence[Source]) -> str:
    """Why the first leads the second where memory sets the pace, if their ratings bear it out."""
    one, two = (rating.value if (rating := each.finding(DRAM)) else None for each in pair)
    if not (one and two and one / two > LEVEL):
        return ""
    return (
        f"Memory-bound work follows bandwidth: {pair[0].name}'s is rated at "
        f"{times(one / two)} {pair[1].name}'s."
    )
