import io
import json
import subprocess
import sys

import pandas
import pytest

import microbench
from microbench.core.records import Case, CaseResult
from tests.fakes.runs import GEMM_AXES, dram, gemm, write_run

PROMISED_COLUMNS = {
    *("run", "device", "suite", "probe", "case", "metric", "value", "unit", "ci_low", "ci_high"),
    *("samples", "status", "reason", "provenance", "emulated", "sm_clock_mhz", "power_w"),
    *("throttle", *GEMM_AXES),
}


@pytest.fixture
def run(tmp_path):
    mxfp8 = Case(probe="gemm.cublaslt", axes=GEMM_AXES | {"dtype": "mxfp8"})
    results = [dram(3200), gemm(800), CaseResult.of(mxfp8, "skipped", "no such units")]
    return write_run(tmp_path / "my run", results).path


def test_show_json_has_the_promised_shape(cli, run):
    shown = json.loads(cli("show", run, "--format", "json").stdout)
    assert shown["device"] == "NVIDIA H100 80GB HBM3"
    (peak,) = (finding for finding in shown["findings"] if finding["key"] == "gemm.bf16.peak")
    assert {
        "value": 800,
        "unit": "TFLOP/s",
        "provenance": "measured",
        "emulated": False,
        "source": "my run",
        "conditions": GEMM_AXES,
        "cases": [gemm(800).id],
    }.items() <= peak.items()


@pytest.mark.parametrize("format", ["table", "csv", "markdown"])
def test_show_gives_each_value_with_its_provenance(cli, run, format):
    lines = cli("show", run, "--all", "--format", format).stdout.splitlines()
    (line,) = (line for line in lines if "gemm.bf16.peak" in line)
    assert "800" in line
    assert "measured" in line


def test_export_and_the_api_give_one_tidy_table(cli, run, tmp_path):
    exported = pandas.read_csv(io.StringIO(cli("export", run).stdout))
    loaded = microbench.load(run)
    assert set(exported) >= PROMISED_COLUMNS
    assert list(exported) == list(loaded.measurements)
    for table in (exported, loaded.measurements):
        assert table.value.fillna(-1).tolist() == [3200, 800, -1]
        assert table.status.tolist() == ["ok", "ok", "skipped"]
        assert table.power_w.isna().all()
    assert loaded.findings.set_index("key").value["bandwidth.dram_read"] == 3200

    cli("export", run, "-o", tmp_path / "new" / "all.json")
    assert json.loads((tmp_path / "new" / "all.json").read_text())[2]["reason"] == "no such units"


def test_the_api_runs_and_raises_one_kind_of_error(fake_worker, tmp_path):
    results = microbench.run(probe="fake.work", set={"index": range(1, 3)}, out=tmp_path / "run")
    assert results.measurements[["index", "value"]].values.tolist() == [[1, 1000], [2, 1000]]
    assert (results.path / "report.html").exists()
    with pytest.raises(microbench.MicrobenchError, match="Did you mean"):
        microbench.run("gem")


def test_a_dry_run_lists_cases_and_skips_with_no_gpu(cli):
    hopper, blackwell = (
        cli("run", "--suite", "gemm", "--dry-run", "--arch", name).stdout.splitlines()
        for name in ("sm_90", "sm_120")
    )
    assert {line[:4] for line in hopper if "dtype=mxfp8" in line} == {"skip"}
    assert {line[:4] for line in blackwell[:-1]} == {"run "}
    assert blackwell[-1] == f"{len(blackwell) - 1} cases would run on sm_120a, and 0 be skipped."


def test_list(cli):
    listed = cli("list").stdout
    assert all(word in listed for word in ("gemm.cublaslt", "nvfp4", "llm", "H100"))
    assert "gemm.cublaslt" not in cli("list", "configs").stdout


def test_help_imports_nothing_heavy():
    traced = [sys.executable, "-X", "importtime", "-m", "microbench", "--help"]
    done = subprocess.run(traced, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "pandas", "matplotlib", "rich", "msgspec", "jinja2"})


@pytest.mark.parametrize("format", ["table", "json"])
def test_a_reader_that_leaves_changes_neither_the_files_nor_the_exit_code(run, tmp_path, format):
    words = ["compare", run, run, "--format", format, "--html", tmp_path / "c.html"]
    command = [sys.executable, "-m", "microbench", *words, "--fail-on-regression", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert (tmp_path / "c.html").exists()


def test_a_suggestion_is_of_the_same_hardware(cli):
    suggested = cli("show", "RTX", "6000").stderr.partition("Choose")[0]
    assert "'RTX PRO 6000 Server'" in suggested
    assert "5090" not in suggested
