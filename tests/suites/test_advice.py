"""A sentence is a result: each is held to recorded runs, to published figures and to odd curves."""

import random
import re
import tarfile
from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

from microbench.core import registry
from microbench.core.units import KIB
from microbench.report import answers
from microbench.results import catalogue
from microbench.results.readings import readings
from microbench.results.source import Curve, Point, Source
from microbench.results.sources import from_run, resolve
from microbench.suites.advising import knee, who_leads
from tests.fakes import fleet
from tests.fakes.runs import dram, gemm, write_run
from tests.fakes.sources import cited, published
from tests.recordings import HERE
from tests.suites.gemm.test_against_library import weights

SUITES = [
    "latency",
    "bandwidth",
    "topology",
    "copy",
    "mma",
    "instruction",
    "gemm",
    "attention",
    "moe",
]


def said(source, suite):
    return answers.of_suite(source, registry.described(suite)).advice


def curve(key, points, source="someone", **fields):
    return Curve(
        **{"key": key, "title": key, "unit": "GB/s", "provenance": "published", "source": source},
        **{"x_name": "x", "x_unit": "", "points": [Point(*each) for each in points]},
        **fields,
    )


@pytest.fixture(scope="module")
def h200():
    return from_run(resolve("H200").run)


@pytest.fixture(scope="module")
def b200():
    return resolve("B200")


@pytest.mark.parametrize("suite", SUITES)
def test_every_suite_advises_on_a_full_and_on_a_quick_run(h200, suite):
    for source in (h200, from_run(fleet.cut_to(h200.run, "quick"))):
        sentences = said(source, suite)
        assert 1 <= len(sentences) <= 2
        assert not any("Source" in each for each in sentences)


def test_the_sentences_of_a_run_whose_figures_are_known(tmp_path):
    with tarfile.open(HERE / "h100-format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    source = resolve(tmp_path / "run")
    assert {suite: said(source, suite)[0] for suite in SUITES if said(source, suite)} == {
        "latency": "Keep a working set under 245 KiB for L1 (32 cycles) or under 23.9 MiB for "
        "near L2 (273 cycles); a load from DRAM takes 678.",
        "bandwidth": "Up to 33 MiB of reused data stays in L2, where it is read at 2.5× DRAM's "
        "3215 GB/s.",
        "topology": "Clusters of 2 blocks use every SM; those of 4, 8 and 16 leave 12, 12 and 20 "
        "SMs idle.",
        "copy": "From DRAM, LDGSTS leads up to 16 KiB in flight, by at most 6%; from 24 KiB they "
        "tie, within 3%.",
        "mma": "Use wgmma: in bf16, mma.sync reaches only 67% of its rate.",
        "gemm": "fp8 GEMM is memory-bound up to M=128 at N=K=8192, and compute-bound from M=512; "
        "the roofs meet near M=270 in fp8 and M=280 in bf16.",
    }


def test_published_figures_advise_with_their_authors(b200):
    assert said(b200, "copy") == [
        "From DRAM, LDGSTS leads up to 32 KiB in flight, by at most 26%; at 64 KiB TMA leads, "
        "by 8%. Source: SemiAnalysis.",
        "For 90% of the peak from DRAM, 32 KiB in flight on each SM is enough with LDGSTS, and "
        "64 KiB with TMA. Source: SemiAnalysis.",
    ]
    assert said(b200, "mma") == [
        "For 90% of bf16 tcgen05's rate, it is enough to have N=128 with A in shared memory or "
        "N=64 with A in TMEM. Source: SemiAnalysis."
    ]
    assert said(b200, "link") == [
        "An all-reduce over 8 GPUs is latency-bound up to 512 KiB, at 11 µs or less. "
        "Source: NVIDIA (aiconfigurator)."
    ]
    assert said(b200, "gemm") == [
        "By the ratings, a GEMM at N=K=8192 is memory-bound up to about M=330 in fp8, M=310 in "
        "bf16 and M=400 in nvfp4."
    ]
    assert said(b200, "moe")[0].startswith(
        "Batch tokens: in bf16, 512 take 508 µs where 8 take 435"
    )
    assert said(b200, "bandwidth") == said(b200, "topology") == said(b200, "instruction") == []


def test_the_gain_of_an_fp8_cache_is_the_ratio_of_the_times(h200):
    bf16, fp8 = (
        next(
            each.value
            for each in readings(h200.run, "attention.decode", "time")
            if each.case.id in h200.finding(f"attention.decode.{dtype}.standard").cases
        )
        for dtype in ("bf16", "fp8")
    )
    gain = re.search(r"makes it ([\d.]+)× as fast", said(h200, "attention")[0])
    assert float(gain[1]) == pytest.approx(bf16 / fp8, abs=0.05 if bf16 > 2 * fp8 else 0.01)


@pytest.mark.parametrize(
    ("other", "sentence"),
    [
        ([90, 80, 90, 90], "A leads from 1 to 4 deep, by at most 25%"),
        ([102, 98, 100, 101], "A and B tie from 1 to 4 deep, within 3%"),
        ([50, 90, 99, 101], "A leads up to 2 deep, by at most 2×; from 3 they tie, within 3%"),
        ([80, 110, 120, 110], "A leads at 1 deep, by 25%; from 2 B leads, by at most 20%"),
        ([100, 100, 100, 110], "A and B tie up to 3 deep; at 4 B leads, by 10%"),
        ([90, 100, 90, 100], "A leads or ties up to 3 deep; at 4 they tie, within 3%"),
        ([90, 110, 90, 110], "A and B take turns to lead up to 3 deep; at 4 B leads, by 10%"),
        ([80, None, 0, 100], "A leads at 1 deep, by 25%; at 4 they tie, within 3%"),
        ([None, 50, None, None], None),
    ],
)
def test_who_leads(other, sentence):
    rates = {x: y for x, y in enumerate(other, start=1) if y is not None}
    rivals = {"A": dict.fromkeys((1, 2, 3, 4), 100), "B": rates}
    assert who_leads(rivals, 0.03, str, "deep") == sentence


@pytest.mark.parametrize(
    ("rates", "place"),
    [
        ([10, 50, 92, 100], 2),
        ([10, 20, 40, 80], None),  # Still rising.
        ([95, 100, 99], None),  # Nothing smaller was tried.
        ([10, 100, 50, 100, 100], None),  # It does not stay.
        ([0] * 20 + [91, 100], None),  # Too short a stretch to tell.
        ([], None),
    ],
)
def test_a_knee_is_seen_from_both_sides(rates, place):
    assert knee(dict(enumerate(rates))) == place


@pytest.mark.parametrize(
    "flaw",
    [
        {"source": "another"},
        {"doubtful": True},
        {"measured_on": "X"},
        {"conditions": {"fill": "zeros"}},
        {"emulated": True},
    ],
)
def test_nothing_is_concluded_from_unlike_curves(flaw):
    ldgsts = curve("copy.ldgsts.throughput", [(KIB, 10), (2 * KIB, 20)])
    tma = curve("copy.tma.throughput", [(KIB, 20), (2 * KIB, 40)])
    assert "TMA leads" in said(published("x", curves=[ldgsts, tma]), "copy")[0]
    assert said(published("x", curves=[ldgsts, replace(tma, **flaw)]), "copy") == []


def test_an_all_reduce_of_10_us_and_100_gb_a_second():
    def link(sizes, **conditions):
        times = [(each, 10 + each / 1e5) for each in sizes]
        timed = curve("link.all_reduce.time", times, "imported", conditions=conditions)
        return said(published("x", curves=[timed]), "link")

    sizes = [2**power for power in range(3, 31)]
    assert link(sizes, ranks=4) == [
        "An all-reduce over 4 GPUs is latency-bound up to 512 KiB, at 15 µs or less, and has 90% "
        "of its best bandwidth from 16 MiB. Source: imported."
    ]
    assert link(sizes[:10], ranks=4) == link(sizes) == link(sizes, ranks=16, nodes=2) == []


@pytest.mark.parametrize(("slowest", "words"), [(360, "Every pair"), (50, "50 to 370 GB/s")])
def test_whether_pairs_copy_alike(slowest, words):
    pairs = cited("link.peer.peak", 370, "GB/s"), cited("link.peer.slowest", slowest, "GB/s")
    assert words in said(published("x", *pairs), "link")[0]


def test_levels_out_of_order_give_no_advice():
    levels = (cited("latency.l2", 700, "cycles"), cited("latency.dram", 300, "cycles"))
    assert said(published("x", *levels), "latency") == []


def test_no_advice_comes_from_a_shared_gpu(h200):
    cases = [replace(case, other_processes=int(case.suite == "copy")) for case in h200.run.cases]
    source = changed(h200, run=fleet.with_cases(h200.run, cases))
    assert said(source, "copy") == []
    assert said(source, "latency")


def test_an_instruction_held_back_by_its_shapes_is_not_ranked(h200):
    def mma(keep):
        cases = [case for case in h200.run.cases if case.suite == "mma" and keep(case.axes)]
        return " ".join(said(from_run(fleet.with_cases(h200.run, cases)), "mma"))

    assert "wgmma" not in mma(lambda axes: axes.get("n", 0) <= 16)
    assert "mma.sync" not in mma(lambda axes: axes.get("warps", 1) == 1)


BY_THE_ROOFS = "By this run's roofs, a GEMM at N=K=8192 is memory-bound up to about M=290 in bf16."


def cold(value, m, **axes):
    return gemm(value, m=m, cache="cold", **axes)


@pytest.mark.parametrize(
    ("cases", "start"),
    [
        # The ridge is at 811 TFLOP/s ÷ 3000 GB/s, or 270 operations a byte.
        (
            [dram(3000), cold(700, 256), cold(750, 300), cold(40, 16)],
            "bf16 GEMM is memory-bound up to M=256 at N=K=8192, and compute-bound from M=300; the "
            "roofs meet near M=290 in bf16.",
        ),
        ([dram(3000), cold(40, 16)], BY_THE_ROOFS),
        ([dram(3000), cold(40, 16), cold(750, 300)], BY_THE_ROOFS),  # Too far apart to tell.
        (
            [
                *(dram(3000), cold(330, 128, n=4096), cold(750, 512, n=4096)),
                *(cold(2.5, 1), cold(40, 16), cold(750, 300)),
            ],
            "bf16 GEMM is memory-bound up to M=128 at N=4096, K=8192, and compute-bound from M=512",
        ),
        (
            [dram(3000), cold(350, 65536, n=128)],
            "bf16 GEMM is memory-bound up to M=65536 at N=128, K=8192, the largest M tried.",
        ),
        ([cold(40, 16), cold(800, 4096)], None),  # No roof.
        ([dram(3000), cold(800, 4096)], None),
        ([dram(3000), gemm(40, m=16), gemm(800)], None),  # Hot.
        ([dram(3000), cold(2, 16, n=256, k=256)], None),  # Bound by its launch.
    ],
)
def test_where_a_gemm_is_memory_bound(tmp_path, cases, start):
    sentences = said(from_run(write_run(tmp_path / "run", cases)), "gemm")
    assert [each[: len(start or "")] for each in sentences] == ([start] if start else [])


@pytest.mark.parametrize(
    ("ratios", "end"),
    [
        (
            {1: 3, 32: 2, 64: 1.01, 128: 1.5},
            ["up to M=32; from M=64 they run at 1.01× to 1.50× its rate."],
        ),
        ({1: 3, 64: 0.86}, ["up to M=1; at M=64 they run at 0.86× its rate."]),
        ({1: 3, 64: 1.01}, ["up to M=1; at M=64 they are about level, at 1.01× its rate."]),
        ({1: 3, 32: 2}, ["up to M=32, the largest M tried."]),
        ({1: 0.9, 32: 2}, []),
    ],
)
def test_up_to_which_batch_nvfp4_weights_pay(tmp_path, ratios, end):
    cases = [case for m, ratio in ratios.items() for case in weights(ratio, m)]
    sentences = said(from_run(write_run(tmp_path / "run", cases)), "gemm")
    assert [each.partition("bf16 ")[2] for each in sentences] == end
    assert all(each.startswith("At N=K=8192, NVFP4") for each in sentences)


@pytest.mark.parametrize("seed", range(20))
def test_gaps_and_nonsense_in_the_figures_give_whole_sentences_or_none(h200, b200, seed):
    chance = random.Random(seed)

    def odd(value):
        return chance.choice([value] * 6 + [0, -1, 1e9])

    def some(items):
        return [each for each in items if chance.random() < 0.8]

    def bare(figure):
        return replace(figure, conditions=dict(some(figure.conditions.items())))

    whole = chance.choice([h200, b200])
    findings = [replace(bare(each), value=odd(each.value)) for each in some(whole.findings)]
    curves = [
        replace(bare(each), points=[Point(odd(p.x), odd(p.y)) for p in some(each.points)])
        for each in some(whole.curves)
    ]
    for answer in answers.of_source(Source("x", "x", findings, curves)):
        for sentence in answer.advice:
            assert sentence.endswith(".")
            assert not re.search(r"None|\bnan\b|\binf\b|  |(?<!\w)-\d", sentence)


def test_a_device_is_never_advised_from_another_editions_figures():
    for source in (catalogue.source(catalogue.find(name)) for name in catalogue.names()):
        own = changed(
            source,
            findings=[each for each in source.findings if not each.measured_on],
            curves=[each for each in source.curves if not each.measured_on],
        )
        assert [said(source, suite) for suite in SUITES] == [said(own, suite) for suite in SUITES]
