import pytest
from msgspec.structs import replace

from microbench.core import limits
from microbench.core.records import Limit
from microbench.report.answers import key_figures
from microbench.results.sources import from_run
from microbench.suites.gemm.model import Gemm
from tests.fakes.devices import B200, H100
from tests.fakes.runs import dram, gemm, write_run


@pytest.fixture
def source(tmp_path):
    return lambda *results, **device: from_run(write_run(tmp_path / "run", results, **device))


def test_limits_come_from_the_bus_and_the_clock():
    assert limits.dram(H100).value == pytest.approx(3352.3, abs=0.1)
    assert limits.compute(H100, "bf16", 1500).value == pytest.approx(811.008)
    assert limits.compute(H100, "bf16", None) is None
    assert limits.dram(replace(H100, mig=True)) is None
    assert not limits.dram(B200).confirmed


def test_scale_bytes_are_counted():
    values, scales, output = 2 * 1024**2 / 2, 2 * 1024**2 / 16, 2 * 1024**2
    assert Gemm("nvfp4", 1024, 1024, 1024).least_bytes == values + scales + output
    assert Gemm("mxfp8", 1, 64, 64).weight_bytes == 64 * 64 + 64 * 2


def test_zeros_fast_accumulation_and_sustained_load_stay_out_of_the_peak(source):
    found = source(
        gemm(1400, dtype="fp8"),
        gemm(1300, dtype="fp8", m=4096),
        gemm(1800, dtype="fp8", fill="zeros"),
        gemm(1500, dtype="fp8", accumulate="fast"),
        gemm(1200, dtype="fp8", mode="sustained"),
    )
    assert {finding.key: finding.value for finding in found.findings} == {
        "gemm.fp8.peak": 1400,
        "gemm.fp8.sustained": 1200,
        "gemm.fp8.peak_fast": 1500,
        "gemm.fp8.peak_zeros": 1800,
    }
    assert [point.y for point in found.curves_of("gemm.fp8.roofline")[0].points] == [1300, 1400]


def test_our_kernels_are_set_against_the_library_at_equal_shapes_only(source):
    found = source(
        gemm(800),
        gemm(820, backend="cute"),
        gemm(45, m=16, cache="cold"),
        gemm(90, m=16, backend="cute"),
        gemm(500, backend="cute_mma_sync"),
    )
    (ratios,) = found.curves_of("gemm.bf16.against_library")
    assert [(point.conditions["m"], point.y) for point in ratios.points] == [(8192, 820 / 800)]
    assert len(found.curves_of("gemm.bf16.roofline")) == 3
    assert found.finding("gemm.bf16.peak").conditions["backend"] == "cute"


def test_a_value_above_a_confirmed_limit_is_never_a_finding(source):
    confirmed = Limit(value=800, basis="", confirmed=True)
    found = source(gemm(817, limit=confirmed), gemm(815, limit=confirmed, m=4096))
    assert found.finding("gemm.bf16.peak").value == 815


def test_a_value_above_an_unconfirmed_limit_stands_with_a_warning(source):
    peak = source(gemm(900, limit=Limit(value=800, basis="", confirmed=False))).findings[0]
    assert peak.value == 900
    assert peak.warnings == ["112% of a limit not confirmed on hardware"]


def test_the_ridge_and_each_points_share_of_its_roof(source):
    found = source(
        dram(3000),
        gemm(790, clock=1500),
        gemm(40, clock=1900, m=16, cache="cold"),
        gemm(60, clock=2000, m=16, n=1024, k=1024),
    )
    ridge = found.finding("gemm.bf16.ridge")
    assert (ridge.value, ridge.provenance) == (pytest.approx(811.008 / 3), "derived")
    shares = {p.y: p.conditions["share_of_roof"] for p in found.curves[0].points}
    lean = 2 * 16 * 8192**2 / (2 * (8192**2 + 2 * 16 * 8192))
    in_cache = 60 / (132 * 4096 * 2000 / 1e6)
    assert shares == pytest.approx(
        {790: 790 / 811.008, 40: 40 / (3 * lean), 60: in_cache}, abs=1e-4
    )


def test_emulated_nvfp4_is_marked_and_held_to_the_bf16_limit(source):
    found = source(dram(3000), gemm(700, dtype="nvfp4", emulated=True))
    assert found.finding("gemm.nvfp4.peak").emulated
    assert found.finding("gemm.nvfp4.ridge").conditions["tensor_limit"] == 811.0


def test_native_nvfp4_is_held_to_its_own_limit(source):
    found = source(dram(7000), gemm(6000, dtype="nvfp4"), device=B200)
    assert found.finding("gemm.nvfp4.ridge").conditions["tensor_limit"] == 7274.5


def test_with_no_fp4_units_nvfp4_weights_are_the_headline(source):
    found = source(
        gemm(816, dtype="nvfp4", emulated=True),
        gemm(780, dtype="nvfp4_bf16", backend="cute", emulated=True),
    )
    assert [each.key for each in found.findings if each.headline] == ["gemm.nvfp4_bf16.peak"]
    assert [each.key for each in key_figures(found)] == ["gemm.nvfp4_bf16.peak"]


def test_native_nvfp4_leads(source):
    found = source(
        gemm(6000, dtype="nvfp4"),
        gemm(400, dtype="nvfp4_bf16", backend="cute", emulated=True),
        device=B200,
    )
    assert key_figures(found)[0].key == "gemm.nvfp4.peak"
