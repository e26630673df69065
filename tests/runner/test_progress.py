"""The line that a log gets for each case."""

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from microbench.core.records import CaseResult, Measurement
from microbench.core.shipped import shipped
from microbench.results import folder
from microbench.runner.progress import Progress
from tests.fakes.devices import H100
from tests.fakes.runs import GEMM_AXES


@pytest.fixture
def lines(capsys):
    def logged(*results, lane=""):
        progress = Progress().lane(lane) if lane else Progress()
        with progress.running(H100, 0, results):
            for result in results:
                progress.begin(result)
                progress.end(result)
        return capsys.readouterr().err.splitlines()[1:]

    return logged


def product(label="", **axes):
    metrics = [
        Measurement(name="throughput", value=50, unit="TFLOP/s"),
        Measurement(name="time", value=16, unit="µs"),
    ]
    axes = GEMM_AXES | {"dtype": "bf16", "m": 16, "n": 6144, "k": 4096, "cache": "cold"} | axes
    return CaseResult(probe="gemm.cublaslt", axes=axes, label=label, status="ok", metrics=metrics)


def test_a_decode_gemm_has_its_label_and_its_weights_rate_and_a_large_one_its_operations(lines):
    assert lines(product("QKV"), product(m=2048)) == [
        "[1/2] gemm.cublaslt QKV, 16×6144×4096, dtype bf16, cache cold: 16 µs, 3146 GB/s",
        "[2/2] gemm.cublaslt 2048×6144×4096, dtype bf16, cache cold: 16 µs, 50 TFLOP/s",
    ]


def test_a_long_label_gives_way_and_cannot_act_on_a_terminal(lines):
    (line,) = lines(product("\x1b[2J\n" + "層" * 200), lane="gpu3")
    assert line.startswith("gpu3: [1/1] gemm.cublaslt")
    assert line.endswith("…, 16×6144×4096, dtype bf16, cache cold: 16 µs, 3146 GB/s")
    assert cell_len(line) <= 120
    assert "\x1b" not in line


def test_a_label_that_would_not_fit_stands_for_the_sizes_that_its_cases_share(lines):
    layer = {"dtype": "fp8", "experts": 8, "n": 28672, "k": 4096, "top_k": 2, "routing": "skewed"}
    case = replace(product("Mixtral 8x7B gate and up"), probe="moe.grouped")
    said = lines(*(replace(case, axes=layer | {"tokens": tokens}) for tokens in (2048, 4096)))
    assert said[1] == (
        "[2/2] moe.grouped Mixtral 8x7B gate and up, dtype fp8, routing skewed, tokens 4096: "
        "16 µs, 50 TFLOP/s"
    )


def test_a_long_reason_is_wrapped_and_not_cut(lines):
    reason = " ".join(f"word{index}" for index in range(60))
    said = lines(replace(product(), status="failed", reason=reason, metrics=[]))
    assert max(map(len, said)) <= 120
    assert " ".join(" ".join(said).split()).endswith(f"failed: {reason}")


def test_every_case_of_a_full_run_fits_and_is_told_from_the_others(lines):
    cases = [each for each in folder.read(shipped("reports") / "h200").cases if each.metrics]
    said = lines(*cases)
    assert max(map(len, said)) <= 120
    assert len({line.partition("] ")[2].rpartition(": ")[0] for line in said}) == len(cases)
    decode = [line for line in said if " attention.decode" in line or " attention.mla" in line]
    assert decode
    assert all(" µs, " in line and line.endswith(" GB/s") for line in decode)
    assert {line.split()[-1] for line in said if " moe." in line} >= {"GB/s", "TFLOP/s"}
