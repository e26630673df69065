"""Between a model's operators and the cases of the probes that time them, in both directions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from microbench.core.records import Axes, Case
from microbench.prediction import names
from microbench.prediction.formats import FORMATS
from microbench.prediction.work import Decode, Prefill, Product, Work
from microbench.results.folder import Run
from microbench.results.readings import Reading, readings

LATENT_RANK, LATENT_ROPE = 512, 64  # The one size of latent that its probe takes.
# The other axes of each probe, as a model's operators have them. Weights are cold in serving.
_GEMM: Axes = {"mode": "burst", "fill": "normal", "accumulate": "full", "cache": "cold"}
_PROBES: dict[str, Axes] = {
    names.LIBRARY_GEMM: _GEMM,
    names.OWN_GEMM: _GEMM,
    names.LIBRARY_GROUPED: {"backend": "cublaslt"},  # No engine has its batched call's even groups.
    names.OWN_GROUPED: {},
    names.DECODE_PROBE: {"lengths": "even"},
    names.LATENT_PROBE: {"lengths": "even"},
    names.PREFILL_PROBE: {"lengths": "even", "mask": "causal", "direction": "forward"},
}


class Timed(NamedTuple):
    work: Work
    time: Reading  # In µs.


def timed(run: Run) -> Iterator[Timed]:
    for probe, fixed in _PROBES.items():
        for reading in readings(run, probe, names.TIME, **fixed):
            if work := _work(probe, reading.axes):
                used = reading.case.details.get(names.USED_EXPERTS)
                if isinstance(work, Product) and isinstance(used, int):
                    work = replace(work, used=used)
                yield Timed(work, reading)


def shape(work: Work) -> Work:
    """The same however tokens were routed."""
    return replace(work, used=None) if isinstance(work, Product) else work


def fastest(found: Iterable[Timed]) -> dict[Work, Timed]:
    """The best backend at each shape."""
    slowest_first = sorted(found, key=lambda each: each.time.value, reverse=True)
    return {shape(each.work): each for each in slowest_first}


def cases(work: Work) -> list[Case]:
    """One for each backend that might time this work. Axes that it leaves out are free."""
    axes: Axes
    if isinstance(work, Product):
        probes = [names.LIBRARY_GEMM, names.OWN_GEMM]
        axes = {"dtype": work.format, "n": work.n, "k": work.k}
        if work.experts:
            probes = [names.OWN_GROUPED, names.LIBRARY_GROUPED]
            axes |= {"experts": work.experts, "top_k": work.top_k, "routing": "skewed"}
        axes["tokens" if work.experts else "m"] = round(work.tokens)
    else:
        axes = {"kv_len": round(work.length), "heads": work.heads}
        if work.kv_heads:
            axes |= {"kv_heads": work.kv_heads, "head_dim": work.head_dim}
        if isinstance(work, Prefill):
            probes = [] if work.chunked else [names.PREFILL_PROBE]
            axes |= {"dtype": work.format, "batch": round(work.prompts), "q_len": work.length}
            axes |= {"value_dim": work.value_dim, "window": work.window}
        else:
            is_usual = (work.head_dim, work.value_dim) == (LATENT_RANK + LATENT_ROPE, LATENT_RANK)
            latent = [names.LATENT_PROBE] if is_usual else []
            probes = [names.DECODE_PROBE] if work.kv_heads else latent
            axes |= {"kv_dtype": work.format, "batch": round(work.users)}
    return [Case(probe=probe, axes=axes | _PROBES[probe]) for probe in probes]


def _work(probe: str, axes: Axes) -> Work | None:
    def sizes(*of: str) -> list[int]:
        return [int(axes[axis]) for axis in of]

    format = str(axes.get("kv_dtype") or axes["dtype"])
    if format not in FORMATS:
        return None
    if probe in (names.LIBRARY_GEMM, names.OWN_GEMM):
        return Product(format, *sizes("m", "n", "k"))
    if probe in (names.LIBRARY_GROUPED, names.OWN_GROUPED):
        return Product(format, *sizes("tokens", "n", "k", "experts", "top_k"))
    batch, length, heads = sizes("batch", "kv_len", "heads")
    if probe == names.LATENT_PROBE:
        return Decode(format, batch, length, heads, 0, LATENT_RANK + LATENT_ROPE, LATENT_RANK)
    kv_heads, head_dim, window = sizes("kv_heads", "head_dim", "window")
    if probe == names.DECODE_PROBE:
        seen = min(length, window or length)
        return Decode(format, batch, seen, heads, kv_heads, head_dim, head_dim)
    if axes["q_len"] != length:
        return None
    value_dim, window = int(axes["value_dim"]), window if window < length else 0
    return Prefill(format, batch, length, heads, kv_heads, head_dim, value_dim, window)
