import pytest

from microbench.report import chart
from microbench.results import sources
from microbench.results.source import Curve, Point, Source
from microbench.suites.copy.charts import PLOTS, charts
from tests.fakes import copy_runs
from tests.fakes.runs import write_run

PUBLISHED = Source(
    name="B200",
    device="B200",
    findings=[],
    curves=[
        Curve(
            key=f"copy.tma.{key}",
            title="TMA",
            unit=unit,
            provenance="published",
            source="Someone",
            x_name="in_flight",
            x_unit="bytes",
            points=[Point(512, 200), Point(65536, 7000)],
        )
        for key, unit in (("throughput", "GB/s"), ("loaded_latency", "cycles"))
    ],
)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "ours"
    return sources.from_run(write_run(path, copy_runs.whole_suite()))


def drawn(*each):
    with chart.style():
        return {figure.slug: figure for figure in charts(each)}


def test_a_whole_run_gets_every_figure_with_a_reading_from_its_data(ours):
    figures = drawn(ours)
    assert list(figures) == [f"copy-{plot.slug}" for plot in PLOTS]
    assert figures["copy-dram"].reading == (
        "LDGSTS peaks at 3000 GB/s and reaches 90% of that by 16 KiB; "
        "TMA peaks at 3100 GB/s and reaches 90% of that by 32 KiB."
    )
    assert "700 cycles for 512 B and 1300 cycles for 64 KiB" in figures["copy-alone"].reading
    assert "at every block" in figures["copy-multicast"].render(with_files=False).footnote
    assert "TMA: 90% by 32 KiB" in figures["copy-dram"].render(with_files=False).svg


@pytest.mark.parametrize("slug", ["copy-dram", "copy-loaded"])
def test_published_curves_overlay_ours_and_are_marked(ours, slug):
    lines = drawn(ours, PUBLISHED)[slug].ax.get_lines()
    styles = [
        (line.get_linestyle(), line.get_label()) for line in lines if "TMA" in line.get_label()
    ]
    assert [(style, "published by Someone" in label) for style, label in styles] == [
        ("-", False),
        ("--", True),
    ]


def test_only_figures_with_data_are_drawn():
    assert list(drawn(PUBLISHED)) == ["copy-dram", "copy-loaded"]
