import math

import pytest

from microbench.comparison import compare
from microbench.comparison.model import Mark
from microbench.core.errors import UsageError
from microbench.results.sources import resolve
from tests.fakes.sources import cited, published, run, steady

SQUARE = {"m": 8192, "n": 8192, "k": 8192}


@pytest.fixture(scope="module")
def blackwells():
    return compare([resolve("B200"), resolve("RTX Pro 6000")])


def chosen(row):
    return [cell and cell.finding.value for cell in row.cells]


def test_one_harness_is_preferred_and_the_rest_give_the_range(blackwells):
    row = blackwells.row("gemm.nvfp4.peak")
    assert [cell.finding.harness for cell in row.cells] == ["gn-kernels"] * 2
    assert row.cells[1].range == (1290, 1666)
    assert row.pairing(1).marks == [Mark.EDITION]


def test_the_devices_own_edition_is_preferred_among_equals(blackwells):
    assert blackwells.row("gemm.bf16.peak").pairing(1).marks == []


def test_a_compute_ratio_is_the_product_of_its_factors(blackwells):
    explained = [row for row in blackwells.rows if row.pairings and row.pairings[0].explanation]
    assert len(explained) >= 4
    for row in explained:
        rates = [c.work.sm_count * c.work.clock_mhz * c.work.per_clock / 1e6 for c in row.cells]
        assert rates == pytest.approx(chosen(row))
        assert "1965 rated" in row.pairings[0].explanation


def test_a_stand_in_is_not_explained_by_this_editions_clock(blackwells):
    assert blackwells.row("gemm.nvfp4.peak").cells[1].work is None


def test_programming_models_say_what_does_not_port(blackwells):
    table = {aspect.name: aspect.values for aspect in blackwells.programming}
    assert table["Fastest MMA"] == ["tcgen05", "mma.sync"]
    assert table["Shared memory per block"] == ["227 KiB", "99 KiB"]
    assert table["TMA multicast"] == table["tensor memory (TMEM)"] == ["yes", "no"]
    assert "tcgen05" in blackwells.porting[1]


def test_gaps_name_only_what_a_run_could_fill(blackwells):
    gaps = {gap.suite: gap for gap in blackwells.missing if gap.source == 1}
    assert "copy.tma.peak" in gaps["copy"].keys
    assert gaps["topology"].command == "microbench run --suite topology"
    assert not [key for gap in gaps.values() for key in gap.keys if "tcgen05" in key]


def test_rooflines_pair_at_equal_shapes(blackwells):
    [overlay] = [o for o in blackwells.overlays if o.key == "gemm.nvfp4.layer_roofline"]
    points = overlay.pairings[0].points
    assert len(points) == 9
    assert [(p.base, p.other) for p in points if p.shape == SQUARE] == [(3864, 1271.1)]


def test_editions_are_never_compared_on_one_borrowed_figure():
    comparison = compare([resolve("RTX PRO 6000"), resolve("RTX PRO 6000 Workstation")])
    assert chosen(comparison.row("bandwidth.l2")) == [None, 8700]
    assert chosen(comparison.row("gemm.fp8.peak")) == [721, None]


def test_one_shape_is_preferred_and_other_pairings_are_marked():
    theirs = [cited("x.y", 900, conditions={"m": 1}), cited("x.y", 800, conditions=SQUARE)]
    ours = published("a", cited("x.y", 400, conditions=SQUARE))
    row = compare([ours, published("b", *theirs), published("c", theirs[0])]).row("x.y")
    assert chosen(row) == [400, 800, 900]
    assert [p.marks for p in row.pairings] == [[Mark.HARNESS], [Mark.HARNESS, Mark.SHAPE]]


def test_overlapping_ranges_give_no_lead_in_the_verdict():
    other = published("b", cited("x.y", 150), cited("x.y", 90))
    comparison = compare([published("a", cited("x.y", 100)), other])
    assert comparison.verdict[0] == "The figures do not decide between a and b at x.y."


def test_an_emulated_rate_is_never_divided_by_a_native_one():
    ours = run("ours", steady("gemm.nvfp4.peak", 700, emulated=True))
    comparison = compare([ours, resolve("B200")])
    pairing = comparison.row("gemm.nvfp4.peak").pairing(1)
    assert (pairing.ratio, pairing.leader) == (None, None)
    assert any("one rate is emulated" in sentence for sentence in comparison.verdict)


def test_a_run_meets_published_figures_marked_and_ratings_meet_only_ratings():
    ours = run("ours", steady("gemm.bf16.peak", 800, sm_clock_mhz=1600, power_w=640))
    comparison = compare([ours, resolve("B200")])
    row = comparison.row("gemm.bf16.peak")
    assert {Mark.HARNESS, Mark.KIND} <= set(row.pairing(1).marks)
    assert "1965 rated/1600 MHz" in row.pairing(1).explanation
    assert [(c.per_watt.watts, c.per_watt.power_is_rated) for c in row.cells] == [
        (640, False),
        (1000, True),
    ]
    assert chosen(comparison.row("spec.bf16")) == [989.5, 2250]


def test_a_mig_slice_gets_no_ratings_of_the_whole_card():
    comparison = compare([run("slice", steady("x.y", 1), mig=True), resolve("B200")])
    assert chosen(comparison.row("spec.bf16")) == [None, 2250]


@pytest.mark.parametrize(
    ("unit", "leader"),
    [("GB/s", 1), ("FLOP/clk/SM", 1), ("TFLOP/J", 1), ("ns", 0), ("bytes", None), ("%", None)],
)
def test_the_unit_gives_the_direction_of_a_key_that_nobody_listed(unit, leader):
    a, b = (published(name, cited("new.key", v, unit)) for name, v in (("a", 1), ("b", 2)))
    assert compare([a, b]).row("new.key").pairing(1).leader == leader


def test_different_units_are_not_divided():
    a, b = published("a", cited("x.y", 1, "ns")), published("b", cited("x.y", 2, "cycles"))
    assert compare([a, b]).row("x.y").pairing(1).ratio is None


def test_swapping_two_devices_inverts_every_ratio(blackwells):
    swapped = compare([resolve("RTX Pro 6000"), resolve("B200")])
    for row in blackwells.rows:
        if (pairing := row.pairing(1)) and pairing.ratio:
            assert math.isclose(pairing.ratio * swapped.row(row.key).pairing(1).ratio, 1), row.key


def test_one_source_is_not_a_comparison():
    with pytest.raises(UsageError, match="at least two"):
        compare([resolve("B200")])


def test_a_library_is_paired_with_a_library_rather_than_a_tuned_kernel():
    editions = [resolve("RTX Pro 6000"), resolve("RTX Pro 6000 Workstation")]
    cells = compare(editions).row("gemm.nvfp4.peak").cells
    assert [cell.finding.conditions["backend"] for cell in cells] == ["cuBLASLt", "cuBLAS"]


def test_no_command_is_offered_for_a_figure_that_it_cannot_give():
    missing = compare([resolve("H100"), resolve("B200")]).missing
    keys = {key for gap in missing if gap.source == 0 for key in gap.keys}
    assert keys.isdisjoint({"gemm.fp32.peak", "gemm.mxfp8.peak"})


def test_a_doubtful_figure_is_shown_and_makes_no_ratio(blackwells):
    row = blackwells.row("gemm.fp16.peak")
    assert row.cells[1].finding.value == 312.78
    assert (row.pairing(1).ratio, row.pairing(1).leader) == (None, None)
    assert not [sentence for sentence in blackwells.verdict if "fp16" in sentence]


def test_only_what_one_tool_measured_is_called_so(blackwells):
    assert Mark.HARNESS in blackwells.row("bandwidth.l2").pairing(1).marks
    (chase,) = next(each for each in blackwells.overlays if each.key == "latency.chase").pairings
    assert Mark.HARNESS not in chase.marks
    assert len(chase.points) > 40
