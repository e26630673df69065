import csv
import io
import json
import subprocess
import sys

import pytest
from rich.console import Console

import microbench
from microbench.comparison import compare
from microbench.report.comparison import text
from microbench.results import catalogue, naming
from microbench.results.sources import resolve_all
from tests.fakes.runs import dram, gemm, write_run

AS_TYPED = ["B200", "vs", "RTX", "Pro", "6000"]


def saved_run(path, scale=1.0):
    results = [gemm(800 * scale), dram(3200)]
    for metric in (result.metrics[0] for result in results):
        metric.samples = [metric.value * share for share in (0.999, 1, 1.001)]
    return write_run(path, results).path


@pytest.mark.parametrize(
    "words",
    [
        AS_TYPED,
        ["B200 vs RTX Pro 6000"],
        ["B200", "VS.", "RTX Pro 6000"],
        ["B200", "RTX Pro 6000"],
        ["B200", "RTX", "Pro", "6000"],
    ],
)
def test_names_split_with_or_without_quotes_and_vs(words):
    assert naming.split(words) == ["B200", "RTX Pro 6000"]


def test_a_folder_may_have_vs_in_its_name(tmp_path):
    (tmp_path / "old vs new").mkdir()
    assert naming.split([str(tmp_path / "old vs new"), "B200"])[0].endswith("old vs new")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["B200"], "at least two"),
        (["B200", "vs"], "each side"),
        (["B200", "vs", "RTX", "Pro", "600"], "Did you mean 'RTX PRO 6000"),
        (["B200", "vs", "no/such/run"], "does not exist"),
        ([*AS_TYPED, "--fail-on-regression", "2"], "not a run"),
    ],
)
def test_mistakes_exit_2_with_their_cause(cli, words, message):
    result = cli("compare", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_command_as_typed_names_the_edition_and_loads_no_heavy_library():
    script = (
        "import sys; from microbench.cli import main;"
        f"main({['compare', *AS_TYPED]}, standalone_mode=False);"
        "assert not {'pandas', 'scipy', 'matplotlib', 'cupy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "means the Server edition" in done.stdout


def test_no_number_is_cut_at_80_columns():
    comparison, console = compare(resolve_all(AS_TYPED)), Console(width=80, file=io.StringIO())
    text.show(comparison, console)
    shown = console.file.getvalue()
    assert "…" not in shown
    assert all(word in shown for word in ("6242 TFLOP/s", "1290–1666", "A 4.38×", "other edition"))


def test_json_csv_and_python_give_one_ratio(cli):
    document = json.loads(cli("compare", *AS_TYPED, "--format", "json").stdout)
    [row] = [row for row in document["rows"] if row["key"] == "gemm.nvfp4.peak"]
    assert row["pairings"][0]["leader"] == "B200"
    flat = csv.DictReader(io.StringIO(cli("compare", *AS_TYPED, "--format", "csv").stdout))
    [ratio] = [float(r["ratio"]) for r in flat if r["key"] == row["key"] and r["ratio"]]
    table = microbench.compare("B200", "RTX Pro 6000").table
    assert table[table.key == row["key"]].ratio.max() == ratio == row["pairings"][0]["ratio"]
    assert ratio == pytest.approx(1425.95 / 6241.55)


def test_markdown_gives_each_citations_address(cli):
    markdown = cli("compare", *AS_TYPED, "--format", "markdown").stdout
    assert "gau-nernst: <https://github.com/gau-nernst/gn-kernels/" in markdown


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json"])
def test_every_device_compares_at_once_with_a_run(cli, tmp_path, format):
    result = cli(
        "compare", saved_run(tmp_path / "ours"), *catalogue.names(), "--all", "--format", format
    )
    assert result.exit_code == 0
    assert all(name in result.stdout for name in ("ours", *catalogue.names()))


def test_the_gate_passes_a_repeat_and_fails_a_slowdown(cli, tmp_path):
    base, again, slow = (
        saved_run(tmp_path / n, s) for n, s in zip("abc", (1, 0.985, 0.95), strict=True)
    )
    assert cli("compare", base, again, "--fail-on-regression", 1).exit_code == 0
    result = cli("compare", base, slow, "--fail-on-regression", 3)
    assert result.exit_code == 1
    assert "gemm.bf16.peak changed by -5.0%" in result.stderr
    assert "-5.0% slower" in result.stdout
    assert cli("compare", base, slow).exit_code == 0
    assert len(microbench.compare(base, slow).regressions(3)) == 1


def test_list_devices_names_the_catalogue(cli):
    listed = cli("list", "devices").stdout
    assert all(name in listed for name in catalogue.names())


def test_a_catalogue_device_shows_exports_and_loads(cli):
    assert "published, other edition" in cli("show", "RTX", "Pro", "6000").stdout
    shown = cli("show", "RTX", "Pro", "6000", "--all").stdout
    assert "measured on RTX PRO 6000 Workstation" in shown
    exported = list(csv.DictReader(io.StringIO(cli("export", "B200").stdout)))
    assert {row["provenance"] for row in exported} == {"published", "spec", "derived"}
    assert all(row["url"] and row["value"] for row in exported)
    loaded = microbench.load("B200")
    assert len(loaded.measurements) == len(exported)
    assert "gemm.nvfp4.peak" in set(loaded.findings.key)
