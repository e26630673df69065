"""Up to which batch a GEMM is memory-bound, and up to which NVFP4 weights pay."""

from collections import defaultdict
from collections.abc import Iterator

from microbench.comparison.wording import listed
from microbench.core import ratings, registry
from microbench.core.units import number
from microbench.results.source import Source
from microbench.suites.advising import is_sound
from microbench.suites.gemm.against_library import LARGE_LAYER, by_dtype
from microbench.suites.gemm.model import WEIGHTS_ONLY, Gemm
from microbench.suites.quantities import COMPUTE

DTYPES = ("fp8", "bf16", "nvfp4")
USUAL_SIDE = 8192
# A layer that never gets this near its roof is bound by its launch or its kernel, not by memory.
NEAR_ROOF = 0.5
# Across a wider factor of M, two cases say less of where the bound changes than the roofs do.
WIDEST_STEP = 4
NEAR_PARITY = 0.05  # Of two kernels in one run, so it is tighter than the margin between cards.


def advice(source: Source) -> Iterator[str]:
    said = (_measured(source, dtype) for dtype in DTYPES) if source.run else iter([_rated(source)])
    yield from filter(None, [next(filter(None, said), None), _weights_only(source)])


def _rows_at(ridge: float, dtype: str, n: int, k: int) -> float | None:
    """The M at which the memory and tensor roofs meet. A narrow layer never gets there."""
    row = Gemm(dtype, 1, n, k)
    gain = row.operations - ridge * (row.least_bytes - row.weight_bytes)
    return ridge * row.weight_bytes / gain if gain > 0 else None


def _cold_layers(source: Source, dtype: str) -> dict[tuple[int, int], dict[int, float]]:
    """For each N and K, the best share of the roof at each M."""
    layers: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
    curves = (c for c in source.curves_of(f"gemm.{dtype}.roofline") if c.provenance == "measured")
    for stated in (point.conditions for curve in curves for point in curve.points):
        if stated.get("cache") == "cold" and "share_of_roof" in stated:
            _, m, n, k = Gemm.of(stated)
            layers[n, k][m] = max(float(stated["share_of_roof"]), layers[n, k].get(m, 0))
    return layers


def _ridge(source: Source, dtype: str) -> float | None:
    """The run's own or, with no run, that of the ratings."""
    if source.run:
        ridge = source.finding(f"gemm.{dtype}.ridge")
        return ridge.value if ridge and is_sound(ridge) else None
    peak = registry.finding(f"gemm.{dtype}.peak")
    tensor = next(filter(None, map(source.finding, peak.ratings if peak else ())), None)
    dram = source.finding(ratings.DRAM)
    rates = [each.value or 0 for each in (tensor, dram) if each and is_sound(each)]
    return 1e3 * rates[0] / rates[1] if rates[1:] and min(rates) > 0 else None


def _meetings(source: Source, n: int, k: int) -> list[str]:
    """For each dtype, where its roofs meet, to the two digits that a ridge is good for."""
    ridges = {dtype: ridge for dtype in DTYPES if (ridge := _ridge(source, dtype))}
    rows = {dtype: _rows_at(ridge, dtype, n, k) for dtype, ridge in ridges.items()}
    return [f"M={number(float(f'{m:.2g}'))} in {dtype}" for dtype, m in rows.items() if m]


def _measured(source: Source, dtype: str) -> str | None:
    """Of the layer that shows most: close on both sides of the ridge, large, at the most M."""
    if not (ridge := _ridge(source, dtype)):
        return None
    candidates = []
    for (n, k), shares in _cold_layers(source, dtype).items():
        meet = _rows_at(ridge, dtype, n, k)
        below = [m for m in shares if meet is None or m < meet]
        above = [m for m in shares if m not in below]
        if max((shares[m] for m in below), default=0) >= NEAR_ROOF:
            last = max(below)
            first = min((m for m in above if m <= WIDEST_STEP * last), default=None)
            rank = (bool(first), n * k > LARGE_LAYER, len(shares), n * k)
            candidates.append((rank, n, k, last, first))
    if not candidates:
        return None
    _, n, k, last, first = max(candidates, key=lambda each: each[0])
    layer, meetings = _layer(n, k), listed(_meetings(source, n, k))
    if not first and _rows_at(ridge, dtype, n, k):
        return f"By this run's roofs, a GEMM at {layer} is memory-bound up to about {meetings}."
    beyond = f"and compute-bound from M={first}" if first else "the largest M tried"
    roofs = f"; the roofs meet near {meetings}" if meetings else ""
    return f"{dtype} GEMM is memory-bound up to M={last} at {layer}, {beyond}{roofs}."


def _rated(source: Source) -> str | None:
    if not (meetings := listed(_meetings(source, USUAL_SIDE, USUAL_SIDE))):
        return None
    return f"By the ratings, a GEMM at N=K={USUAL_SIDE} is memory-bound up to about {meetings}."


def _weights_only(source: Source) -> str | None:
    groups = by_dtype(source.run) if source.run else []
    pairs = [pair for group in groups if group.dtype == WEIGHTS_ONLY for pair in group.pairs]
    lost = min((pair.shape.m for pair in pairs if pair.ratio <= 1 + COMPUTE.run), default=None)
    won = [pair.shape.m for pair in pairs if lost is None or pair.shape.m < lost]
    if not won:
        return None
    layers = {(pair.shape.n, pair.shape.k) for pair in pairs}
    where = f"On the {len(layers)} large layers tried"
    if len(layers) == 1:
        where = f"At {_layer(*layers.pop())}"
    opening = f"{where}, NVFP4 weights beat cuBLASLt's bf16 up to M={max(won)}"
    if lost is None:
        return f"{opening}, the largest M tried."
    rest = [pair for pair in pairs if pair.shape.m >= lost]
    ratios = sorted(pair.ratio for pair in rest)
    span = " to ".join(dict.fromkeys(f"{ratio:.2f}×" for ratio in (ratios[0], ratios[-1])))
    reach = "from" if any(pair.shape.m > lost for pair in rest) else "at"
    if all(abs(ratio - 1) <= NEAR_PARITY for ratio in ratios):
        return f"{opening}; {reach} M={lost} they are about level, at {span} its rate."
    return f"{opening}; {reach} M={lost} they run at {span} its rate."


def _layer(n: int, k: int) -> str:
    return f"N=K={n}" if n == k else f"N={n}, K={k}"
