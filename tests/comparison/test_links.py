import pytest

from microbench.comparison import compare
from microbench.comparison.model import Mark
from microbench.results import importers
from microbench.results.sources import resolve
from tests.fakes.sources import cited, published

PEAK = "link.all_reduce.peak"


def logged(tmp_path, ranks, nodes=1):
    """An nccl-tests log of one row: 1 GiB in 4 ms."""
    rate = 2**30 / 4e6
    half = f"4000.0 {rate:.2f} {rate * 2 * (ranks - 1) / ranks:.2f} 0"
    lines = [
        "# Collective test starting: all_reduce_perf",
        *(f"# Rank {r} Pid 7 on h{r % nodes} device 0 [0x1b] NVIDIA B200" for r in range(ranks)),
        "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
        f"{2**30} {2**28} float sum -1 {half} {half}",
        "# Out of bounds values : 0 OK",
    ]
    (tmp_path / "job.out").write_text("\n".join(lines))
    return published("mine", *importers.read([tmp_path / "job.out"], "B200").findings)


@pytest.mark.parametrize(
    ("name", "rate"), [("H100", 445.5), ("H200", 459.0), ("B200", 702.2), ("RTX Pro 6000", 24.05)]
)
def test_a_device_has_the_bus_bandwidth_of_eight_gpus(name, rate):
    finding = resolve(name).finding(PEAK)
    assert finding.value == pytest.approx(rate, rel=2e-4)
    assert (finding.provenance, finding.conditions["ranks"]) == ("derived", 8)
    assert "custom_allreduce" in finding.url


def test_the_verdict_gives_the_all_reduce_gap():
    comparison = compare([resolve("B200"), resolve("RTX Pro 6000")])
    assert "all-reduce (29.2×)" in comparison.verdict[0]
    row = comparison.row(PEAK)
    assert (row.pairing(1).marks, [cell.range for cell in row.cells]) == ([], [None, None])


@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_a_log_pairs_with_the_figure_of_as_many_ranks(tmp_path, ranks):
    sources = [resolve("B200"), logged(tmp_path, ranks)]
    for ordered in (sources, sources[::-1]):
        row = compare(ordered).row(PEAK)
        assert [cell.finding.conditions["ranks"] for cell in row.cells] == [ranks, ranks]
        assert ordered[row.pairing(1).leader].name == "B200"
        assert {Mark.HARNESS, Mark.SHAPE} <= set(row.pairing(1).marks)


@pytest.mark.parametrize(
    ("ranks", "nodes", "why"),
    [
        (6, 1, "B200's has ranks 8 and mine's has ranks 6"),
        (16, 2, "mine's has ranks 16"),
        (8, 2, ": mine's has nodes 2"),
    ],
)
def test_no_leader_is_named_across_counts_of_ranks_or_nodes(tmp_path, ranks, nodes, why):
    comparison = compare([resolve("B200"), logged(tmp_path, ranks, nodes)])
    pairing = comparison.row(PEAK).pairing(1)
    assert (pairing.ratio, pairing.leader) == (None, None)
    (said,) = [sentence for sentence in comparison.verdict if "All-reduce" in sentence]
    assert why in said


def test_a_figure_with_no_count_of_ranks_gets_no_ratio():
    comparison = compare([resolve("B200"), published("mine", cited(PEAK, 300, "GB/s"))])
    assert comparison.row(PEAK).pairing(1).ratio is None


@pytest.mark.slow
def test_a_page_says_over_how_many_ranks_each_figure_is(cli):
    page = cli("report", "RTX Pro 6000", "-o", "-").stdout
    assert all(f'<span class="tag">ranks {count}</span>' in page for count in (2, 4, 8))
