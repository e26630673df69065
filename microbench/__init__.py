"""GPU microbenchmarks whose every number comes with evidence."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from microbench.api import Compared, Results, Runs, Slurm, compare, load, run, run_many
    from microbench.errors import MicrobenchError

__version__ = "0.1.0"
__all__ = [
    "Compared",
    "MicrobenchError",
    "Results",
    "Runs",
    "Slurm",
    "compare",
    "load",
    "run",
    "run_many",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, which keeps `microbench --help` quick.
    from importlib import import_module

    if name in __all__:
        return getattr(import_module("microbench.api"), name)
    raise AttributeError(f"module 'microbench' has no attribute '{name}'")
