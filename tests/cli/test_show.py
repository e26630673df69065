"""`show` and the end of `run` fit one screen, and the rest is an option away."""

import csv
import io
import json
import random
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from microbench.cli import verdict
from microbench.cli.run import _summarise, _verdict
from microbench.core.records import Case, CaseResult
from microbench.report import screen, summary
from microbench.report.tables import Table
from microbench.results import catalogue
from microbench.results.sources import from_run, resolve
from microbench.runner.parent import Outcome
from microbench.runner.plan import Plan
from tests.fakes import fleet
from tests.fakes.devices import H100
from tests.fakes.runs import GEMM_AXES, dram, gemm, result, write_run
from tests.prediction.test_model_runs import by_backend, planned, recorded


def on_one_screen(text, lines=60, columns=120):
    assert len(text.splitlines()) <= lines
    assert max(map(cell_len, text.splitlines())) <= columns
    return " ".join(text.split())


@pytest.fixture
def shown(capsys):
    def summed_up(source, **limits):
        summary.show(source, "RUN", spare=60 - limits.get("lines", 60))
        return on_one_screen(capsys.readouterr().out, **limits)

    return summed_up


@pytest.fixture(scope="module")
def h200():
    return resolve("H200")


@pytest.mark.parametrize("name", catalogue.names())
def test_every_device_fits(cli, name):
    assert "memory-bound" in on_one_screen(cli("show", name).stdout)


@pytest.mark.parametrize(("lines", "columns"), [(60, 120), (54, 120), (60, 80)])
def test_a_full_run_keeps_its_answers_in_less_room(shown, h200, monkeypatch, lines, columns):
    monkeypatch.setattr("microbench.report.tables.UNWRAPPED", columns)
    text = shown(h200, lines=lines, columns=columns)
    for words in ("Health: PASS", "DRAM read", "fp8 GEMM is memory-bound", "From DRAM, LDGSTS"):
        assert words in text
    assert "bandwidth.dram_read" not in text


@pytest.mark.parametrize("suite", ["latency", "copy", "mma", "instruction", "gemm", "moe"])
def test_a_run_of_one_suite_fills_the_screen_with_it(shown, h200, suite):
    source = from_run(fleet.with_cases(h200.run, [c for c in h200.run.cases if c.suite == suite]))
    assert shown(source).count(" measured") >= min(10, len(source.findings) // 2)


def test_cycles_and_nanoseconds_share_a_row(cli, h200):
    cycles, ns = (h200.finding(key).shown for key in ("latency.dram", "latency.dram_ns"))
    for options in ((), ("--suite", "latency")):
        assert f"{cycles}, {ns}" in cli("show", "H200", *options).stdout


def test_a_slow_card_says_so_with_its_cause(shown, tmp_path):
    fleet.write_card(fleet.recorded("quick"), tmp_path / "run", 0, "power")
    text = shown(resolve(tmp_path / "run"))
    assert "Health: FAIL" in text
    assert "450 W" in text


def test_failures_are_never_crowded_out(shown, h200):
    failed = [
        CaseResult.of(
            Case(probe="gemm.cute", axes=GEMM_AXES | {"m": m}), "failed", f"why {m} " * 99
        )
        for m in range(100, 200)
    ]
    text = shown(from_run(fleet.with_cases(h200.run, h200.run.cases + failed)))
    assert "100 failed" in text
    assert "Failed 1 × gemm.cute: why 100" in text
    assert "more causes of failure" in text


@pytest.mark.parametrize("config", ["llm", "layers"])
def test_a_preset_of_layers_fits(shown, tmp_path, config):
    run = recorded(tmp_path / "run", Plan(config_name=config).resolve(H100.arch), by_backend)
    text = shown(from_run(run))
    assert "Llama 3 8B QKV" in text
    assert config == "llm" or "bf16 0.800× 0.800× 48 bf16" in text


def test_a_models_layers_are_a_grid_with_the_total_first(shown, tmp_path):
    text = shown(from_run(recorded(tmp_path / "run", planned("llama-3.1-8b", tp=2), by_backend)))
    assert f"prefill 8192 Total: step {32 * 525 + 100} " in text
    assert "LM head 100 100 100 100 100 100" in text


def test_an_import_of_curves_alone_shows_them_in_order_with_their_advice(cli, tmp_path):
    rates = {"tma": (500, 1000, 3000), "ldgsts": (600, 1200, 3000)}
    rows = [
        f"copy.{path}.throughput,{rate},GB/s,{1024 << step}"
        for path in rates
        for step, rate in enumerate(rates[path])
    ]
    (tmp_path / "a.csv").write_text("\n".join(["key,value,unit,x", *rows]))
    cli("import", tmp_path / "a.csv", "--device", "H100", "-o", tmp_path / "a")
    text = on_one_screen(cli("show", tmp_path / "a").stdout.replace(str(tmp_path), ""))
    assert re.findall(r"(\d+) GB/s published", text) == [
        "500",
        "1000",
        "3000",
        "600",
        "1200",
        "3000",
    ]
    assert "LDGSTS leads up to 2 KiB in flight, by at most 20%; at 4 KiB they tie" in text


def test_many_findings_with_long_names_fit_and_can_be_told_apart(shown, tmp_path):
    names = [f"{'日本' * 40} {index}" for index in range(200)]
    cases = [result("mine.probe", {"kind": name}, "rate", 1, "GB/s") for name in names]
    text = shown(from_run(write_run(tmp_path / "run", cases, replace(H100, name="x" * 500))))
    assert '…17" 1 GB/s' in text
    assert "more findings: microbench show RUN --all" in text


@pytest.mark.parametrize("seed", range(20))
def test_a_table_never_loses_a_digit_of_its_figures(seed):
    chance = random.Random(seed)
    columns = [f"c{index}" for index in range(chance.randint(2, 14))]
    figures = chance.sample(columns, len(columns) // 2)
    row = [
        str(chance.random()) if c in figures else "word " * chance.randint(0, 40) for c in columns
    ]
    text = "\n".join(map(str, screen.table_lines(Table(columns, [row], figures), 120)))
    assert {row[columns.index(name)] for name in figures} <= set(on_one_screen(text).split())


def test_the_end_of_a_clusters_run_fits_with_the_troubled_cards_on_it(capsys, tmp_path):
    outcomes = [
        Outcome(
            f"gpu{n}", "it hung " * 50 if n > 400 else "", "abcd", tmp_path, "H100", (9, 0, 0, 0)
        )
        for n in range(512)
    ]
    _summarise(SimpleNamespace(_outcomes=outcomes, path="runs"), spare=4)
    text = on_one_screen(capsys.readouterr().out, lines=56)
    assert "gpu401: it hung" in text
    assert "401 of 512 GPUs finished" in text


def test_a_long_verdict_keeps_its_end_and_says_where_the_rest_is(tmp_path):
    fleet.write_card(fleet.recorded("quick"), tmp_path / "run", 0, "tenant")
    source = resolve(tmp_path / "run")
    rejected, lines = _verdict(lambda: min(map(verdict.accepts_card, [source] * 4)), "RUN")
    on_one_screen("\n".join(lines), lines=42)
    assert (rejected, lines[-1].split()[0]) == (True, "FAIL")
    assert lines[0].endswith("microbench check RUN")


def test_all_has_every_finding_and_suite_has_one_suites(cli, h200):
    everything = cli("show", "H200", "--all").stdout
    assert all(each.key in everything and each.shown in everything for each in h200.findings)
    wanted = [each.key for each in h200.findings if each.suite in ("copy", "gemm")]
    some = ("show", "H200", "--suite", "GEMM, copy", "--format")
    document = json.loads(cli(*some, "json").stdout)
    assert [each["key"] for each in document["findings"]] == wanted
    assert list(document["advice"]) == ["copy", "gemm"]
    assert [row["key"] for row in csv.DictReader(io.StringIO(cli(*some, "csv").stdout))] == wanted
    assert "latency.dram" not in cli(*some, "table").stdout


def test_a_suite_that_is_unknown_or_absent_is_refused(cli, tmp_path):
    run = write_run(tmp_path / "run", [dram(3000), gemm(800)]).path
    for name, words in (("gem", "Did you mean 'gemm'?"), ("copy", "Its suites: bandwidth, gemm.")):
        done = cli("show", run, "--suite", name)
        assert (done.exit_code, words in done.stderr) == (2, True)
