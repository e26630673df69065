"""What a report opens with, and that its charts and its CSV agree."""

import re
from xml.etree import ElementTree

import pytest

from microbench.health import check
from microbench.report import answers, chart, page
from microbench.report.findings import in_rows
from microbench.report.inline import inline
from microbench.report.privacy import Scrubber
from microbench.results import measurements
from microbench.results.sources import from_run, resolve
from microbench.suites.gemm import roofline_chart
from tests.fakes import fleet
from tests.fakes.runs import dram, gemm, write_run
from tests.fakes.sources import cited


@pytest.mark.parametrize("name", ["H100", "H200", "B200"])
def test_there_are_about_eight_key_figures_and_a_run_has_its_own(name):
    source = resolve(name)
    figures = answers.key_figures(source)
    assert 8 <= len(figures) <= 10
    assert "gemm.bf16.peak" in [each.key for each in figures]
    assert not source.run or all(each.cases for each in figures)


@pytest.mark.parametrize("fault", [None, "power", "link", "memory"])
def test_the_page_gives_the_verdict_of_check(tmp_path, fault):
    fleet.write_card(fleet.recorded("quick"), tmp_path / "run", 0, fault)
    source = resolve(tmp_path / "run")
    (assessed,) = check.check([source])
    assert (assessed.outcome == "pass") == (fault is None)
    (shared,) = Scrubber.of([]).sources([source])
    assert answers.health(shared).troubles == assessed.troubles
    assert f"Health: {assessed.outcome}." in page.render([shared], [])


def test_only_one_authors_cycles_and_nanoseconds_share_a_row():
    cycles, ns = cited("latency.l1", 32, "cycles"), cited("latency.l1_ns", 16, "ns")
    others = cited("latency.l1_ns", 20, "ns", source="another")
    assert [row.shown for row in in_rows([others, ns, cycles])] == ["20 ns", "32 cycles, 16 ns"]


def test_a_charts_percentage_is_in_the_csv(tmp_path):
    run = write_run(tmp_path / "run", [dram(3000), gemm(40, m=16, cache="cold"), gemm(790)])
    with chart.style():
        (picture,) = (each.render(False) for each in roofline_chart.charts([from_run(run)]))
    shares = [row["share_of_roof"] for row in measurements.table(run)[1]]
    assert shares[0] is None
    assert (
        re.findall(r": (\d+%)<", picture.svg) == [f"{s:.0%}" for s in shares[1:]] == ["84%", "97%"]
    )


def test_every_point_of_the_other_suites_has_its_share_in_the_csv():
    source = from_run(resolve("H200").run)
    rows = [row for row in measurements.table(source.run)[1] if row["share_of_roof"]]
    times = {(row["value"], row["share_of_roof"]) for row in rows if row["suite"] == "moe"}
    points = source.curves_of("moe.bf16.time")[0].points
    assert {(point.y, point.conditions["share_of_roof"]) for point in points} <= times
    step = source.finding("attention.decode.bf16.peak")
    share = step.value / source.finding("bandwidth.dram_read").value
    assert {row["share_of_roof"] for row in rows if row["case"] in step.cases} == {round(share, 4)}


def test_a_figure_on_a_page_keeps_its_text_and_its_clipping():
    svg = (
        '<svg><style></style><g><g clip-path="url(#p1)"><g>\n'
        '<text x="1.23456" style="fill: #1f2328">'
        '0.123456 style="x"</text></g></g></g><clipPath id="p1"/></svg>'
    )
    top = ElementTree.fromstring(inline(svg, "figure"))
    text = top.find("g/text")
    assert (text.text, text.get("x")) == ('0.123456 style="x"', "1.23")
    assert top.find("style").text == f".{text.get('class')}{{fill: var(--ink)}}"
    assert top.find("g").get("clip-path") == f"url(#{top.find('clipPath').get('id')})"
