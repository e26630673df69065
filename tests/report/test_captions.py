"""A sentence on a page is a result, so each is tested against the data beneath it."""

import html
import re
from functools import cache

import pytest
from msgspec.structs import replace

from microbench.comparison import compare
from microbench.core import registry
from microbench.core.units import number
from microbench.report import chart, page
from microbench.report.comparison import lead
from microbench.report.comparison import page as comparison_page
from microbench.report.sections import sections
from microbench.results import catalogue, sources
from microbench.results.source import Curve, Point
from microbench.suites.attention import charts as attention
from microbench.suites.bandwidth import charts as bandwidth
from microbench.suites.copy import charts as copy
from microbench.suites.gemm import charts as gemm
from microbench.suites.latency import charts as latency
from microbench.suites.mma import charts as mma
from microbench.suites.moe import charts as moe
from tests.fakes.sources import cited, published

SUITES = (latency, bandwidth, copy, mma, gemm)
RATE = re.compile(r"([\d.]+) (TFLOP/s|TOP/s|GB/s|FLOP/clk/SM)")
resolve = cache(sources.resolve)


def drawn(suite, *given):
    with chart.style():
        given = [resolve(each) if isinstance(each, str) else each for each in given]
        return {each.slug: each for each in suite.charts(given)}


def values(source):
    found = {(f.value, f.unit) for f in source.findings if f.value and not f.doubtful}
    found |= {(point.y, curve.unit) for curve in source.curves for point in curve.points}
    found |= {(point.x, curve.x_unit) for curve in source.curves for point in curve.points}
    return {(number(value), unit) for value, unit in found}


@pytest.mark.parametrize(
    "names",
    [
        ("B200", "RTX Pro 6000"),
        pytest.param(("H100", "B200", "RTX 5090"), marks=pytest.mark.slow),
        pytest.param(("H100", "H200"), marks=pytest.mark.slow),
        *(pytest.param((name,), marks=pytest.mark.slow) for name in catalogue.names()),
    ],
    ids=" vs ".join,
)
def test_every_rate_in_a_caption_is_that_of_the_source_named_with_it(names):
    given = [resolve(name) for name in names]
    quoted = 0
    for figure in (each for suite in SUITES for each in drawn(suite, *given).values()):
        for match in RATE.finditer(figure.reading):
            clause = figure.reading.split("; ")[figure.reading.count("; ", 0, match.start())]
            named = [source for source in given if source.name in clause] or given
            assert any(match.groups() in values(source) for source in named), figure.reading
            if not any(source.run for source in named):
                assert re.search(r"\((published|derived)", figure.reading), figure.reading
            quoted += 1
    assert quoted


def test_a_roofline_is_called_emulated_only_if_all_of_it_is():
    emulated = Curve(
        **{"key": "gemm.nvfp4.roofline", "title": "", "unit": "TFLOP/s", "source": "run"},
        **{"provenance": "measured", "emulated": True, "x_name": "intensity", "x_unit": ""},
        points=[Point(100, 800)],
    )
    hopper = published("Hopper", curves=[emulated])
    assert drawn(gemm, hopper)["gemm-roofline-nvfp4"].title == "nvfp4 roofline (emulated)"
    mixed = drawn(gemm, hopper, "B200")["gemm-roofline-nvfp4"]
    assert mixed.title == "nvfp4 roofline"
    assert "800 TFLOP/s (measured, emulated)" in mixed.reading


@pytest.mark.parametrize("name", ["B200", "B300", "RTX Pro 6000", "RTX 5090"])
def test_no_peak_of_the_page_beats_a_rooflines_fastest_product(name):
    source = resolve(name)
    for slug, figure in drawn(gemm, source).items():
        if slug.startswith("gemm-roofline-"):
            key = f"gemm.{slug.rpartition('-')[2]}"
            rates = [f.value for f in source.findings if f.key == f"{key}.peak"]
            rates += [p.y for curve in source.curves_of(f"{key}.roofline") for p in curve.points]
            assert RATE.search(figure.reading)[1] == number(max(rates))


def test_instructions_are_compared_best_with_best_in_one_dtype():
    def rates(name, **by_family):
        keys = {f"mma.{family}.bf16.per_clock": value for family, value in by_family.items()}
        keys["mma.mma_sync.fp8.per_clock"] = 9999
        return published(name, *(cited(key, value, "FLOP/clk/SM") for key, value in keys.items()))

    sides = rates("Old", mma_sync=2700, wgmma=4000), rates("New", mma_sync=2000, tcgen05=8000)
    assert drawn(mma, *sides)["mma-per-clock"].reading == (
        "Old's bf16 wgmma reaches 4000 FLOP/clk/SM (published); "
        "New's bf16 tcgen05 reaches 8000 FLOP/clk/SM (published)."
    )


def test_the_levels_over_a_latency_curve_are_those_of_its_own_tool():
    figures = drawn(latency, "B200", "RTX Pro 6000")
    reading = figures["latency-chase-cycles"].reading
    assert "B200: L1 40, L2 295, Far L2 662, DRAM 860 (published)" in reading
    assert "Server: L1 44, L2 352, DRAM 864 (published for" in reading
    assert "19.6" not in figures["latency-chase"].reading


def test_a_doubtful_figure_is_drawn_as_one_and_never_quoted():
    doubtful = cited("gemm.fp16.peak", 900, doubtful=True)
    figure = drawn(gemm, published("Card", doubtful, cited("gemm.bf16.peak", 400)))["gemm-peak"]
    assert figure.reading == "The highest of these is bf16, at 400 TFLOP/s (published)."
    assert "900, doubtful" in [text.get_text() for text in figure.ax.texts]


def test_a_lead_that_the_verdict_leaves_undecided_is_not_counted():
    first = published("A", cited("gemm.bf16.peak", 100), cited("gemm.bf16.peak", 130))
    comparison = compare([first, published("B", cited("gemm.bf16.peak", 120))])
    with chart.style():
        (figure,) = lead.charts(comparison)
    assert figure.reading.endswith("A leads at 0 and B at 0. The evidence shows no lead at 1.")


def test_imported_figures_with_no_conditions_get_captions():
    found, curves = [], []
    for name in ("latency", "bandwidth", "copy", "mma", "gemm"):
        for metric in registry.suites()[name].metrics:
            dtypes = {*metric.key.split(".")} & {*mma.DTYPES, "nvfp4_bf16", "mxfp4_padded"}
            if "{" in metric.key or dtypes - {"bf16", "fp16"}:
                continue
            finding = cited(metric.key, 50.0, metric.unit)
            if metric.x:
                fields = {name: getattr(finding, name) for name in ("key", "title", "unit")}
                points = [Point(8, 10), Point(16, 30), Point(32, 20)]
                fields |= {"x_name": metric.x[0], "x_unit": metric.x[1], "points": points}
                curves.append(Curve(**fields, provenance="published", source="someone"))
            else:
                found.append(replace(finding, value=None) if "ridge" in metric.key else finding)
    source = published("Sheet", *found, curves=curves)
    for suite in SUITES:
        for figure in drawn(suite, source).values():
            assert "(published)" in figure.reading, figure.slug


@pytest.mark.slow
def test_every_published_curve_is_cited_under_its_figure_and_on_both_kinds_of_page():
    b200, other = resolve("B200"), resolve("RTX Pro 6000")
    comparison = compare([b200, other])
    pages = (
        page.render([b200], sections([b200])),
        comparison_page.render(comparison, comparison_page.draw(comparison)),
    )
    for text in pages:
        for curve in b200.curves:
            assert f'href="{html.escape(curve.url)}"' in text
        roofline = re.search(r'<figure id="gemm-roofline-bf16".*?</figure>', text, re.S)[0]
        for curve in b200.curves_of("gemm.bf16.roofline"):
            assert curve.url in roofline


def test_a_chase_by_another_path_than_plain_loads_says_so():
    reading = drawn(latency, "B200", "RTX 5090")["latency-chase"].reading
    assert "through cp.async.ca" in reading


def test_attention_on_two_cards_is_quoted_from_one_kind_of_figure():
    key = "attention.prefill.fp8.standard"
    ours, theirs = replace(cited(key, 960), provenance="measured"), cited(key, 670)
    sides = published("Old", cited(key, 680)), published("New", ours, theirs)
    figure = drawn(attention, *sides)["attention-prefill"]
    assert figure.reading.endswith("Old 680 TFLOP/s (published); New 670 TFLOP/s (published).")
    assert [text.get_text() for text in figure.ax.texts] == ["680", "960", "670"]


@pytest.mark.slow
@pytest.mark.parametrize("names", [("H200",), ("H200", "B200")])
def test_a_sentence_on_attention_by_length_gives_each_source_one_rate(names):
    for slug, figure in drawn(attention, *names).items():
        if slug.endswith("by-length"):
            assert figure.reading.count("rate goes") == len(names)
            assert figure.reading.count("(derived)") == (2 if "B200" in names else 0)


def test_a_doubtful_curve_of_expert_layers_is_named_as_one_and_never_quoted():
    figure = drawn(moe, "B200")["moe-layer-time-nvfp4"]
    assert "doubtful" not in figure.reading
    assert "Qwen3" not in figure.reading
    assert (
        "Qwen3-30B-A3B, even (published by NVIDIA (aiconfigurator), doubtful)"
        in figure.ax.get_legend_handles_labels()[1]
    )


def test_a_legend_says_that_a_curve_was_timed_on_zeros():
    zeros = Curve(
        **{"key": "gemm.bf16.roofline", "title": "", "unit": "TFLOP/s", "source": "someone"},
        **{"provenance": "published", "x_name": "intensity", "x_unit": ""},
        conditions={"fill": "zeros"},
        points=[Point(100, 800)],
    )
    figure = drawn(gemm, published("Card", curves=[zeros]))["gemm-roofline-bf16"]
    assert figure.ax.get_legend_handles_labels()[1] == ["Card (published by someone, fill zeros)"]


def test_bars_of_two_cards_stand_together_by_quantity_and_none_is_dropped():
    one = published("A", cited("gemm.bf16.peak", 100), cited("gemm.fp8.peak", 200))
    two = published("B", cited("gemm.bf16.peak", 110), cited("gemm.nvfp4.peak", 400))
    ax = drawn(gemm, one, two)["gemm-peak"].ax
    assert [label.get_text() for label in ax.get_yticklabels()] == ["bf16", "fp8", "nvfp4"]
    assert [text.get_text() for text in ax.texts] == ["100", "110", "200", "400"]
    first, second, third, _ = (text.xy[1] for text in ax.texts)
    assert second - first < third - second
    assert {"A", "B"} <= set(ax.get_legend_handles_labels()[1])


def test_the_chart_of_ratios_counts_the_bars_that_it_leaves_out():
    def source(name, rate):
        rates = (cited(f"mine.{index}", rate + index) for index in range(30))
        return published(name, *rates, cited("mine.doubted", 1, doubtful=True))

    with chart.style():
        (figure,) = lead.charts(compare([source("A", 100), source("B", 200)]))
    assert len(figure.ax.texts) == 24
    assert "6 for lack of room and 1 with no fair ratio" in figure.footnote
