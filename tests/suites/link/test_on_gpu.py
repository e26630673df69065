"""All of the link suite that one GPU can run: one rank, and copies to itself."""

import numpy as np
import pytest

from microbench.compiler.builder import Builder
from microbench.core import limits
from microbench.core.records import Case, Sampling
from microbench.core.registry import all_probes
from microbench.core.units import GIB, MIB
from microbench.harness.context import Gpu
from microbench.results import analysis, folder
from microbench.runner.plan import ONE_CARD, kernels_of
from microbench.runner.supervisor import Supervisor
from microbench.suites.link import data, nccl
from tests.fakes import node_gpus
from tests.fakes.runs import write_run

pytestmark = pytest.mark.gpu
SIZES = {"smallest": 8, "largest": GIB}


@pytest.fixture(scope="module")
def one_rank():
    with Supervisor("0") as supervisor:
        yield supervisor


def measure(supervisor, probe, **axes):
    """Past the runner, which skips these probes on one card."""
    case, devices = Case(probe=probe, axes=axes), [supervisor.device, *supervisor.peers]
    with Builder(supervisor.device.arch) as builder:
        cubins = builder.build(kernels_of(case, supervisor.device.arch)).cubins
    sampling = Sampling(budget_s=0.05)
    result = supervisor.measure(
        all_probes()[probe], case, sampling, *[cubins] * len(devices)
    ).result
    result.cards = [device.card_id for device in devices]
    if result.reason.startswith("needs NCCL"):
        pytest.skip(result.reason)
    return result


def assert_is_a_copy_in_dram(rate, device):
    if limit := limits.dram(device):
        assert 0.4 < 2 * rate / limit.value < 1


def test_nvml_gives_the_state_of_a_cards_links(one_rank):
    result = measure(one_rank, "link.state")
    (own,) = result.wiring
    assert (result.status, result.metrics[0].value) == ("ok", own.active)
    assert own.to_switch <= own.active <= 18 - len(own.inactive)
    assert not own.active or 10 < own.link_rate < 120


def test_a_copy_to_itself_is_timed_and_is_no_finding(one_rank, tmp_path):
    result = measure(one_rank, "link.peer", transfer=256 * MIB)
    assert (result.status, result.reason) == ("ok", "")
    assert_is_a_copy_in_dram(result.metric("bandwidth").value, one_rank.device)
    assert 80 < result.metric("latency").value < 500  # That of its own L2.
    assert analysis.findings_of(write_run(tmp_path / "run", [result])) == []


@pytest.mark.parametrize("probe", ["link.all_reduce", "link.all_gather", "link.all_to_all"])
def test_a_collective_of_one_rank_is_a_copy_and_is_no_finding(one_rank, probe, tmp_path):
    result = measure(one_rank, probe, **SIZES)
    assert (result.status, result.reason) == ("ok", "")
    assert result.details["includes_host_time"] is False
    assert result.metric("bus_bandwidth").value == 0
    assert result.metric("algorithm_bandwidth").at == {"ranks": 1, "message": GIB}
    assert 2 * result.metric("algorithm_bandwidth").value < limits.dram(one_rank.device).value
    assert 0.5 < result.metrics[-1].value < 50  # Microseconds, for a few bytes.
    run = write_run(tmp_path / "run", [result])
    assert analysis.findings_of(run) == analysis.curves_of(run) == []


def test_one_card_as_two_ranks_copies_between_them_and_is_refused_by_nccl(tmp_path):
    with Supervisor(["0", "0"]) as twice:
        refused = measure(twice, "link.all_reduce", **SIZES)
        copies = measure(twice, "link.peer", transfer=256 * MIB)
    assert (refused.status, nccl.WHERE_TO_LOOK in refused.reason) == ("failed", True)
    assert (copies.status, copies.reason) == ("ok", "")
    one_way, both = copies.metric("bandwidth").value, copies.metric("duplex").value
    assert_is_a_copy_in_dram(one_way, twice.device)
    assert both == pytest.approx(one_way / 2, rel=0.25)
    assert analysis.findings_of(write_run(tmp_path / "run", [copies])) == []


def test_the_kernels_agree_with_the_fakes_for_eight_ranks_and_see_one_wrong_bit():
    gpu, block, salt = Gpu("0", borrowed=True), 1000, 77
    with Builder(gpu.device.arch) as builder, gpu.borrow():
        cubins = builder.build(data.KERNELS).cubins

        def run(kernel, host, *arguments, counts=False):
            words, tally = gpu.upload(host), gpu.zeros(1, np.uint64)
            launch = gpu.load(kernel, cubins[kernel.unit])
            launch(3, data.THREADS, words, len(host), *arguments, *([tally] if counts else []))
            return tally.get()[0] if counts else words.get()

        blank = np.zeros(8 * block, np.uint32)
        sent = [run(data.FILL_WORDS, blank, rank, salt) for rank in range(8)]
        addends = [run(data.FILL_ADDENDS, blank, rank, 8, salt) for rank in range(8)]
        assert (sent[5] == node_gpus.words(5, np.arange(8 * block), salt)).all()
        for kernel, arrived, pattern in (
            (data.COUNT_SUMS, sum(each.view(np.float32) for each in addends), (8,)),
            (
                data.COUNT_WORDS,
                np.concatenate([each[3 * block : 4 * block] for each in sent]),
                (block, 0, 3 * block),
            ),
        ):
            assert run(kernel, arrived, *pattern, salt, counts=True) == 8 * block
            arrived.view(np.uint32)[-1] ^= 1
            assert run(kernel, arrived, *pattern, salt, counts=True) == 8 * block - 1


@pytest.mark.parametrize("device", ["0", "0,0"])
def test_with_one_card_the_suite_skips_and_says_why(cli, tmp_path, device):
    done = cli("run", "--suite", "link", "--device", device, "--out", tmp_path / "out")
    (path,) = [each.parent for each in tmp_path.rglob(folder.INFO)]
    assert done.exit_code == 0
    assert {(case.status, case.reason) for case in folder.read(path).cases} == {
        ("skipped", ONE_CARD)
    }
