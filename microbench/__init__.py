"""GPU microbenchmarks whose every number comes with evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from microbench.api import Compared, Results, Runs, Slurm, compare, load, predict, run, run_many
    from microbench.calls.public import Measured, benchmark, measure
    from microbench.compiler.kernel import Kernel
    from microbench.core.arch import Feature
    from microbench.core.declarations import Metric, Spread, Suite, Wording
    from microbench.core.errors import MicrobenchError
    from microbench.core.health_rules import Health, HeldTo, Tolerated, Workload
    from microbench.core.outcomes import Skip
    from microbench.harness.probe import Axis, Probe
    from microbench.report.chart import Chart
    from microbench.results.readings import curve, readings

__version__ = "0.2.0"
__all__ = [
    "Axis",
    "Chart",
    "Compared",
    "Feature",
    "Health",
    "HeldTo",
    "Kernel",
    "Measured",
    "Metric",
    "MicrobenchError",
    "Probe",
    "Results",
    "Runs",
    "Skip",
    "Slurm",
    "Spread",
    "Suite",
    "Tolerated",
    "Wording",
    "Workload",
    "benchmark",
    "compare",
    "curve",
    "load",
    "measure",
    "predict",
    "readings",
    "run",
    "run_many",
]
# Where each name lives, if not in `api`.
_MODULES = {
    "Axis": "harness.probe",
    "Chart": "report.chart",
    "Feature": "core.arch",
    "Health": "core.health_rules",
    "HeldTo": "core.health_rules",
    "Kernel": "compiler.kernel",
    "Measured": "calls.public",
    "Metric": "core.declarations",
    "MicrobenchError": "core.errors",
    "Probe": "harness.probe",
    "Skip": "core.outcomes",
    "Spread": "core.declarations",
    "Suite": "core.declarations",
    "Wording": "core.declarations",
    "Tolerated": "core.health_rules",
    "Workload": "core.health_rules",
    "benchmark": "calls.public",
    "curve": "results.readings",
    "measure": "calls.public",
    "readings": "results.readings",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, which keeps `microbench --help` quick.
    if name in __all__:
        return getattr(import_module(f"microbench.{_MODULES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'microbench' has no attribute '{name}'")
