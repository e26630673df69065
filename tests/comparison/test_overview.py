"""The opening table and its sentences, held to the figures that they are made from."""

import itertools
import random
import re
from functools import cache

import pytest

import microbench
from microbench.comparison import compare
from microbench.core import registry
from microbench.core.declarations import Metric, Suite
from microbench.core.overview import Form, OverviewRow, Pick
from microbench.results import catalogue
from microbench.results.source import Curve, Point
from microbench.results.sources import from_run, resolve
from tests.fakes.runs import dram, gemm, write_run
from tests.fakes.sources import cited, published, run, steady

SQUARE = {"m": 8192, "n": 8192, "k": 8192}
DECODE = SQUARE | {"m": 16}
device = cache(resolve)


@cache
def devices(*names):
    return compare([device(name) for name in names])


def line(comparison, start):
    (found,) = [each for each in comparison.overview if each.title.startswith(start)]
    return found


def values(comparison, start):
    return [each and each.value for each in line(comparison, start).figures]


def roofline(key, rate, conditions=DECODE, **fields):
    fields = {"provenance": "published", "source": "someone"} | fields
    point = Point(1, rate, conditions)
    return Curve(key=key, title=key, unit="TFLOP/s", x_name="", x_unit="", points=[point], **fields)


def test_two_published_cards_have_every_line_and_its_sentences():
    comparison = devices("B200", "RTX Pro 6000")
    assert len(comparison.overview) == 13
    assert all(len(each.values) == 2 for each in comparison.overview)
    assert values(comparison, "NVFP4 GEMM") == [3864, 1271.1]
    first, second, compute, memory, evidence = comparison.verdict
    assert first.startswith("B200 leads RTX PRO 6000 Server at memory size (1.88×), ")
    assert "large bf16/fp8/NVFP4 GEMMs (3.04× to 3.66×)" in first
    assert second.startswith("RTX PRO 6000 Server leads B200 at DRAM latency (~1.3×, two tools")
    assert re.findall(r"[\d.]+(?=×)", compute) == ["8.00", "0.79", "0.81"]
    assert "4.82×" in memory
    assert "did not measure B200 or RTX PRO 6000 Server" in evidence


def test_hoppers_are_level_at_compute_and_apart_at_memory():
    leads, level, compute, *_ = devices("H100", "H200").verdict
    assert leads.startswith("H200 leads H100 at memory size (1.76×), memory bandwidth (1.4")
    assert "are level at large bf16/fp8/NVFP4 GEMMs" in level
    assert "prefill attention" in level
    assert "the same 132 SMs" in compute


def test_nvfp4_decode_on_hopper_is_the_weights_only_kernel_and_never_passes_for_native():
    decode = line(devices("H200", "B200"), "NVFP4 decode")
    hopper, blackwell = decode.figures
    points = [p for c in device("H200").curves_of("gemm.nvfp4_bf16.roofline") for p in c.points]
    rate = max(point.y for point in points if DECODE.items() <= point.conditions.items())
    assert hopper.value == pytest.approx(2 * 16 * 8192**2 / rate / 1e6)
    assert (hopper.kind, hopper.emulated, blackwell.emulated) == ("measured", True, False)
    assert decode.lead is None


def test_a_native_decode_stands_before_weights_only_and_a_fully_emulated_one_never_does():
    weights = roofline("gemm.nvfp4_bf16.roofline", 200, emulated=True)
    native = published("native", curves=[weights, roofline("gemm.nvfp4.roofline", 100)])
    expanded = published("expanded", curves=[roofline("gemm.nvfp4.roofline", 50, emulated=True)])
    comparison = compare([native, published("hopper", curves=[weights]), expanded])
    figures = line(comparison, "NVFP4 decode").figures
    assert [each and each.finding.value for each in figures] == [100, 200, None]


def test_a_decode_line_takes_no_hot_cache_and_no_other_shape():
    curves = [
        roofline("gemm.bf16.roofline", 300, DECODE | {"cache": "hot"}),
        roofline("gemm.bf16.roofline", 200, DECODE | {"m": 32}),
    ]
    comparison = compare([published("a", curves=curves), device("B200")])
    assert values(comparison, "bf16 decode GEMM")[0] is None


def test_the_best_of_a_run_of_small_shapes_is_not_a_large_gemm(tmp_path):
    small = from_run(write_run(tmp_path / "small", [gemm(47, m=16)]))
    comparison = compare([small, device("B200")])
    assert values(comparison, "bf16 GEMM")[0] is None
    assert "large" not in " ".join(comparison.verdict)


@pytest.mark.parametrize(
    ("layer", "lead"), [(2000, "(≥2.00×, two tools)"), (1000, None), (500, None)]
)
def test_a_layer_that_also_quantises_can_show_a_lead_and_no_loss(layer, lead):
    plain = published("plain", cited("gemm.fp8.peak", 1000, conditions=SQUARE))
    comparison = compare([plain, published("b", cited("gemm.fp8.layer", layer, conditions=SQUARE))])
    said = f"b leads plain at large fp8 GEMMs {lead}." if lead else "No ratio is given for large"
    assert comparison.verdict[0].startswith(said)


def test_a_time_that_beats_the_cards_memory_leads_nothing():
    rated = cited("spec.dram_bandwidth", 1000, "GB/s", provenance="spec")
    cached = published("cached", rated, curves=[roofline("gemm.bf16.roofline", 60)])
    honest = published("honest", curves=[roofline("gemm.bf16.roofline", 15)])
    decode = line(compare([cached, honest]), "bf16 decode GEMM")
    assert (decode.lead, decode.no_lead) == (None, "a cache flatters one figure")


def test_one_authors_kernel_against_anothers_library_is_no_lead_for_the_card():
    large = line(devices("RTX Pro 6000", "RTX Pro 6000 Workstation"), "NVFP4 GEMM")
    assert (len(large.values), large.lead) == (2, None)


def test_one_tool_on_every_card_stands_before_ours_on_one_and_ours_is_noted():
    comparison = devices("H200", "B200")
    ours, theirs = line(comparison, "bf16 prefill").figures
    assert ours.finding.harness == theirs.finding.harness
    assert device("H200").finding("attention.prefill.bf16.standard").shown in ours.notes[0]
    assert "for attention and all-reduce on H200, the figures are pub" in comparison.verdict[-1]


def test_all_reduce_is_of_one_count_of_gpus():
    mine = published("mine", cited("link.all_reduce.peak", 300, "GB/s", conditions={"ranks": 4}))
    comparison = compare([device("B200"), mine, device("H100")])
    found = line(comparison, "All-reduce, 4 GPUs")
    assert [each.finding.conditions["ranks"] for each in found.figures] == [4, 4, 4]


def test_tokens_a_second_are_those_of_predict_and_a_model_that_does_not_fit_says_so():
    names = ("H200", "B200", "RTX 5090", "GB10")
    served = line(devices(*names), "Llama")
    predicted = microbench.predict("llama-3.1-70b", *names[:2], dtype="fp8", tp=1, users=8)
    assert [*served.values.values()] == pytest.approx([*predicted.tokens_per_s])
    assert (served.figures[2].answer, served.figures[3]) == ("does not fit", None)


def test_a_partial_run_borrows_no_figure_and_no_prediction(tmp_path):
    partial = from_run(write_run(tmp_path / "partial", [dram(3000), gemm(700)]))
    comparison = compare([partial, device("B200")])
    own = [each.title for each in comparison.overview if each.figures[0] and each.is_benchmark]
    assert own == ["Memory bandwidth, read", "bf16 GEMM, 8192³"]
    assert values(comparison, "Llama")[0] is None


def test_a_slice_has_its_own_memory_and_not_the_cards():
    comparison = compare([run("slice", steady("x.y", 1), mig=True), device("B200")])
    assert values(comparison, "Memory size") == [79, 180]


def test_a_suite_of_ones_own_declares_a_line():
    row = OverviewRow("sorting", "GB/s", [Form("Sorting 1 GiB", [Pick("sort.peak")])])
    suite = Suite("sort", metrics=[Metric("sort.peak", "Sort", "GB/s", "higher")], overview=[row])
    sources = [published(n, cited("sort.peak", v, "GB/s")) for n, v in (("a", 10), ("b", 30))]
    with registry.added([], [suite]):
        assert compare(sources).verdict[0] == "b leads a at sorting (3.00×, two tools)."


def test_a_users_own_figure_is_named_beside_the_tables_leads():
    a, b = (
        published(name, cited("gemm.bf16.peak", rate), cited("mine.sort", own, "GB/s"))
        for name, rate, own in (("a", 800, 20), ("b", 400, 10))
    )
    said = compare([a, b]).verdict[0]
    assert "large bf16 GEMMs (2.00×, two tools)" in said
    assert "mine.sort (2.00×" in said


def test_among_several_the_lead_is_over_the_next_best_and_a_tie_names_no_leader():
    def verdict(*rates):
        sources = [
            published(n, cited("gemm.bf16.peak", r)) for n, r in zip("abc", rates, strict=True)
        ]
        return compare(sources).verdict[0]

    assert verdict(100, 600, 300) == "b leads the next best at large bf16 GEMMs (2.00×, two tools)."
    assert verdict(100, 600, 590) == "b and c share the lead at large bf16 GEMMs."


def test_a_lead_is_not_claimed_over_a_source_that_has_no_figure():
    """The B300 has no published copy rate, and is rated far above the others."""
    said = compare([resolve(name) for name in ("B300", "RTX 5090", "H100")]).verdict
    (sentence,) = (each for each in said if "H100 leads" in each)
    assert sentence.startswith("Of those with a figure, H100 leads the next best at memory bandw")


def test_a_lead_in_nvfp4_is_not_explained_by_the_ratings_for_bf16():
    assert "bf16 work" not in " ".join(devices("GB10", "RTX 5090").verdict)
    assert "8.00× the bf16 work" in " ".join(devices("H200", "RTX 5090").verdict)


def test_a_much_better_figure_of_another_author_gets_a_footnote():
    lines = devices("B300", "RTX 5090", "H100").overview
    b300 = next(each for each in lines if each.title == "bf16 GEMM, best shape").figures[0]
    assert (b300.value, b300.notes) == (1769, ["Another author published 2119 TFLOP/s."])


def test_in_any_set_of_devices_a_line_is_like_with_like_and_its_lead_is_true():
    chance = random.Random(19)
    pairs = chance.sample(list(itertools.permutations(catalogue.names(), 2)), 8)
    leads = 0
    for names in (*pairs, *(chance.sample(catalogue.names(), 4) for _ in range(3))):
        comparison = devices(*names)
        for each in comparison.overview:
            findings = [figure.finding for figure in each.figures if figure and figure.finding]
            assert not any(finding.doubtful or finding.disputed for finding in findings)
            for axis in ("ranks", *("" if "best shape" in each.title else "mnk")):
                assert len({finding.conditions.get(axis) for finding in findings}) <= 1
            if not each.lead or each.lead.level:
                continue
            leads += 1
            best, second = (each.figures[i] for i in (each.lead.best, each.lead.next_best))
            assert best.value == (max if each.better == "higher" else min)(each.values.values())
            assert best.emulated == second.emulated
            low, high = sorted((best.value, second.value))
            assert each.lead.factor == pytest.approx(high / low)
            name = comparison.names[each.lead.best]
            among = "Of those with a figure, " if None in each.figures else ""
            (said,) = [s for s in comparison.verdict if s.startswith(f"{among}{name} leads")]
            assert each.topic.split()[-1] in said
    assert leads > 30
