"""Over which batches more tokens cost an expert layer little, and what fp8 gains."""

from collections.abc import Iterator

from microbench.core.units import number
from microbench.results.source import Curve, Source
from microbench.suites.advising import Evidence, Series, factor, rounded, sentences, series
from microbench.suites.moe.metrics import BATCHED, NEEDS

FLAT = 1.25  # Times within this factor of each other are about the same,
LEAST_SPAN = 4  # which is worth saying if the tokens differ by at least this factor.
# One is no grouped call, and the other runs on Hopper only to prove another card's kernel.
LEFT_OUT = (BATCHED, "cute_mma_sync")


def advice(source: Source) -> list[str]:
    return sentences(source, _batching, _fp8)


def _times(known: Evidence, dtype: str) -> Iterator[tuple[Curve, Series]]:
    for key in (f"moe.{dtype}.time", f"moe.{dtype}.layer_time"):
        for curve in known.curves_of(key):
            times = {x: y for x, y in series(curve).items() if y}
            if times and curve.conditions.get("backend") not in LEFT_OUT:
                yield curve, times


def _name(curve: Curve) -> str:
    stated = curve.conditions
    name = stated.get("label") or (f"{stated['experts']} experts" if "experts" in stated else "")
    routing = f"{stated['routing']} routing" if "routing" in stated else ""
    about = ", ".join(map(str, filter(None, (name, routing))))
    return f" ({about})" if about else ""


def _flat_spans(times: Series) -> Iterator[tuple[float, float]]:
    for first in times:
        for last in (tokens for tokens in times if tokens >= LEAST_SPAN * first):
            between = [time for tokens, time in times.items() if first <= tokens <= last]
            if max(between) <= FLAT * min(between):
                yield first, last


def _batching(known: Evidence) -> str | None:
    for dtype in NEEDS:
        spans = [(c, t, *span) for c, t in _times(known, dtype) for span in _flat_spans(t)]
        if spans:
            curve, times, first, last = max(spans, key=lambda each: each[3] / each[2])
            return (
                f"Batch tokens: in {dtype}, {number(last)} take {rounded(times[last])} µs where "
                f"{number(first)} take{'s' if first == 1 else ''} {rounded(times[first])}"
                f"{_name(curve)}"
            )
    return None


def _fp8(known: Evidence) -> str | None:
    pairs = [
        (curve, {tokens: slow[tokens] / fast[tokens] for tokens in slow if tokens in fast})
        for curve, slow in _times(known, "bf16")
        for other, fast in _times(known, "fp8")
        if other.conditions == curve.conditions and other.key == curve.key.replace("bf16", "fp8")
    ]
    curve, gains = max(pairs, key=lambda pair: len(pair[1]), default=(None, {}))
    if not curve or not gains:
        return None
    low, high = factor(min(gains.values())), factor(max(gains.values()))
    span = " to ".join(dict.fromkeys(number(each(gains)) for each in (min, max)))
    tokens = "token" if span == "1" else "tokens"
    gain = low if low == high else f"between {low} and {high}"
    return f"At {span} {tokens}, fp8 experts are {gain} as fast as bf16{_name(curve)}"
