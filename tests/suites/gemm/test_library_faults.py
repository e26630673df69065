"""What cuBLASLt cannot or must not do, and the limit that its fp8 is held to."""

import pytest
from msgspec.structs import replace

from microbench.core import arch
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import Limit
from microbench.results.folder import Run
from microbench.results.sources import from_run
from microbench.runner.plan import Plan, skip_reason
from microbench.suites.gemm import backend
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.model import Gemm
from tests.fakes.cublaslt import FakeLt, gemm_kernels
from tests.fakes.devices import B200, H100, RTX_5090, RTX_PRO_6000
from tests.fakes.gpu import FakeGpu, bench_on
from tests.fakes.runs import GEMM_AXES, dram, gemm, write_run

B300, GB10 = replace(B200, capability=(10, 3)), replace(RTX_PRO_6000, capability=(12, 1))
NOT_SUPPORTED, INTERNAL_ERROR = 15, 14


@pytest.fixture
def measure(monkeypatch):
    def measured(device, version="13.3.0", refusals=None, **axes):
        gpu = FakeGpu(device, gemm_kernels())
        gpu.software["cublaslt"] = version
        library = FakeLt(gpu, monkeypatch)
        library.offered, library.refusals = 3, refusals or {}
        bench = bench_on(gpu)
        Cublaslt().measure(GEMM_AXES | {"m": 70, "n": 136, "k": 160} | axes, bench)
        return bench.result

    return measured


@pytest.mark.parametrize("refused", [[0], [1], [0, 2]])
def test_a_refused_algorithm_leaves_the_race_to_the_others(measure, refused):
    result = measure(H100, refusals=dict.fromkeys(refused, NOT_SUPPORTED), m=160)
    assert result.metric("time").value == pytest.approx(0.2e6)
    assert result.details["refused_algorithms"] == len(refused)


@pytest.mark.parametrize(("status", "outcome"), [(NOT_SUPPORTED, Skip), (INTERNAL_ERROR, Failure)])
def test_a_case_with_no_usable_algorithm_has_no_number(measure, status, outcome):
    with pytest.raises(outcome, match="no algorithm that was offered would launch"):
        measure(H100, refusals={0: status, 1: NOT_SUPPORTED, 2: NOT_SUPPORTED})


@pytest.mark.parametrize(
    ("device", "dtype"),
    [(B300, "nvfp4"), (RTX_5090, "fp8"), *((GB10, d) for d in ("fp16", "bf16", "mxfp8", "nvfp4"))],
)
def test_a_known_fault_of_an_older_library_gives_no_number(measure, device, dtype):
    for version in ("12.9.1", "13.2.1"):
        with pytest.raises(Skip, match=rf"cuBLASLt {version} .* 'nvidia-cublas>=13\.3'"):
            measure(device, version, dtype=dtype)
    assert measure(device, "13.10.0", dtype=dtype).metric("throughput")


@pytest.mark.parametrize(
    ("device", "dtype"), [(B300, "nvfp4"), (RTX_PRO_6000, "fp8"), (RTX_5090, "bf16"), (GB10, "fp8")]
)
def test_an_older_library_runs_what_it_gets_right(measure, device, dtype):
    assert measure(device, "12.9.1", dtype=dtype, n=128).metric("throughput")


def test_geforce_fp8_is_held_to_the_block_scaled_rate_where_there_is_one(tmp_path):
    square = Gemm("fp8", 8192, 8192, 8192)
    assert backend.limit(square, RTX_5090, 2000, cold=False).value == pytest.approx(696.32)
    ada = replace(RTX_5090, capability=(8, 9))
    assert backend.limit(square, ada, 2000, cold=False).value == pytest.approx(348.16)

    source = from_run(write_run(tmp_path, [gemm(470, dtype="fp8"), dram(1600)], device=RTX_5090))
    roof = 170 * 2048 * source.finding("gemm.fp8.peak").sm_clock_mhz / 1e6
    (point,) = source.curves_of("gemm.fp8.roofline")[0].points
    assert point.conditions["share_of_roof"] == pytest.approx(470 / roof, abs=1e-4)
    assert source.finding("gemm.fp8.ridge").value == pytest.approx(roof * 1e3 / 1600)


def test_a_run_of_format_1_loses_its_halved_fp8_limit(tmp_path):
    case = gemm(612, dtype="fp8")
    halved = Limit(value=348.16, basis="", confirmed=False)
    case.metrics[0] = replace(case.metrics[0], limit=halved, sm_clock_mhz=2000)
    run = write_run(tmp_path, [case], device=RTX_5090)
    peak = from_run(Run(run.path, replace(run.info, format=1), run.cases)).finding("gemm.fp8.peak")
    assert (peak.share_of_limit, peak.warnings) == (pytest.approx(612 / 696.32), [])


@pytest.mark.parametrize("target", ["sm_90", "sm_100"])
@pytest.mark.parametrize(("shape", "skipped"), [({"n": 50257}, "fp8"), ({"k": 2736}, "nvfp4")])
def test_a_shape_skips_only_the_dtypes_that_cannot_take_it(target, shape, skipped):
    target = arch.parse(target)
    reasons = {
        case.axes["dtype"]: skip_reason(case, target, target.shared_per_block)
        for case in Plan("gemm", overrides=shape).resolve(target).cases
        if case.probe == "gemm.cublaslt"
    }
    assert reasons["bf16"] is None
    assert "to be a multiple of" in reasons[skipped]
