"""The cases of `run --model`: each of the model's operators, on every backend that takes it."""

from collections.abc import Callable, Iterator

from microbench.core.arch import Arch
from microbench.core.errors import UsageError
from microbench.core.records import Case
from microbench.core.registry import all_probes
from microbench.prediction import measured, names
from microbench.prediction.model_run import ModelRun, stand_ins
from microbench.prediction.work import Prefill


def model_cases(asked: ModelRun, arch: Arch, is_skipped: Callable[[Case], object]) -> list[Case]:
    """An operator that no probe takes gets no case, and the run's table says that it lacks one."""

    def taken(wanted: list[Case], label: str = "") -> list[Case]:
        whole = (case for each in wanted for case in _completed(each, arch, label))
        return [case for case in whole if not is_skipped(case)]

    cases = []
    for _, operator in asked.operators():
        for work in stand_ins(operator.work, arch):
            cases += (found := taken(measured.cases(work), operator.name))
            # Whether the library has an engine for a prefill is known only on the card.
            if found and not isinstance(work, Prefill):
                break
    return cases + taken([Case(probe=names.LIBRARY_GEMM, axes=axes) for axes in asked.roofs(arch)])


def _completed(case: Case, arch: Arch, label: str) -> Iterator[Case]:
    """With every axis of its probe, unless the probe has no such case."""
    if (probe := all_probes().get(case.probe)) is None:
        return
    try:
        axes = {
            each.name: each.parse(case.axes.get(each.name, each.default[0])) for each in probe.axes
        }
    except UsageError:
        return
    axes = probe.resolve(axes, arch)
    if not probe.meaningless(axes):
        yield Case(probe=case.probe, axes=axes, label=label)
