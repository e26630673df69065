"""Findings of the attention suite: peaks, rates at standard shapes, and the exponential's roof."""

from collections import defaultdict
from collections.abc import Iterator

from microbench.core.records import Axes, Scalar
from microbench.core.units import number
from microbench.results.folder import Run
from microbench.results.readings import Reading, curve, finding, highest, readings
from microbench.results.source import Curve, Finding
from microbench.suites.attention.metrics import DTYPES
from microbench.suites.attention.shape import Shape

# Llama 3 70B's heads, and DeepSeek-V3's on one GPU of eight.
GROUPED: Axes = {"lengths": "even", "heads": 64, "kv_heads": 8, "head_dim": 128, "window": 0}
PROMPT: Axes = {"batch": 1, "q_len": 8192, "kv_len": 8192, "value_dim": 128, "mask": "causal"}
STANDARD_PREFILL = GROUPED | PROMPT
STANDARD_DECODE = GROUPED | {"batch": 32, "kv_len": 8192}
LONG_DECODE = GROUPED | {"batch": 1, "kv_len": 131072}
STANDARD_MLA: Axes = {"batch": 64, "kv_len": 8192, "lengths": "even", "heads": 16}
# Larger pages are easier, so a decode finding is of these pages if the run has any.
USUAL_PAGES = {"decode": 16, "mla": 64}


def prefills(run: Run, direction: Scalar = "forward", **axes: Scalar) -> list[Reading]:
    return readings(run, "attention.prefill", "throughput", direction=direction, **axes)


def steps(run: Run, probe: str, **axes: Scalar) -> list[Reading]:
    return readings(run, f"attention.{probe}", "bandwidth", **axes)


def dram_read(run: Run) -> Reading | None:
    return highest(readings(run, "bandwidth.dram", "bandwidth", op="read"))


def shares_of_roof(run: Run) -> dict[str, float]:
    """Of the decode cases, whose roof is the DRAM read rate."""
    if not (dram := dram_read(run)):
        return {}
    found = (step for probe in USUAL_PAGES for step in steps(run, probe))
    return {step.case.id: round(step.value / dram.value, 4) for step in found}


def _best_step(run: Run, probe: str, **axes: Scalar) -> Reading | None:
    found = steps(run, probe, **axes)
    return highest(
        [each for each in found if each.axes["page_size"] == USUAL_PAGES[probe]] or found
    )


def _chosen(run: Run, dtype: str) -> dict[str, Reading | None]:
    peak = highest(prefills(run, dtype=dtype))
    standard = highest(prefills(run, dtype=dtype, **STANDARD_PREFILL))
    typical = standard or peak
    ours: Axes = {"kv_dtype": dtype, "backend": "ours"}
    return {
        f"prefill.{dtype}.peak": peak,
        f"prefill.{dtype}.standard": standard,
        f"prefill.{dtype}.error": typical.beside("error") if typical else None,
        f"backward.{dtype}.peak": highest(prefills(run, "backward", dtype=dtype)),
        f"decode.{dtype}.peak": _best_step(run, "decode", **ours),
        f"decode.{dtype}.standard": _best_step(run, "decode", **ours, **STANDARD_DECODE),
        f"decode.{dtype}.long": _best_step(run, "decode", **ours, **LONG_DECODE),
        f"decode.{dtype}.cudnn": _best_step(run, "decode", kv_dtype=dtype, backend="cudnn"),
        f"mla.{dtype}.peak": _best_step(run, "mla", **ours),
        f"mla.{dtype}.standard": _best_step(run, "mla", **ours, **STANDARD_MLA),
        f"mla.{dtype}.cudnn": _best_step(run, "mla", kv_dtype=dtype, backend="cudnn"),
    }


def _exponential_roof(run: Run) -> Iterator[Finding]:
    """Each score takes one exponential, whatever its precision. It is for the fastest case."""
    peak = highest(prefills(run))
    ex2 = highest(readings(run, "instruction.op", "per_clock", op="ex2"))
    if not peak or not ex2 or not (clock := peak.metric.sm_clock_mhz):
        return
    shape, sms = Shape.of_prefill(peak.axes), run.info.device.sm_count
    yield finding(
        run,
        "attention.prefill.exponential_roof",
        ex2.value * sms * clock * shape.operations_per_score / 1e6,
        provenance="derived",
        method=f"{number(ex2.value)} exponentials/clk × {sms} SMs × {clock:.0f} MHz × "
        f"{shape.operations_per_score} operations a score",
        conditions={"head_dim": shape.head_dim, "value_dim": shape.value_dim},
        sm_clock_mhz=clock,
        cases=[peak.case.id, ex2.case.id],
    )


def findings(run: Run) -> list[Finding]:
    chosen = (pair for dtype in DTYPES for pair in _chosen(run, dtype).items())
    found = [reading.finding(f"attention.{key}") for key, reading in chosen if reading]
    return [*found, *_exponential_roof(run)]


def _by_length(key: str, rates: list[Reading], *implied: str) -> Iterator[Curve]:
    """A curve for each setting of the other axes, less those that the key or the length implies."""
    lines: dict[tuple[tuple[str, Scalar], ...], list[Reading]] = defaultdict(list)
    for rate in rates:
        lines[tuple(p for p in rate.axes.items() if p[0] not in ("kv_len", *implied))].append(rate)
    for conditions, points in lines.items():
        if len(points) > 1:
            yield curve(f"attention.{key}.by_length", points, dict(conditions))


def curves(run: Run) -> Iterator[Curve]:
    for dtype in DTYPES:
        for name, direction in (("prefill", "forward"), ("backward", "backward")):
            rates = prefills(run, direction, dtype=dtype)
            whole = [rate for rate in rates if rate.axes["q_len"] == rate.axes["kv_len"]]
            yield from _by_length(f"{name}.{dtype}", whole, "q_len", "dtype", "direction")
        for probe in USUAL_PAGES:
            yield from _by_length(f"{probe}.{dtype}", steps(run, probe, kv_dtype=dtype), "kv_dtype")
