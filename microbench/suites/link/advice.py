"""Which links are at fault, what suits an all-reduce, and whether all pairs copy alike."""

from collections.abc import Iterator

from microbench.core.errors import first_few
from microbench.core.units import number, size
from microbench.health import links
from microbench.report import health
from microbench.results.source import SATURATED, Source
from microbench.suites.advising import MOST_SENTENCES, Evidence, knee, sentences, series

MOST_NAMED = 3
LATENCY_BOUND = 2  # Up to this many times the least time, the latency is most of it,
LEAST_SPAN = 16  # if the sizes that are so quick differ by at least this factor.


def advice(source: Source) -> list[str]:
    return [*_verdict(source), *sentences(source, _all_reduce, _pairs)][:MOST_SENTENCES]


def _verdict(source: Source) -> Iterator[str]:
    """A card's own health leaves its node's links out, so their verdict is given here."""
    found = links.apart(source.run)[1] if source.run else None
    if found and (troubles := links.named(found, {}).troubles):
        named = first_few([health.trouble(each) for each in troubles], MOST_NAMED)
        yield (
            f"The links between these {len(found.cards)} cards {found.outcome}: {named}. "
            "Give the node's folder to `microbench check` for each test."
        )


def _all_reduce(known: Evidence) -> str | None:
    """Over the most ranks. Whatever their number, the bandwidth goes as the size over the time."""
    curves = known.curves_of("link.all_reduce.time")
    curves = [each for each in curves if isinstance(each.conditions.get("ranks"), int)]
    if not (curve := max(curves, key=lambda each: each.conditions["ranks"], default=None)):
        return None
    times = {message: time for message, time in series(curve).items() if time}
    clauses, latency = [], known.findings.get("link.all_reduce.latency")
    if times and not (latency and latency.warnings):
        most = LATENCY_BOUND * min(times.values())
        quick = [message for message, time in times.items() if time <= most]
        is_level = quick == list(times)[: len(quick)] and quick[-1] >= LEAST_SPAN * quick[0]
        if is_level and len(quick) < len(times):
            slowest = number(max(times[message] for message in quick), 2)
            clauses.append(f"is latency-bound up to {size(quick[-1])}, at {slowest} µs or less")
    if enough := knee({message: message / time for message, time in times.items()}):
        clauses.append(f"has {SATURATED:.0%} of its best bandwidth from {size(enough)}")
    ranks = curve.conditions["ranks"]
    return f"An all-reduce over {ranks} GPUs {', and '.join(clauses)}" if clauses else None


def _pairs(known: Evidence) -> str | None:
    best, worst = (known.findings.get(f"link.peer.{key}") for key in ("peak", "slowest"))
    if not (best and worst and best.value and worst.value) or worst.value > best.value:
        return None
    if worst.value >= (1 - best.meaning.spread.run) * best.value:
        return f"Every pair of cards that was timed copies at {worst.shown} or a little more"
    return f"It matters which cards talk: pairs copy at {number(worst.value)} to {best.shown}"
