"""The GEMM probe from operands to metrics with no GPU, for Blackwell as for Hopper."""

import pytest
from msgspec.structs import replace

from microbench.core.outcomes import Failure, Skip
from microbench.suites.gemm import backend, operands
from microbench.suites.gemm.cublaslt import Cublaslt
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.quantise import Quantise
from tests.fakes.cublaslt import FakeLt, gemm_kernels, slow_the_winner_after_its_race
from tests.fakes.devices import B200, H100, RTX_PRO_6000
from tests.fakes.gpu import FakeGpu, bench_on
from tests.fakes.runs import GEMM_AXES

# Neither dimension of the scales fills its last tile.
RAGGED = {"m": 70, "n": 136, "k": 160}


@pytest.fixture
def measure(monkeypatch):
    def measured(device, free=2**33, offered=2, spoil=lambda first, second: None, **axes):
        gpu = FakeGpu(device, gemm_kernels(), free)
        FakeLt(gpu, monkeypatch, spoil).offered = offered
        bench = bench_on(gpu)
        Cublaslt().measure(GEMM_AXES | RAGGED | axes, bench)
        return bench.result

    return measured


@pytest.mark.parametrize("dtype", backend.DTYPES)
def test_every_dtype_is_native_on_blackwell_and_timed_with_the_best_algorithm(measure, dtype):
    result = measure(B200, dtype=dtype)
    assert not result.emulated
    assert len(result.checks) == 3
    assert result.metric("throughput").value == pytest.approx(2 * 70 * 136 * 160 / 0.2 / 1e12)
    assert result.metric("throughput").unit == ("TOP/s" if dtype == "int8" else "TFLOP/s")


@pytest.mark.parametrize(("device", "emulated"), [(H100, True), (RTX_PRO_6000, False)])
def test_nvfp4_with_cold_weights(measure, device, emulated):
    result = measure(replace(device, l2_bytes=8192), dtype="nvfp4", cache="cold", m=16)
    assert result.emulated is emulated
    assert result.details["weight_copies"] == 3
    assert result.metric("quantisation_error").value == pytest.approx(13.4, rel=0.2)


@pytest.mark.parametrize("dtype", ["bf16", "nvfp4"])
def test_sustained_zeros_give_watts_and_no_quantisation_error(measure, dtype):
    result = measure(B200, dtype=dtype, mode="sustained", fill="zeros")
    assert [metric.name for metric in result.metrics] == ["throughput", "time", "efficiency"]
    assert result.metric("efficiency").value == pytest.approx(result.metrics[0].value / 650)


def test_a_sustained_case_keeps_the_winner_of_its_own_burst(monkeypatch):
    gpu = FakeGpu(H100, gemm_kernels())
    FakeLt(gpu, monkeypatch, lambda first, second: None).offered = 2

    def tuning(**axes):
        bench = bench_on(gpu)
        Cublaslt().measure(GEMM_AXES | RAGGED | axes, bench)
        return bench.result.details["tuning"]

    burst = tuning()
    assert tuning(mode="sustained") == f"{burst} for the burst case"
    assert tuning(mode="sustained", m=8) == tuning() == burst


def test_an_algorithm_that_slows_after_its_race_is_replaced_for_the_sustained_case_too(monkeypatch):
    gpu = FakeGpu(H100, gemm_kernels())
    FakeLt(gpu, monkeypatch)
    burst, sustained = bench_on(gpu), bench_on(gpu)
    slow_the_winner_after_its_race(burst)
    for bench, mode in ((burst, "burst"), (sustained, "sustained")):
        Cublaslt().measure(GEMM_AXES | RAGGED | {"mode": mode}, bench)
        assert bench.result.metric("time").value == pytest.approx(0.3e6)
        assert bench.result.details["tuning"].startswith("number 1 of 2 timed, since number 2")


def drop_last_term(first, second):
    first[-1] = 0


def lose_one_row(first, second):
    second[:, 37] = second[:, 36]


def misplace_scales(first, second):
    first[:32] *= 2


@pytest.mark.parametrize("dtype", ["bf16", "int8", "nvfp4"])
@pytest.mark.parametrize("spoil", [drop_last_term, lose_one_row, misplace_scales])
def test_a_slightly_wrong_product_fails(measure, dtype, spoil):
    with pytest.raises(Failure, match="small integers"):
        measure(B200, dtype=dtype, spoil=spoil)


def test_a_product_in_too_low_a_precision_fails(measure):
    def round_to_float(first, second):
        first[...] = first.astype("float32")

    with pytest.raises(Failure, match="against float64"):
        measure(H100, dtype="fp64", spoil=round_to_float)


def test_what_cannot_run_is_skipped_with_the_need_and_the_limit(measure):
    with pytest.raises(Skip, match=r"needs 448 MiB of GPU memory; 128 MiB is free"):
        measure(H100, free=2**28, m=8192, n=8192, k=8192)
    with pytest.raises(Skip, match="no algorithm"):
        measure(B200, dtype="nvfp4", offered=0)
    with pytest.raises(Skip, match=r"at least 100 KiB; these are 42\.5 KiB"):
        measure(H100, cache="cold")


def test_a_shape_that_would_take_too_long_is_skipped_before_any_work(measure):
    with pytest.raises(Skip, match="one launch would take at least 47 s; the limit is 10 s"):
        measure(RTX_PRO_6000, free=2**36, dtype="fp64", m=2**15, n=2**15, k=2**15)


def test_cold_weights_are_four_times_the_l2_and_held_to_the_pins():
    lean = Gemm("bf16", 16, 8192, 8192)
    assert operands.cold_copies(lean.weight_bytes, H100.l2_bytes) == 2
    assert operands.cold_copies(lean._replace(dtype="nvfp4").weight_bytes, B200.l2_bytes) == 15
    assert backend.limit(lean, H100, 1500, cold=True).value == pytest.approx(16 * 3.35232)
    assert backend.limit(lean, H100, 1500, cold=False).value == pytest.approx(811.008)


def test_the_quantiser_probe_catches_a_wrong_scale():
    kernels = gemm_kernels()
    bench = bench_on(FakeGpu(kernels=kernels))
    Quantise().measure({"format": "nvfp4"}, bench)
    assert bench.result.metrics[0].value == pytest.approx(9.5, rel=0.01)

    def spoilt(*arguments):
        kernels["quantise_nvfp4"](*arguments)
        arguments[-1][-1] = 0x7F

    with pytest.raises(Failure, match="every tiled scale"):
        Quantise().measure(
            {"format": "nvfp4"}, bench_on(FakeGpu(kernels=kernels | {"quantise_nvfp4": spoilt}))
        )
