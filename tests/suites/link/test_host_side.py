import ctypes

import pynvml
import pytest
from cuda import pathfinder
from msgspec.structs import replace

from microbench.comparison import cases
from microbench.core.outcomes import Failure, Skip
from microbench.core.units import KIB, MIB
from microbench.harness import wiring
from microbench.results import analysis
from microbench.suites.link import nccl, routes
from tests.fakes import node_gpus
from tests.fakes.devices import B200, H100, RTX_5090
from tests.fakes.node_gpus import LATENCY_S, LOAD_NS, SWITCH, Node, cards
from tests.fakes.runs import write_run

A100 = replace(H100, name="NVIDIA A100-SXM4-80GB", capability=(8, 0))
COLLECTIVES = ["link.all_reduce", "link.all_gather", "link.all_to_all"]


def switched(count, device=H100, links=18, **fields):
    return cards(device, count, lambda _: [SWITCH] * links, **fields)


def values(result, name):
    return {(m.at["sender"], m.at["receiver"]): m.value for m in result.metrics if m.name == name}


def route_names(listed, chosen=None):
    gpus = Node(listed).gpus
    found = wiring.read([gpus[n].telemetry for n in chosen or range(len(gpus))])
    return [
        " ".join(routes.name(found, a, b) for b in range(len(found))) for a in range(len(found))
    ]


def test_routes_are_those_of_nvidia_smi():
    def bridged(number):
        return [number ^ 1] * 12 + [None] * 6

    assert route_names(switched(3))[0] == "X NV18 NV18"
    assert route_names(switched(2, B200)) == ["X NV18", "NV18 X"]
    assert route_names(switched(2, A100, 12))[0] == "X NV12"
    board = cards(H100, 4, lambda number: [n for n in range(4) if n != number] * 6)
    assert route_names(board)[2] == "NV6 NV6 X NV6"
    pairs = cards(H100, 6, bridged, socket=lambda n: n // 4)
    assert route_names(pairs)[0] == "X NV12 NODE NODE SYS SYS"
    assert route_names(pairs, chosen=[5, 0, 4])[0] == "X SYS NV12"
    assert route_names(cards(RTX_5090, 3, pcie_switch=lambda n: n // 2))[0] == "X PIX NODE"


@pytest.mark.parametrize("bus_id", [b"FFFFFFFF:FF:FF.0", b"", b"\xa5\x01"])
@pytest.mark.parametrize(("kind", "route"), [(2, "NV18"), (0xFF, "NV18"), (0, "NODE")])
def test_a_far_end_that_is_hidden_is_a_switch_unless_it_is_a_gpu(monkeypatch, bus_id, kind, route):
    hidden = pynvml.nvmlPciInfo_t()
    offset = pynvml.nvmlPciInfo_t.busId.offset
    ctypes.memmove(ctypes.addressof(hidden) + offset, bus_id, len(bus_id))
    monkeypatch.setattr(node_gpus.Nvml, "nvmlDeviceGetNvLinkRemotePciInfo", lambda *_: hidden)
    monkeypatch.setattr(node_gpus.Nvml, "nvmlDeviceGetNvLinkRemoteDeviceType", lambda *_: kind)
    assert route_names(switched(2))[0] == f"X {route}"


def test_an_error_of_nccl_says_where_to_look(measure):
    def refuse(kind):
        raise node_gpus.NcclError(2)

    node = Node(switched(2))
    node.on_collective = refuse
    with pytest.raises(RuntimeError, match=r"/dev/shm.*NCCL_DEBUG_FILE"):
        measure(node, "link.all_reduce", smallest=8, largest=8)


def test_every_pair_gets_its_own_rate_route_and_limit(measure):
    listed = switched(3)
    listed[2].links[4] = None
    result = measure(Node(listed, rates={(2, 0): 100}), "link.peer", transfer=64 * KIB)
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    assert values(result, "bandwidth") == pytest.approx(dict.fromkeys(pairs, 370) | {(2, 0): 100})
    assert values(result, "duplex") == pytest.approx({(0, 1): 370, (0, 2): 100, (1, 2): 370})
    assert values(result, "latency") == dict.fromkeys(pairs, LOAD_NS)
    assert {(m.at["route"], m.limit.basis) for m in result.metrics if m.limit} == {
        ("NV18", "18 NVLinks × 26.56 GB/s"),
        ("NV17", "17 NVLinks × 26.56 GB/s"),
    }
    assert [each.inactive for each in result.wiring] == [[], [], [4]]


def test_without_peer_access_a_copy_is_timed_and_no_load_is_made(measure):
    node = Node(cards(RTX_5090, 2), rate=0.5, peer_access=False)
    result = measure(node, "link.peer", transfer=MIB)
    assert values(result, "bandwidth") == pytest.approx({(0, 1): 0.5, (1, 0): 0.5}, rel=0.02)
    assert {(m.name != "latency", m.at["peer_access"]) for m in result.metrics} == {(True, False)}


def test_peer_access_is_left_as_it_was_found(measure):
    many = Node(cards(H100, 10), rate=0.001)
    measure(many, "link.peer", transfer=KIB)
    assert not any(gpu.peers for gpu in many.gpus)
    node = Node(switched(2))
    measure(node, "link.all_reduce", smallest=8, largest=8)
    measure(node, "link.peer", transfer=KIB)
    assert [gpu.peers for gpu in node.gpus] == [{1}, {0}]


@pytest.mark.parametrize("chosen", [[1, 0], [3, 1, 2], list(range(8))], ids=len)
@pytest.mark.parametrize("probe", COLLECTIVES)
def test_rates_are_those_of_nccl_tests_without_the_hosts_time(measure, probe, chosen):
    result = measure(Node(switched(8), bus_rate=0.1), probe, chosen, smallest=8, largest=3000)
    n, times = len(chosen), [each for each in result.metrics if each.name == "time"]
    factor = (n - 1) / n * (2 if probe == "link.all_reduce" else 1)
    step = 4 if probe == "link.all_reduce" else 16 * n
    wanted = {size - size % step for size in [3000, *(2**power for power in range(3, 12))]}
    assert {each.at["message"] for each in times} == wanted - {0}
    for bus, algorithm, time in zip(*[iter(result.metrics)] * 3, strict=True):
        message = time.at["message"]
        assert time.value == pytest.approx((LATENCY_S + factor * message / 0.1e9) * 1e6, rel=1e-5)
        assert algorithm.value == pytest.approx(message / time.value / 1e3, rel=1e-5)
        assert bus.value == pytest.approx(factor * algorithm.value, rel=1e-5)
    assert result.details == {"nccl": "2.28.9", "includes_host_time": False}


@pytest.mark.parametrize("from_transfer", [1, 3])
@pytest.mark.parametrize("probe", ["link.peer", *COLLECTIVES])
def test_one_wrong_bit_on_the_last_rank_fails_before_or_under_load(measure, probe, from_transfer):
    node, seen = Node(switched(3)), []

    def spoil(ordinal, arrived):
        seen.extend([ordinal] if ordinal == 2 else [])
        if ordinal == 2 and len(seen) >= from_transfer * (3 if probe == "link.all_to_all" else 1):
            arrived[-1] ^= 1

    node.on_arrival = spoil
    with pytest.raises(Failure, match=r"(on|to) rank 2\): [13] of 768 words differ"):
        measure(node, probe, transfer=3 * KIB, smallest=3 * KIB, largest=3 * KIB)


@pytest.mark.parametrize("device", [A100, H100, B200], ids=lambda each: each.name)
def test_errors_of_the_case_are_told_from_older_ones(measure, device):
    node = Node(switched(2, device, errors=40, recoveries=1))

    def disturb(ordinal, arrived):
        node.cards[1].errors, node.cards[1].recoveries = 45, 3

    node.on_arrival = disturb
    found = measure(node, "link.peer", transfer=KIB).wiring
    assert [(w.errors, w.new_errors, w.new_recoveries) for w in found] == [(40, 0, 0), (45, 5, 2)]


def test_a_host_that_has_to_wait_is_timed_with_the_rest_and_says_so(measure, monkeypatch):
    node, end_group = Node(switched(2)), Node._end_group
    monkeypatch.setattr(Node, "_end_group", lambda self: (end_group(self), self.gpus[0].wait()))
    result = measure(node, "link.all_reduce", smallest=8, largest=8)
    assert result.details["includes_host_time"]
    assert LATENCY_S < result.metric("time").value / 1e6 < 10 * node_gpus.LAUNCH_S


def test_settings_of_nccl_are_noted_by_name_and_a_message_too_small_skips(measure, monkeypatch):
    monkeypatch.setenv("NCCL_IB_HCA", "private")
    result = measure(Node(switched(2)), "link.all_reduce", smallest=8, largest=8)
    assert result.details["nccl_settings"] == "NCCL_IB_HCA"
    with pytest.raises(Skip, match="16 bytes for each rank"):
        measure(Node(switched(2)), "link.all_gather", smallest=8, largest=16)


def test_the_gate_holds_a_collective_only_to_one_of_as_many_ranks(measure, tmp_path):
    def run(count, rate):
        node = Node(switched(count), bus_rate=rate)
        result = measure(node, "link.all_reduce", smallest=KIB, largest=KIB)
        return write_run(tmp_path / f"{count}-{rate}", [result])

    base = run(2, 0.1)
    assert cases.slowdowns(base, run(2, 0.01), 1)
    assert not cases.slowdowns(base, run(3, 0.01), 1)


def test_without_nccl_a_collective_names_the_extra(monkeypatch):
    def absent(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", absent)
    monkeypatch.setattr(nccl, "absence", nccl.absence.__wrapped__)
    with pytest.raises(Skip, match=r"needs NCCL.*\[nccl1[23]\]"):
        nccl.library.__wrapped__()


@pytest.mark.parametrize("count", [1, 2])
def test_only_what_crossed_between_cards_is_a_finding(measure, tmp_path, count):
    node = Node(switched(count), rates={(1, 0): 200})
    results = [measure(node, "link.peer", transfer=KIB)]
    results += [measure(node, probe, smallest=8, largest=KIB) for probe in COLLECTIVES]
    run = write_run(tmp_path / "run", results)
    found = {each.key: each for each in analysis.findings_of(run)}
    assert (len(found), len(analysis.curves_of(run))) == ((13, 9) if count == 2 else (0, 0))
    if found:
        assert found["link.peer.slowest"].value == pytest.approx(200, rel=1e-3)
        assert found["link.peer.slowest"].conditions["sender"] == 1
        peak = found["link.all_reduce.peak"]
        assert peak.conditions == {
            "ranks": 2,
            "nodes": 1,
            "dtype": "fp32",
            "op": "sum",
            "message": KIB,
        }
        assert "sizes end at 1 KiB" in peak.warnings
