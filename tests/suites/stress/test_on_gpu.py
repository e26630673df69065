"""Each check must be able to fail: faults are planted on a real GPU, among the real kernels."""

import re

import pytest

from microbench.core.registry import all_probes
from microbench.results import folder
from microbench.runner import execute
from microbench.runner.plan import Plan
from microbench.runner.progress import Progress
from tests.planted import stress

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for probe in (stress.PlantedMemory, stress.PlantedSoak):
            patch.setitem(all_probes(), probe.name, probe())
        out = tmp_path_factory.mktemp("gpu") / "run"
        return folder.read(execute.start(Plan("stress"), "0", out, None, Progress()))


@pytest.mark.parametrize(("probe", "fault"), stress.CASES)
def test_a_planted_fault_is_counted_and_placed(run, probe, fault):
    (case,) = (c for c in run.cases if (c.probe, c.axes["fault"]) == (f"stress.{probe}", fault))
    assert case.status == ("ok" if fault == "none" else "failed")
    assert re.search(stress.expected_reason(probe, fault), case.reason)
    assert ("timeline" in case.arrays) == (probe == "soak")
