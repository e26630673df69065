"""A comparison fits one screen, whatever its sources, and never hides why a gate failed."""

import csv
import io
import json
import random

import pytest
from rich.cells import cell_len
from rich.console import Console

from microbench.comparison import compare, gate
from microbench.report.comparison import brief, parts
from microbench.report.comparison.cells import Citations
from microbench.results import catalogue
from microbench.results.sources import resolve
from tests.fakes.runs import dram, gemm, write_run
from tests.fakes.sources import cited, published, run, steady, without_result


def fits(lines, width=120):
    return len(lines) <= 50 and max(map(cell_len, lines)) <= width


def screen(comparison, percent=None, width=1000):
    console = Console(width=width, file=io.StringIO())
    tested = None if percent is None else gate.check(comparison, percent)
    messages = brief.show(comparison, tested, console)
    return [*console.file.getvalue().splitlines(), *messages]


@pytest.mark.parametrize("names", [["B200", "RTX Pro 6000"], ["GB10", "B300", "RTX 5090"], None])
def test_devices_fit_and_those_with_no_column_are_named(cli, names):
    result = cli("compare", *(names or 2 * catalogue.names()))
    assert fits(result.output.splitlines())
    assert ("No room for" in result.stdout) == (names is None)
    assert "Evidence: " in result.stdout


@pytest.mark.parametrize("other", ["B200", "H100", "RTX Pro 6000"])
def test_two_cards_stand_side_by_side_in_80_columns(other):
    lines = screen(compare([resolve("H200"), resolve(other)]), width=80)
    assert fits(lines, 80)
    assert lines[2].split()[:2] == ["H200", other.split()[0]]


def test_a_figure_has_its_kind_in_words_and_its_caveat_in_a_footnote(cli):
    lines = cli("compare", "H200", "B200").stdout.splitlines()
    (decode,) = [line for line in lines if line.startswith("NVFP4 decode GEMM")]
    mark = decode.partition("measured, emulated")[2].split()[0]
    assert any(line.startswith(f"{mark} NVFP4 weights only") for line in lines)
    assert "published" in decode
    assert decode.endswith("no ratio")


@pytest.mark.parametrize("seed", range(12))
def test_any_runs_fit_with_a_gate_that_says_that_and_why_it_failed(seed):
    chance = random.Random(seed)
    count, figures = chance.choice([2, 3, 9, 40]), chance.choice([2, 40])
    stem, width = chance.choice(["r", "実験" * 30, "a long name " * 18]), chance.choice([80, 1000])
    keys = [f"x.{'y' * chance.choice([1, 200])}{index}" for index in range(figures)]
    keys += ["gemm.bf16.peak"] if seed % 2 else []

    def made(index):
        if index < count - 1:
            return run(f"{stem}{index}", *(steady(key, 100) for key in keys), card=str(index % 3))
        slower = (steady(key, 50) for key in keys[1:])
        return run(f"{stem}{index}", without_result(keys[0]), *slower, driver="590")

    lines = screen(compare([made(index) for index in range(count)]), 3, width)
    assert fits(lines, min(width, 120))
    text = " ".join(" ".join(lines).split())
    assert "The regression gate at 3% FAILED" in text
    assert f"{len(keys) - 1} slower and 1 lost" in text
    regressions = text.partition("Regression: ")[2]
    assert "-50.0%" in regressions
    assert "it hung" in regressions


def test_imports_with_long_warnings_and_many_figures_fit():
    def source(index):
        warnings = [f"warning {index} {each} " * 50 for each in range(9)]
        own = (cited(f"mine.{each}", index + 1, "GB/s", warnings=warnings) for each in range(99))
        return published(f"lab {index}", cited("gemm.bf16.peak", 9, warnings=warnings), *own)

    for count in (2, 5):
        assert fits(screen(compare([source(index) for index in range(count)])))


def test_runs_of_ones_own_code_open_with_its_figures():
    before, after = (run(n, steady("x.y", v), steady("x.z", 7)) for n, v in (("a", 90), ("b", 99)))
    lines = [line.split() for line in screen(compare([before, after]))]
    assert lines[4] == ["x.y", "90", "TFLOP/s", "99", "TFLOP/s", "+10.0%", "faster"]
    assert lines[5][0] == "x.z"


@pytest.fixture
def slowed(tmp_path):
    for name, scale in (("a", 1), ("b", 0.5)):
        results = [dram(3200), *(gemm(800 * scale, m=m) for m in range(1024, 1064))]
        write_run(tmp_path / name, results)
    return ("compare", tmp_path / "a", tmp_path / "b", "--fail-on-regression", 3)


@pytest.mark.parametrize("options", [["--all"], ["--format", "json"], ["--suite", "bandwidth"]])
def test_beyond_the_summary_the_gate_tests_and_lists_everything(cli, slowed, options):
    result = cli(*slowed, *options)
    assert (result.exit_code, result.stderr.count("Regression: ")) == (1, 40)


def test_the_summary_counts_the_regressions_that_it_leaves_out(cli, slowed):
    result = cli(*slowed)
    assert (result.exit_code, fits(result.output.splitlines())) == (1, True)
    listed = result.stderr.count("Regression: ")
    assert f"--all gives {40 - listed} more regressions." in result.stderr


def test_a_suite_gives_all_of_its_figures_and_no_others(cli):
    names = ("compare", "B200", "RTX Pro 6000")
    shown = cli(*names, "--suite", "GEMM").stdout
    assert ("int8 GEMM, burst" in shown, "DRAM latency" in shown) == (True, False)
    rows = csv.DictReader(io.StringIO(cli(*names, "--suite", "gemm", "--format", "csv").stdout))
    assert {row["key"].partition(".")[0] for row in rows} == {"gemm"}
    assert "Did you mean 'gemm'" in cli(*names, "--suite", "gem").stderr
    assert "nothing of moe" in cli("compare", "GB10", "RTX 5090", "--suite", "moe").stderr
    whole = cli(*names, "--all").stdout
    assert all(part in whole for part in ("DRAM latency", "Programming models", "microbench run"))


def test_json_has_the_opening_table_with_each_figures_evidence(cli):
    document = json.loads(cli("compare", "B200", "RTX 5090", "--format", "json").stdout)
    first, *_, served = document["overview"]
    assert [figure["finding"]["value"] for figure in first["figures"]] == [180, 32]
    assert served["figures"][1]["answer"] == "does not fit"


def test_measured_work_per_joule_shares_no_table_with_a_rate_over_rated_power():
    ours = run("ours", steady("gemm.bf16.peak", 800, power_w=640))
    made = parts.details(compare([ours, resolve("B200")]), Citations())
    rows = {part.title: part.rows[0][1:] for part in made if part.rows}
    assert rows["Work per joule, from the measured draw"] == [["1.25 TFLOP/J at 640 W"], ["–"]]
    assert rows["Rate divided by rated power"] == [["–"], ["1.72 TFLOP/s per rated W"]]
