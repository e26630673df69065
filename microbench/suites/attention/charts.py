"""Figures of the attention suite."""

import statistics
from collections.abc import Iterator, Sequence

from microbench.core.records import Axes
from microbench.core.units import number, quantity
from microbench.report import captions
from microbench.report.captions import Bar, stated
from microbench.report.chart import Chart, whose
from microbench.report.colours import INK
from microbench.results.readings import Reading
from microbench.results.source import Curve, Source
from microbench.suites.attention import findings, roofs_chart
from microbench.suites.attention.metrics import DTYPES

PREFILL_BARS = {
    **{f"prefill.{dtype}.peak": f"{dtype}, peak" for dtype in DTYPES},
    **{f"prefill.{dtype}.standard": f"{dtype}, causal, 8,192 tokens" for dtype in DTYPES},
    "backward.bf16.peak": "bf16, backward",
}
DECODE_BARS = {
    **{f"decode.{dtype}.peak": f"GQA, {dtype}, peak" for dtype in DTYPES},
    **{f"decode.{dtype}.standard": f"GQA, {dtype}, 32 × 8,192" for dtype in DTYPES},
    **{f"decode.{dtype}.long": f"GQA, {dtype}, 1 × 131,072" for dtype in DTYPES},
    "decode.bf16.cudnn": "GQA, bf16, cuDNN's peak",
    **{f"mla.{dtype}.standard": f"MLA, {dtype}, 64 × 8,192" for dtype in DTYPES},
}
BY_LENGTH = (
    ("prefill", "Prefill by length", {"prefill": "", "backward": " backward"}),
    ("decode", "GQA decode by length", {"decode": ""}),
    ("mla", "MLA decode by length", {"mla": ""}),
)
BACKENDS = {"ours": "our kernel", "cudnn": "cuDNN"}
MOST_BARS, MOST_LINES = 60, 8


def charts(sources: Sequence[Source]) -> Iterator[Chart]:
    run_alone = len(sources) == 1 and sources[0].run
    if run_alone:
        yield from roofs_chart.chart(sources[0])
        yield from _shapes(sources[0])
    else:
        yield from _bars(sources, "prefill", "Prefill", PREFILL_BARS)
        yield from _bars(sources, "decode", "Paged decode", DECODE_BARS)
    for slug, title, kinds in BY_LENGTH:
        yield from _by_length(sources, slug, title, kinds)


def _bars(
    sources: Sequence[Source], slug: str, title: str, names: dict[str, str]
) -> Iterator[Chart]:
    rows: list[Bar] = []
    paired: list[Bar] = []
    for key, name in names.items():
        held = [(s, f) for s in sources for f in s.findings if f.key == f"attention.{key}"]
        of_one_kind = captions.of_one_kind(held)
        # A source's own best figure stays beside the one that pairs with the others'.
        bars = [
            (name, source, finding)
            for source, finding in held
            if finding is source.finding(finding.key) or any(finding is f for _, f in of_one_kind)
        ]
        rows += bars
        paired += [bar for bar in bars if any(bar[2] is f for _, f in of_one_kind)]
    # Peaks may be of any shape, so the sentence quotes a standard shape where it can.
    standard = [bar for bar in paired if bar[2].key.endswith(".standard")]
    alike = captions.like_with_like(standard) or captions.like_with_like(paired)
    if not alike:
        return
    chart = Chart(f"attention-{slug}", title, sources, height=max(2.4, 0.9 + 0.36 * len(rows)))
    chart.axes(rows[0][2].unit, "")
    chart.bars(rows)
    rates = "; ".join(f"{source.name} {stated(each, each.value)}" for _, source, each in alike)
    chart.reading = f"{alike[0][2].meaning.title}: {rates}."
    yield chart


def _settings(axes: Axes) -> str:
    """Heads, and whatever else is not as usual."""
    heads, size = f"{axes['heads']} heads" if "heads" in axes else "", axes.get("head_dim")
    if "kv_heads" in axes and size:
        heads = f"{axes.get('heads')}/{axes['kv_heads']} heads of {size}"
    words = (
        heads,
        f"values of {axes['value_dim']}" if axes.get("value_dim", size) != size else "",
        "ragged" if axes.get("lengths") == "ragged" else "",
        "no mask" if axes.get("mask") == "none" else "",
        f"window {axes['window']}" if axes.get("window") else "",
    )
    return ", ".join(filter(None, words))


def _pages(axes: Axes) -> str:
    """Their size, if there are any and it is not the usual one."""
    usual = findings.USUAL_PAGES["decode" if "kv_heads" in axes else "mla"]
    return "" if axes.get("page_size", usual) == usual else f"pages of {axes['page_size']}"


def _step_name(step: Reading) -> str:
    axes, probe = step.axes, step.case.probe.partition(".")[2]
    words = (
        f"{'MLA, ' if probe == 'mla' else ''}{axes['batch']} × {axes['kv_len']:,}",
        _settings(axes),
        str(axes["kv_dtype"]),
        _pages(axes),
    )
    return ", ".join(filter(None, words))


def _shapes(source: Source) -> Iterator[Chart]:
    """Every decode case of a run, under the DRAM read rate of the same run."""
    assert source.run
    dram = findings.dram_read(source.run)
    steps = [step for probe in findings.USUAL_PAGES for step in findings.steps(source.run, probe)]
    if not steps or not dram:
        return
    best: dict[str, float] = {}
    for step in sorted(steps, key=lambda step: (step.axes["backend"] == "ours", step.value)):
        best[_step_name(step)] = step.value
    steps.sort(key=lambda step: (-best[_step_name(step)], step.axes["backend"] != "ours"))
    half = MOST_BARS // 2
    shown = steps if len(steps) <= MOST_BARS else steps[:half] + steps[-half:]
    height = max(2.2, 0.9 + 0.21 * len(shown))
    chart = Chart("attention-shapes", "Paged decode, by shape", [source], height, wide=True)
    chart.axes("GB/s of KV cache", "")
    for place, step in enumerate(shown):
        backend = str(step.axes["backend"])
        colour = chart.colour(source, list(BACKENDS).index(backend))
        chart.bar(place, step.value, colour, ours=True)
        chart.ax.fill([], [], color=colour, label=BACKENDS[backend])
        time = quantity(step.beside("time").value, "µs")
        text = f"{step.value / dram.value:.0%}, {time}"
        chart.ax.text(1.015 * max(dram.value, step.value), place, text, va="center", fontsize=9)
        about = f"{step.case.label}\n{BACKENDS[backend]}: {quantity(step.value, 'GB/s')}"
        chart.hover(step.value, place, about)
    chart.name_bars([_step_name(step) for step in shown], width=70)
    label = f"DRAM read: {quantity(dram.value, 'GB/s')}"
    chart.ax.axvline(dram.value, color=INK, linestyle=":", linewidth=1.2, label=label)
    chart.ax.set_xlim(0, 1.25 * max(dram.value, *(step.value for step in shown)))
    chart.reading = _shares(steps, dram.value)
    chart.footnote = "Sequences × tokens, query/KV heads and the cache's type."
    if len(shown) < len(steps):
        chart.footnote += f" The {half} fastest and slowest of {len(steps)} cases are drawn."
    yield chart


def _shares(steps: list[Reading], dram: float) -> str:
    ours, theirs = (
        {_step_name(step): step.value / dram for step in steps if step.axes["backend"] == backend}
        for backend in BACKENDS
    )
    shares = ours or theirs
    worst, mean = min(shares, key=shares.__getitem__), statistics.fmean(shares.values())
    text = f"{'Our kernel' if ours else 'cuDNN'} reads at {mean:.0%} of the DRAM read rate"
    if len(shares) > 1:
        text += f" on average over {len(shares)} shapes, and at worst {shares[worst]:.0%}"
    text += f" ({worst})."
    if both := ours.keys() & theirs.keys():
        mine, other = (statistics.fmean(each[name] for name in both) for each in (ours, theirs))
        shapes = "the one shape" if len(both) == 1 else f"average over the {len(both)} shapes"
        text += f" On {shapes} that both ran, it gives {mine:.0%} and cuDNN {other:.0%}."
    return text


def _by_length(
    sources: Sequence[Source], slug: str, title: str, kinds: dict[str, str]
) -> Iterator[Chart]:
    named: dict[str, list[tuple[Source, Curve]]] = {}
    for source in sources:
        for key, name in (
            (f"attention.{kind}.{dtype}.by_length", f"{dtype}{words}")
            for kind, words in kinds.items()
            for dtype in DTYPES
        ):
            for curve in source.curves_of(key):
                named.setdefault(_line_name(name, curve), []).append((source, curve))
    if not named:
        return
    # Settings that most sources share come first.
    ranked = sorted(named.items(), key=lambda item: -len({id(source) for source, _ in item[1]}))
    drawn = ranked[: max(1, MOST_LINES // len(sources))]
    chart = Chart(f"attention-{slug}-by-length", title, sources)
    chart.axes("tokens in a sequence", drawn[0][1][0][1].unit, "log2")
    for series, (name, lines) in enumerate(drawn):
        for source, curve in lines:
            chart.curve(source, curve, name, series)
    chart.ax.set_ylim(0, 1.08 * chart.ax.get_ylim()[1])
    name, lines = drawn[0]
    quoted = captions.of_one_kind(lines)
    clauses = [f"{whose(sources, source)}rate {_ends(curve)}" for source, curve in quoted]
    chart.reading = f"For {name}, {'' if len(sources) > 1 else 'the '}{'; '.join(clauses)}."
    if len(drawn) < len(ranked):
        chart.footnote = f"{len(drawn)} of {len(ranked)} settings are drawn."
    yield chart


def _line_name(name: str, curve: Curve) -> str:
    conditions = curve.conditions
    words = (
        name,
        f"batch {conditions['batch']}" if "batch" in conditions else "",
        _settings(conditions),
        # Others' engines each have a page size of their own.
        _pages(conditions) if curve.provenance == "measured" else "",
        "cuDNN" if conditions.get("backend") == "cudnn" and "page_size" in conditions else "",
    )
    return ", ".join(filter(None, words))


def _ends(curve: Curve) -> str:
    first, last = curve.points[0], curve.points[-1]
    end = f"{stated(curve, last.y)} at {last.x:,.0f}"
    if first is last:
        return f"is {end} tokens"
    return f"goes from {number(first.y)} at {first.x:,.0f} tokens to {end}"
