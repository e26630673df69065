"""Who is ahead in a line of the opening table, where its figures can show it."""

from microbench.comparison import kinds
from microbench.comparison.overview.model import Figure, Lead, Line

EMULATED = "one rate is emulated and another is native"
MORE_WORK = "the slower figure includes more work"
CACHED = "a cache flatters one figure"
OVERLAP = "the published figures overlap"
KERNELS = "different authors' kernels could explain the gap"
# On one card, the catalogue's kernels differ by about 30%. A lead must be well beyond that.
KERNEL_GAP = 1.5


def decide(line: Line, margin: float) -> None:
    """Sets its lead, or the reason for none. Figures within a factor of `margin` are level."""
    values = line.values
    order = sorted(values, key=values.__getitem__, reverse=line.better == "higher")
    figures = {index: figure for index in order if (figure := line.figures[index])}
    if len(order) < 2:
        return
    best, top = order[0], figures[order[0]]
    rivals = [index for index in order[1:] if figures[index].emulated == top.emulated]
    if not rivals or (top.emulated and len(rivals) < len(order) - 1):
        line.no_lead = EMULATED
        return
    factors = {i: max(values[best] / values[i], values[i] / values[best]) for i in rivals}
    level = [index for index in rivals if factors[index] <= margin]
    doubts = (_doubt(top, figures[index], factors[index], index in level) for index in rivals)
    if reason := next(filter(None, doubts), ""):
        line.no_lead = reason
        return
    second = figures[rivals[0]]
    line.lead = Lead(
        best=best,
        next_best=rivals[0],
        factor=factors[rivals[0]],
        level=sorted([best, *level]) if level else [],
        at_least=top.understated != second.understated or second.flattered,
        approximate=top.approximate or second.approximate,
        two_tools=line.is_benchmark and _two_tools(top, second),
    )


def _doubt(top: Figure, other: Figure, factor: float, level: bool) -> str:
    if top.flattered or (level and other.flattered):
        return CACHED
    if other.understated and not top.understated:
        return MORE_WORK
    if level:
        return "one figure includes more work" if top.understated != other.understated else ""
    if factor < KERNEL_GAP and _others_kernels(top, other):
        return KERNELS
    one, two = (each.range or (each.value or 0,) * 2 for each in (top, other))
    return OVERLAP if one[0] <= two[1] and two[0] <= one[1] else ""


def _two_tools(one: Figure, other: Figure) -> bool:
    if not (one.finding and other.finding):
        return False
    return not kinds.same_harness(one.finding, other.finding)


def _others_kernels(one: Figure, other: Figure) -> bool:
    if not (one.finding and other.finding and one.kind == other.kind == "published"):
        return False
    return _two_tools(one, other) and kinds.other_kernel(one.finding, other.finding)
