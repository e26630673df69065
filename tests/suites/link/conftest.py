import pytest

from microbench.core.records import Sampling
from microbench.core.registry import all_probes
from microbench.harness.bench import Bench
from tests.fakes.gpu import bench_on


@pytest.fixture
def measure(monkeypatch):
    """Runs one case on a fake node, in this process."""
    monkeypatch.setattr(Bench, "wake", lambda bench: None)
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "")
    monkeypatch.delenv("NCCL_SOCKET_IFNAME")

    def run(node, probe, chosen=None, **axes):
        node.install(monkeypatch.setitem, monkeypatch.setattr)
        gpus = [node.gpus[n] for n in chosen] if chosen else node.gpus
        node.current = gpus[0]
        bench, *peers = (bench_on(gpu, probe, axes, Sampling(budget_s=0)) for gpu in gpus)
        bench.ranks += peers
        bench.result.cards = [gpu.device.card_id for gpu in gpus]
        all_probes()[probe].measure(axes, bench)
        assert node.current is gpus[0]
        return bench.result

    return run
