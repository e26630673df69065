import csv
import io
import pkgutil
from collections import defaultdict
from xml.etree import ElementTree

import pytest

from microbench.core import registry
from microbench.core.records import CaseResult
from microbench.report import chart, colours, page, screen
from microbench.report.sections import sections
from microbench.results.source import Curve, Finding, Point, Source
from microbench.results.sources import from_run, resolve
from microbench.suites.gemm import charts as gemm_figures
from tests.fakes.runs import dram, gemm, result, write_run
from tests.report.conftest import HOSTILE


def test_a_report_holds_what_a_reader_needs_to_trust_it():
    source = resolve("H100")
    html = page.render([source], [])
    peak = source.finding("gemm.bf16.peak")
    (case,) = (case for case in source.run.cases if case.id in peak.cases)
    for expected in (
        *("NVIDIA H100 80GB HBM3", source.run.info.command, "needs block-scaled tensor cores"),
        *(case.details["algorithm"], case.details["library"], peak.limit.basis, "LDG.E.128"),
    ):
        assert expected in html


def test_users_text_stays_text_in_svg_csv_and_markdown(cli, hostile_run, tmp_path):
    cli("report", hostile_run.path, "GB10", "-o", tmp_path / "r.html", "--figures", tmp_path)
    assert "<script>" not in (tmp_path / "r.html").read_text()
    drawing = ElementTree.parse(tmp_path / "gemm-roofline-bf16.svg").getroot()
    assert HOSTILE in "".join(drawing.itertext())
    assert (tmp_path / "gemm-roofline-bf16.png").read_bytes().startswith(b"\x89PNG")

    for words in (("export",), ("show", "--format", "csv")):
        rows = list(csv.reader(io.StringIO(cli(*words, hostile_run.path).stdout)))
        assert f"'{HOSTILE}" in rows[1]
        assert not any(cell.startswith("=") for row in rows for cell in row)
    markdown = cli("show", hostile_run.path, "--format", "markdown").stdout
    assert r'=cmd\|&lt;script>alert("x")&lt;/script> \$\\x\$ \*b\* &amp;amp;' in markdown


def test_a_suite_that_no_code_knows_still_gets_its_section():
    cited = {"unit": "GB/s", "provenance": "published", "source": "someone"}
    points = [Point(1, 10), Point(2, 30)]
    source = Source(
        "a card",
        "a card",
        [Finding(key="link.peak", title="Link peak", value=30, **cited)],
        [
            Curve(
                key="link.rate",
                title="Link rate",
                x_name="lanes",
                x_unit="",
                points=points,
                **cited,
            )
        ],
    )
    (section,) = sections([source])
    assert [picture.reading for picture in section.pictures] == [
        "From 10 to 30 GB/s (published).",
        "30 GB/s (published).",
    ]
    assert "Link peak" in page.render([source], [section])


@pytest.mark.parametrize(("values", "scale"), [((950, 1000), "linear"), ((2, 9000), "log")])
def test_a_plain_chart_starts_at_zero_or_is_logarithmic(monkeypatch, values, scale):
    monkeypatch.setattr(chart.Chart, "render", lambda made, with_files: made)
    cited = {"title": "T", "unit": "µs", "provenance": "published", "source": "imported"}
    points = [Point(x, y) for x, y in enumerate(values)]
    source = Source(
        *("lab", "lab", [Finding(key=f"mine.f{v}", value=v, **cited) for v in values]),
        [Curve(key="mine.line", x_name="size", x_unit="", points=points, **cited)],
    )
    line, bars = (each.ax for each in sections([source])[0].pictures)
    assert (line.get_yscale(), bars.get_xscale()) == (scale, scale)
    for low, high in (line.get_ylim(), bars.get_xlim()):
        assert (low == 0) == (scale == "linear")
        assert low < min(values) < max(values) < high
    assert line.get_legend_handles_labels()[1] == ["lab (published)"]


def test_a_probes_choices_share_a_chart_until_its_markers_run_out(monkeypatch, tmp_path):
    monkeypatch.setattr(chart.Chart, "render", lambda made, with_files: made)
    cases = [
        result("mine.work", {"impl": impl, "size": size, "layout": "rows"}, "time", size, "ms")
        for impl in "abcdefg"
        for size in (1, 2)
    ]
    first, second = sections([from_run(write_run(tmp_path / "run", cases))])[0].pictures
    assert (first.title, first.footnote) == ("work: time", "At layout rows.")
    assert first.ax.get_legend_handles_labels()[1] == [f"impl {i} (measured)" for i in "abcdef"]
    assert (len(second.ax.lines), second.slug != first.slug) == (1, True)


def test_an_imported_curve_that_its_suite_leaves_out_is_drawn(cli, tmp_path):
    rows = (
        f"copy.tma.loaded_latency{end},{x},{unit},{x}\n"
        for end, unit in (("", "cycles"), ("_ns", "ns"))
        for x in (512, 1024)
    )
    (tmp_path / "a.csv").write_text("key,value,unit,x\n" + "".join(rows))
    cli("import", tmp_path / "a.csv", "--device", "B200", "-o", tmp_path / "lab")
    drawn = page.pictures(sections([resolve(tmp_path / "lab")]))
    assert [("cycles" in each.svg, "1024 ns" in each.svg) for each in drawn] == [
        (True, False),
        (False, True),
    ]


def test_a_device_keeps_its_colour_and_two_runs_of_it_differ():
    h100, b200, rtx = (resolve(name) for name in ("H100", "B200", "RTX Pro 6000"))
    assert colours.of_sources([b200, rtx, h100]) == colours.of_sources([h100, rtx, b200])[::-1]
    assert len(set(colours.of_sources([h100, h100, b200, rtx]))) == 4


@pytest.mark.parametrize(
    ("factors", "borders"),
    [
        ((1, 1.001), [1, 0]),
        ((1, 1.2), [0, 0]),
        ((1, 2, 1), [1, 0, 0]),
        ((1, 1, 1, 1, 1), [3, 3, 2, 1, 0]),
    ],
)
@pytest.mark.parametrize(
    ("provenance", "joined", "widening"),
    [("measured", True, 2.4), ("measured", False, 0), ("published", True, 0)],
)
def test_a_curve_under_another_cards_shows_as_its_border(
    factors, borders, provenance, joined, widening
):
    cited = {"title": "T", "unit": "µs", "provenance": provenance, "source": "lab"}
    cards = [Source(f"card {n}", "H100", [], []) for n in range(len(factors))]
    with chart.style():
        drawn = chart.Chart("line", "T", cards)
        drawn.axes("size", "µs", x_scale="log2")
        for card, factor in zip(cards, factors, strict=True):
            points = [Point(2**x, 100 * x * factor) for x in range(1, 6)]
            curve = Curve(key="a.b", x_name="size", x_unit="", points=points, **cited)
            drawn.curve(card, curve, joined=joined)
        drawn.render(with_files=False)
    sizes = [(line.get_markersize(), line.get_linewidth()) for line in drawn.ax.lines]
    assert sizes == [(5 + 2.4 * each, 1.6 + widening * each) for each in borders]


def test_two_cards_bars_of_one_quantity_stand_under_one_name(monkeypatch):
    names, draw = defaultdict(set), chart.Chart.bars

    def bars(made, rows, *rest):
        for name, _, finding in rows:
            names[made.slug, finding.key].add(name)
        draw(made, rows, *rest)

    monkeypatch.setattr(chart.Chart, "bars", bars)
    monkeypatch.setattr(chart.Chart, "render", lambda made, with_files: made)
    cards = [resolve("H100"), resolve("H200")]
    drawn = {each.slug: each for section in sections(cards) for each in section.pictures}
    assert {key: own for key, own in names.items() if len(own) > 1} == {}
    watts = cards[0].finding("mma.wgmma.bf16.sustained").power_w
    assert any(
        each.get_text().endswith(f" {watts:.0f} W") for each in drawn["mma-sustained"].ax.texts
    )


def roofline_of(*sources):
    with chart.style():
        (found,) = (c for c in gemm_figures.charts(sources) if c.slug == "gemm-roofline-bf16")
    return {line.get_label(): line for line in found.ax.lines}


def test_what_we_did_not_measure_looks_different():
    lines = roofline_of(resolve("H100"), resolve("B200"))
    (ours,) = (line for name, line in lines.items() if "cublaslt (measured)" in name)
    theirs = [
        line for name, line in lines.items() if "(published by" in name and "unknown" not in name
    ]
    assert ours.get_markerfacecolor() == ours.get_color()
    assert {line.get_markerfacecolor() for line in theirs} == {colours.PAPER}
    assert lines["B200 rated roof: 7700 GB/s, 2250 TFLOP/s"].get_linestyle() == "--"


def test_the_roofline_shows_what_the_instruction_reached_alone(tmp_path):
    source = from_run(write_run(tmp_path / "run", [dram(3200), gemm(800)]))
    for instruction, value in (("mma_sync", 650), ("wgmma", 940)):
        key = f"mma.{instruction}.bf16.peak"
        source.findings.append(
            Finding(
                key=key, title="", value=value, unit="TFLOP/s", provenance="measured", source=""
            )
        )
    assert roofline_of(source)["bf16 wgmma alone: 940 TFLOP/s (measured)"].get_ydata() == [940, 940]


@pytest.mark.parametrize("dtypes", [("nvfp4", "nvfp4_bf16"), ("nvfp4_bf16",)])
def test_nvfp4_weights_with_bf16_activations_are_on_the_nvfp4_roofline(tmp_path, dtypes):
    rates = [gemm(100, dtype=each, m=16, backend="cute", emulated=True) for each in dtypes]
    source = from_run(write_run(tmp_path / "run", [*rates, dram(3200)]))
    with chart.style():
        (figure,) = (c for c in gemm_figures.charts([source]) if "roofline" in c.slug)
    names = [line.get_label() for line in figure.ax.lines]
    assert figure.slug == "gemm-roofline-nvfp4"
    assert "cute, bf16 activations (measured, emulated)" in names
    assert any(name.startswith("bf16 roof: 3200 GB/s") for name in names)


def test_a_peak_published_without_its_shape_is_not_left_off_the_roofline():
    with chart.style():
        charts = gemm_figures.charts([resolve("B200"), resolve("RTX Pro 6000")])
        (nvfp4,) = (each for each in charts if each.slug == "gemm-roofline-nvfp4")
    assert "6242 TFLOP/s (published), at a shape not recorded" in nvfp4.reading
    assert any(line.get_label().startswith("B200 rated roof") for line in nvfp4.ax.lines)


def test_another_editions_figure_goes_under_that_editions_name():
    drawn = sections([resolve("RTX Pro 6000"), resolve("GB10")])
    (chip,) = (picture for picture in page.pictures(drawn) if "60000" in picture.reading)
    assert "~60000 GB/s (published for RTX PRO 6000 Workstation)" in chip.reading
    assert "~60000, Workstation edition" in chip.svg


def test_a_command_in_a_message_is_set_as_code_and_its_text_stays_text(tmp_path):
    skipped = CaseResult.of(gemm(1), "skipped", "needs <b>more</b>: `pip install 'a>=1'`")
    html = page.render([from_run(write_run(tmp_path, [dram(3000), skipped]))], [])
    assert "needs &lt;b&gt;more&lt;/b&gt;: <code>pip install &#39;a&gt;=1&#39;</code>" in html


def test_a_long_case_id_is_shortened_between_its_axes_and_never_within_a_number():
    text = "H100: gemm.cute/dtype=nvfp4,m=256,n=8192,k=8192,cache=cold, time, is 1,024 µs"
    assert screen.shortened(text, 36, keeps_end=False) == "H100: gemm.cute/dtype=nvfp4,m=256…"
    assert screen.shortened(text, len(text) - 5, keeps_end=False).endswith("time, is…")


@pytest.mark.parametrize("suite", registry.built_in().values(), ids=lambda suite: suite.name)
def test_lines_that_share_a_name_in_a_legend_look_alike(suite):
    """A legend has one entry for a name, so the other lines would go unexplained."""
    with chart.style():
        charts = list(pkgutil.resolve_name(suite.charts)([resolve("H100")]))
    looks = defaultdict(set)
    for each in charts:
        for line in each.ax.lines:
            if not line.get_label().startswith("_"):
                looks[each.slug, line.get_label()].add((line.get_marker(), line.get_color()))
    assert charts
    assert [name for name, styles in looks.items() if len(styles) > 1] == []
