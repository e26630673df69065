"""The moe probes from operands to metrics with no GPU, for Blackwell as for Hopper."""

import pytest
from msgspec.structs import replace

from microbench.core.outcomes import Failure, Skip
from microbench.suites.moe.cublaslt import Cublaslt
from microbench.suites.moe.cute import Cute
from microbench.suites.moe.model import Grouped
from microbench.suites.moe.operands import Operands, weight_period
from tests.fakes.cublaslt import slow_the_winner_after_its_race
from tests.fakes.devices import B200, H100, RTX_PRO_6000
from tests.fakes.gpu import bench_on
from tests.fakes.moe import MOE_AXES, SECONDS, ManyLt, MoeGpu

# Two experts are empty. Neither n nor k fills its last tile of scales.
RAGGED = MOE_AXES | {
    "experts": 9,
    "n": 136,
    "k": 96,
    "tokens": 150,
    "top_k": 2,
    "routing": "skewed",
}
DTYPES = ("bf16", "fp8", "nvfp4")


@pytest.fixture
def measure(monkeypatch):
    def measured(device=H100, spoil=lambda tiles: tiles, version="13.5.0", free=2**33, **axes):
        axes = RAGGED | axes
        gpu = MoeGpu(replace(device, l2_bytes=axes.pop("l2", 1024)), monkeypatch, spoil, free)
        gpu.software["cublaslt"] = version
        ManyLt(gpu, monkeypatch)
        bench = bench_on(gpu, axes=axes)
        (Cute if axes["backend"] == "cute" else Cublaslt)().measure(axes, bench)
        return bench

    return measured


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("device", [H100, B200, RTX_PRO_6000], ids=lambda each: each.name)
def test_only_used_experts_and_routed_rows_are_credited(measure, device, dtype):
    result = measure(device, dtype=dtype).result
    seconds = result.metric("time").value / 1e6
    width = {"bf16": 2, "fp8": 1, "nvfp4": 0.5625}[dtype]
    assert seconds in (pytest.approx(SECONDS), pytest.approx(2 * SECONDS))
    assert result.metric("bandwidth").value * 1e9 == pytest.approx(7 * 136 * 96 * width / seconds)
    assert result.metric("throughput").value * 1e12 == pytest.approx(2 * 300 * 136 * 96 / seconds)
    assert result.emulated is (dtype == "nvfp4" and device is H100)
    assert len(result.checks) == 4


def test_the_used_weights_rotate_through_four_times_the_l2(measure):
    bench = measure(tokens=1, l2=2 * 136 * 96 * 2)
    assert bench.result.details["used_experts"] == 2
    assert bench.result.details["weight_copies"] == len(bench.gpu.weights_read) == 4


def changed(place, **change):
    def spoil(tiles):
        tile = tiles[place]
        fields = {name: getattr(tile, name) + by for name, by in change.items()}
        return [*tiles, tile._replace(**fields)]

    return spoil


FAULTS = {
    "a skipped tile": lambda tiles: tiles[:3] + tiles[4:],
    "a wrong expert": changed(2, expert=1),
    "a row that spills into the next group": changed(-3, rows=1),
    "a group that starts a row early": changed(-1, row=-1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails_the_case(measure, fault):
    with pytest.raises(Failure, match="wrong answer"):
        measure(spoil=FAULTS[fault], tokens=40)


@pytest.mark.parametrize("fault", [*FAULTS, "a_scale_row", "b_scale_row"])
def test_the_exact_check_alone_catches_it(monkeypatch, fault):
    gpu = MoeGpu(B200, monkeypatch, FAULTS.get(fault) or changed(0, **{fault: 1}))
    bench = bench_on(gpu, axes=RAGGED | {"dtype": "nvfp4", "tokens": 40})
    operands = Operands(bench, Grouped.of(bench.result.axes))
    with Cute().candidates(operands) as candidates, pytest.raises(Failure, match="own expert"):
        operands.check_exact(candidates[0].launch)


@pytest.mark.parametrize("outside", [-1, 300])
def test_a_row_written_outside_the_output_fails(monkeypatch, outside):
    bench = bench_on(MoeGpu(H100, monkeypatch), axes=RAGGED)
    operands = Operands(bench, Grouped.of(RAGGED))

    def spilling(turn):
        candidates[0].launch(turn)
        operands.d.base[16 + outside] = 0

    with Cute().candidates(operands) as candidates, pytest.raises(Failure, match="after the last"):
        operands.check_exact(spilling)


@pytest.mark.parametrize(("experts", "n"), [(8, 67 * 8), (128, 1536), (68, 8), (1024, 1031 * 8)])
def test_no_two_experts_get_the_same_test_pattern(experts, n):
    period = weight_period(experts, n)
    assert len({expert * n % period for expert in range(experts)}) == experts


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_librarys_grouped_call_takes_ragged_and_empty_groups(measure, dtype):
    result = measure(B200, dtype=dtype, backend="cublaslt").result
    assert len(result.checks) == 4
    assert result.metric("time").value / 1e6 in (pytest.approx(7 * 0.2), pytest.approx(7 * 0.3))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_librarys_batched_call_takes_even_groups(measure, dtype):
    even = {"experts": 2, "tokens": 128, "n": 128, "k": 64, "routing": "even"}
    result = measure(B200, dtype=dtype, backend="cublaslt_batched", **even).result
    assert len(result.checks) == 4
    assert result.details["used_experts"] == 2


def test_a_batched_algorithm_that_slows_after_its_race_is_replaced(monkeypatch):
    even = {"experts": 2, "tokens": 128, "n": 128, "k": 64, "routing": "even"}
    axes = RAGGED | even | {"backend": "cublaslt_batched"}
    gpu = MoeGpu(replace(H100, l2_bytes=1024), monkeypatch)
    ManyLt(gpu, monkeypatch)
    bench = bench_on(gpu, axes=axes)
    slow_the_winner_after_its_race(bench)
    Cublaslt().measure(axes, bench)
    assert bench.result.metric("time").value == pytest.approx(2 * 0.3e6)


@pytest.mark.parametrize(
    ("device", "dtype", "version", "wanted"),
    [
        (H100, "bf16", "13.1.0", "13.4"),
        (H100, "fp8", "13.4.1", "13.5"),
        (B200, "bf16", "12.9.1", "13.3"),
        (B200, "nvfp4", "13.3.0", "13.4"),
    ],
)
def test_an_old_library_is_skipped_with_the_remedy(measure, device, dtype, version, wanted):
    with pytest.raises(Skip, match=f"{version} is installed.*nvidia-cublas>={wanted}"):
        measure(device, version=version, dtype=dtype, backend="cublaslt")


def test_what_cannot_fit_or_finish_is_skipped_before_any_work(measure):
    deepseek = {"experts": 256, "n": 4096, "k": 7168, "tokens": 1, "top_k": 8}
    with pytest.raises(Skip, match=r"needs 14(\.0)? GiB of GPU memory"):
        measure(**deepseek)
    with pytest.raises(Skip, match="one launch would take at least 16 s"):
        measure(free=2**45, n=2**16, k=2**16, tokens=2**20)
