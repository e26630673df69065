"""What must hold for every probe, whenever it was added."""

import pytest

from microbench.compiler import toolchain
from microbench.compiler.builder import Builder
from microbench.core import arch
from microbench.core.registry import all_probes
from microbench.results import measurements
from microbench.runner import config, prebuild
from microbench.runner.plan import Plan

# NVRTC builds for it and the table lacks it, so it stands for GPUs yet to come.
UNKNOWN = arch.for_capability(8, 8)


@pytest.mark.slow
@pytest.mark.parametrize("target", [*arch.ARCHS.values(), UNKNOWN], ids=lambda a: a.target)
def test_every_kernel_of_every_preset_compiles_and_passes_its_audit(target):
    if toolchain.nvrtc_version().startswith("12.") and target.target in ("sm_88", "sm_110a"):
        pytest.skip("needs the NVRTC of CUDA 13")
    needs = prebuild.needs([Plan(config_name=preset) for preset in config.presets()], target)
    kernels = {key: kernel for each in needs.values() for key, kernel in each.kernels.items()}
    with Builder(target, spare_cores=0) as builder:
        build = builder.build(list(kernels.values()))
    assert len(build.audits) == sum(kernel.audited for kernel in kernels.values()) > 0


@pytest.mark.parametrize("name", all_probes())
def test_a_probe_is_declared_in_full(name):
    probe = all_probes()[name]
    assert type(probe).__module__.split(".")[2] == name.partition(".")[0]
    assert type(probe).__doc__
    assert {*config.axis_names(probe)}.isdisjoint(
        measurements.BEFORE_AXES + measurements.AFTER_AXES
    )
    for axis in probe.axes:
        assert tuple(map(axis.parse, axis.default)) == axis.default


@pytest.mark.parametrize("preset", ["quick", "full"])
def test_the_main_presets_cover_every_probe(preset):
    left_out = set(all_probes()) - {sweep.probe.name for sweep in config.load(preset).sweeps}
    assert {name.partition(".")[0] for name in left_out} == (
        {"link", "stress"} if preset == "quick" else set()
    )
