"""Findings, curves and captions of runs whose times the test chooses."""

import pytest

from microbench.core.records import CaseResult, Limit, Measurement
from microbench.report import chart
from microbench.results import sources
from microbench.results.readings import UNSETTLED
from microbench.suites.moe.charts import charts
from microbench.suites.moe.model import Grouped
from tests.fakes import runs
from tests.fakes.moe import MOE_AXES

TENSOR = Limit(value=800, basis="the test's", confirmed=True)
WEIGHTS = 128 * 1536 * 2048 * 2


def case(microseconds, label="", **axes):
    axes = MOE_AXES | axes
    grouped, probe = Grouped.of(axes), "grouped" if axes["backend"] == "cute" else "library"
    throughput = grouped.operations / microseconds / 1e6
    metrics = [
        Measurement(name="time", value=microseconds, unit="µs"),
        Measurement(name="bandwidth", value=grouped.weight_bytes / microseconds / 1e3, unit="GB/s"),
        Measurement(name="throughput", value=throughput, unit="TFLOP/s", limit=TENSOR),
    ]
    return CaseResult(probe=f"moe.{probe}", axes=axes, label=label, status="ok", metrics=metrics)


def source_of(path, *cases):
    return sources.from_run(runs.write_run(path, cases))


@pytest.fixture
def source(tmp_path):
    return source_of(
        tmp_path / "one",
        runs.dram(4000),
        runs.gemm(750),
        case(25, "Qwen", tokens=1),
        case(250, "Qwen", tokens=64),
        case(600, "Qwen", tokens=8192),
        case(240, tokens=64, backend="cublaslt_batched"),
        case(210, tokens=128, backend="cublaslt_batched"),
        case(590, tokens=8192, backend="cublaslt"),
    )


def readings(*given):
    with chart.style():
        return {each.slug: each.reading for each in charts(given)}


def test_a_peak_is_of_a_grouped_call_and_the_batched_call_is_taken_at_its_shape(source):
    decode, batched = (source.finding(f"moe.decode.bf16.{each}") for each in ("peak", "batched"))
    assert decode.value == pytest.approx(WEIGHTS / 250e3)
    assert batched.value == pytest.approx(WEIGHTS / 240e3)
    prefill = source.finding("moe.prefill.bf16.peak")
    assert prefill.value == pytest.approx(512 * WEIGHTS / 590e6)
    assert prefill.conditions["backend"] == "cublaslt"
    assert source.finding("moe.prefill.bf16.batched") is None


def test_a_share_is_of_the_roof_that_binds(source):
    ours = next(c for c in source.curves_of("moe.bf16.time") if c.conditions["backend"] == "cute")
    one_token = (WEIGHTS / 16 + 8 * (1536 + 2048) * 2) / 4000e3 / 25
    shares = [point.conditions["share_of_roof"] for point in ours.points]
    assert shares[::2] == pytest.approx([one_token, 512 * WEIGHTS / 800e6 / 600], abs=1e-4)


def test_the_captions_are_computed_from_the_run(source):
    assert readings(source) == {
        "moe-decode": "The best bf16 grouped call gives 3221 GB/s, 81% of the DRAM read rate; "
        "on equal groups in bf16, our kernels reach 96% of the batched call's rate.",
        "moe-prefill": "The best bf16 grouped call gives 698.8 TFLOP/s, "
        "93% of the dense GEMM rate.",
        "moe-roof": "Our kernels reach 72% of the roof on average over 3 cases, and 50% at worst "
        "(bf16, Qwen, even, 1 token).",
        "moe-time-bf16": "For Qwen, even: the time is 25 µs at 1 token and 600 µs at 8192 tokens.",
    }


def test_a_comparison_quotes_the_tokens_that_both_timed(source, tmp_path):
    times = ((125, 64), (150, 512), (300, 8192))
    other = source_of(tmp_path / "two", *(case(time, tokens=tokens) for time, tokens in times))
    found = readings(source, other)
    assert "moe-roof" not in found
    assert found["moe-decode"].endswith(f"{other.name}'s best bf16 grouped call gives 6442 GB/s.")
    assert f"{source.name}'s time is 250 µs at 64 tokens and 600 µs" in found["moe-time-bf16"]


def test_published_layers_are_drawn_apart_from_our_products(source):
    found = readings(source, sources.resolve("B200"))
    assert "(published)" in found["moe-layer-time-bf16"]
    assert "B200" not in found["moe-time-bf16"] + found["moe-decode"]


def test_the_batched_call_alone_is_drawn_as_such(tmp_path):
    alone = source_of(tmp_path / "run", case(250, backend="cublaslt_batched"))
    assert alone.finding("moe.decode.bf16.peak") is None
    assert readings(alone) == {"moe-decode": "The best bf16 batched call gives 3221 GB/s."}


def test_a_batched_call_at_another_shape_is_named_so_and_gets_no_ratio(tmp_path):
    both = source_of(tmp_path / "run", case(250), case(300, tokens=128, backend="cublaslt_batched"))
    with chart.style():
        (drawn,) = charts([both])
    names = [" ".join(label.get_text().split()) for label in drawn.ax.get_yticklabels()]
    assert names == ["bf16", "bf16, batched call at another shape"]
    assert "batched" not in drawn.reading


def test_ours_is_not_set_against_a_batched_call_that_never_settled(source):
    source.finding("moe.decode.bf16.batched").warnings.append(UNSETTLED)
    assert "batched call" not in readings(source)["moe-decode"]
