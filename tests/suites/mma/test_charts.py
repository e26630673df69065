import pytest

from microbench.report import chart
from microbench.results import sources
from microbench.suites.mma import charts as mma
from tests.fakes.devices import B200, H100
from tests.suites.mma.cases import fake_run


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    return sources.from_run(fake_run(tmp_path_factory.mktemp("runs") / "hopper", H100))


def drawn(*shown):
    with chart.style():
        return {each.slug: each.render(with_files=False) for each in mma.charts(shown)}


def test_one_figure_sets_the_three_families_side_by_side(hopper):
    pictures = drawn(hopper, sources.resolve("B200"))
    for name in (">bf16 mma.sync<", ">bf16 wgmma<", ">bf16 tcgen05<", ">hopper<", ">B200<"):
        assert name in pictures["mma-per-clock"].svg
    assert "(published)" in pictures["mma-per-clock"].reading
    assert "sparse" not in pictures["mma-per-clock"].svg
    assert pictures["mma-rate-bf16"].compares


def test_of_published_depths_only_the_deepest_is_drawn():
    svg = drawn(sources.resolve("B300"))["mma-rate-bf16"].svg
    assert "8101 FLOP/clk/SM" in svg
    assert "5599 FLOP/clk/SM" not in svg


@pytest.mark.slow
def test_the_full_preset_on_sm_100a_fills_every_figure(tmp_path):
    def is_drawn(axes):
        leading = axes.get("dtype", "fp16") in ("fp16", *mma.LEADING)
        return leading and axes.get("n", 64) in (64, 256) and axes.get("cta_group", 1) == 1

    pictures = drawn(sources.from_run(fake_run(tmp_path / "run", B200, "full", is_drawn)))
    assert set(pictures) == {
        *("mma-per-clock", "mma-peak", "mma-latency", "mma-warps", "mma-depth", "mma-sustained"),
        *("mma-rate-bf16", "mma-rate-fp8", "mma-rate-nvfp4", "mma-tmem-load", "mma-tmem-store"),
    }
    assert "512 B/clk/SM" in pictures["mma-tmem-load"].reading
