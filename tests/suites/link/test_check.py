"""`check` and the pages, on nodes that the real probes measured through fakes."""

import json
import re
import zipfile

import pytest
from msgspec.structs import replace

from microbench.core.records import Case, CaseResult
from microbench.core.units import KIB
from microbench.results import folder
from microbench.results.sources import resolve
from microbench.runner import parent, spanning
from microbench.suites.link import charts, check, peer
from microbench.suites.link.advice import advice
from tests.fakes.devices import B200, H100, RTX_5090, RTX_PRO_6000
from tests.fakes.node_gpus import Node, cards
from tests.fakes.runs import write_run
from tests.health.test_nodes import REQUEST, card
from tests.suites.link.test_host_side import A100, COLLECTIVES, switched

H100_PCIE = replace(H100, name="NVIDIA H100 PCIe")
B200 = replace(B200, memory_bytes=180 * 10**9)
GB200 = replace(B200, name="NVIDIA GB200", c2c=True)


@pytest.fixture
def write_node(measure, tmp_path, monkeypatch):
    """As `run --suite link --device all` leaves it. Small transfers stand for large ones."""
    monkeypatch.setattr(check, "LEAST_COPY", KIB)
    monkeypatch.setattr(check, "LEAST_MESSAGE", KIB)
    monkeypatch.setattr(peer, "HOPS", 2)

    def write(node, probes=("link.peer", "link.all_reduce"), more=(), to_accept=False):
        node.latency_s, path = 0, tmp_path / "n"
        monkeypatch.setattr("tests.fakes.node_gpus.LAUNCH_S", 0)
        results = [measure(node, "link.state")]
        results += [measure(node, each, transfer=KIB, smallest=KIB, largest=KIB) for each in probes]
        results += [replace(each, cards=results[0].cards) for each in more]
        holder, *peers = [card.device for card in node.cards]
        run = write_run(path / "gpu0", results, holder)
        config = replace(run.info.config, verdict=to_accept)
        folder.write_info(run.path, replace(run.info, peers=peers, config=config))
        for number, device in enumerate(peers, start=1):
            skipped = [CaseResult.of(each, "skipped", spanning.ELSEWHERE) for each in results]
            write_run(path / f"gpu{number}", skipped, device)
        entries = [parent.CardEntry(f"gpu{n}", f"card{n}", "") for n in range(len(node.cards))]
        parent.write(path / parent.CARDS, parent.Cards(REQUEST, entries))
        return path

    return write


def verdict(done):
    return done.exit_code, re.search(r"^(\w+)  node ", done.stdout, re.M)[1]


def bridged(count, links=12, **fields):
    def ends(number):
        up = links if number ^ 1 < count else 0
        return [number ^ 1] * up + [None] * (18 - up)

    return cards(H100_PCIE, count, ends, **fields)


def between(count, rate):
    return {(a, b): rate(a, b) for a in range(count) for b in range(count)}


def board(count=4):
    return cards(
        H100, count, lambda own: [n if n < count else None for n in range(4) if n != own] * 6
    )


# The rates are those that others have published for such nodes.
HEALTHY = {
    "switches": lambda: Node(switched(8), 372, 470),
    "A100s": lambda: Node(switched(4, A100, 12, link_mbps=25000), 270, 220),
    "B200s": lambda: Node(switched(4, B200, link_mbps=53125), 760, 650),
    "board of four": lambda: Node(board(), 130, 330),
    "bridged pairs": lambda: Node(
        bridged(4), 0, 22, between(4, lambda a, b: 256 if a ^ 1 == b else 50)
    ),
    "one card without a bridge": lambda: Node(
        bridged(3), 0, 22, between(3, lambda a, b: 256 if a ^ 1 == b else 50)
    ),
    "no bridges": lambda: Node(bridged(2, links=0), 50, 35),
    "two sockets": lambda: Node(
        cards(RTX_PRO_6000, 6, socket=lambda n: n // 3),
        *(0, 22, between(6, lambda a, b: 54 if a // 3 == b // 3 else 39)),
    ),
    "no peer access": lambda: Node(cards(RTX_5090, 4), 22, 8, peer_access=False),
    "NVLinks that NVML is not told of": lambda: Node(cards(H100, 8), 372, 470),
    "a board of four that NVML is not told of": lambda: Node(cards(H100, 4), 125, 330),
    "NVLinks that NVML takes to be down": lambda: Node(cards(H100, 2, lambda _: [None] * 18), 372),
    "eight B200s that reduce in a ring": lambda: Node(switched(8, B200, link_mbps=53125), 760, 682),
    "GB200s": lambda: Node(switched(4, GB200, link_mbps=53125), 760, 680),
    "two cards of eight": lambda: Node(switched(2), 372, 320),
    "two sockets that a virtual machine shows as one": lambda: Node(
        cards(RTX_PRO_6000, 5), 0, 22, between(5, lambda a, b: 39 if 4 in (a, b) else 56)
    ),
}


@pytest.mark.parametrize("node", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_node_passes_though_only_its_links_were_planned(cli, write_node, node):
    done = cli("check", write_node(node()))
    assert verdict(done) == (0, "PASS")
    assert done.stdout.endswith("Links: pass, as far as they were checked.\n")
    not_checked = done.stdout.partition("Not checked:")[2]
    assert "link.all_gather with messages" in not_checked
    assert "no result in this run: attention" in not_checked


L40S = replace(RTX_PRO_6000, name="NVIDIA L40S")
H200_NVL = replace(H100, name="NVIDIA H200 NVL")


def over_pcie_4(listed):
    for each in listed:
        each.device = replace(each.device, pcie_generation=4)
    return listed


def by_socket(near, far):
    return between(8, lambda a, b: near if a // 4 == b // 4 else far)


EIGHT = {
    "H200": lambda: Node(switched(8, replace(H100, name="NVIDIA H200")), 396, 473),
    "RTX PRO 6000": lambda: Node(
        cards(RTX_PRO_6000, 8, socket=lambda n: n // 4), 0, 22, by_socket(54, 39)
    ),
    "L40S": lambda: Node(
        over_pcie_4(cards(L40S, 8, socket=lambda n: n // 4)), 0, 9, by_socket(21, 17)
    ),
    "H200 NVL, bridged in fours": lambda: Node(
        cards(
            H200_NVL,
            8,
            lambda own: [n for n in range(8) if n != own and n // 4 == own // 4] * 6,
            socket=lambda n: n // 4,
        ),
        *(0, 30, by_socket(130, 40)),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("node", EIGHT.values(), ids=EIGHT)
def test_eight_healthy_cards_pass_every_test_of_their_links(cli, write_node, node):
    done = cli("check", write_node(node(), ["link.peer", *COLLECTIVES]))
    assert done.stdout.endswith("Links: pass.\n")
    assert verdict(done) == (0, "PASS")


def with_link_down(listed, *ends):
    for number, link in ends:
        listed[number].links[link] = None
    return listed


SICK = {
    "a link is down": (
        lambda: Node(with_link_down(switched(4), (2, 5)), 360),
        r"fail +gpu2 active NVLinks +17 +18 .*inactive: link 5",
    ),
    "one is down on every card": (
        lambda: Node(with_link_down(switched(2), (0, 1), (1, 1)), 360),
        r"fail +gpu1 active NVLinks +17 +18",
    ),
    "a bridge is loose": (
        lambda: Node(with_link_down(bridged(4), (0, 3), (1, 3)), 250),
        r"fail +gpu1 active NVLinks +11 +12",
    ),
    "a slow pair": (
        lambda: Node(switched(4), rates={(3, 1): 250}),
        r"fail +copy from gpu3 to gpu1 +250 GB/s",
    ),
    "a slow card": (
        lambda: Node(switched(4), rates=between(4, lambda a, b: 200 if 2 in (a, b) else 370)),
        "every slow pair includes gpu2",
    ),
    "all are slow": (lambda: Node(switched(4), 200), "78% of 18 NVLinks × 26.56 GB/s"),
    "all are slow, as NVML says": (
        lambda: Node(switched(2, link_mbps=13000), 190),
        "78% of 18 NVLinks × 26.56 GB/s",
    ),
    "a whole board has none": (lambda: Node(cards(H100, 8), 50, 20), r"active NVLinks +0 +18"),
    "all are slow over PCIe": (lambda: Node(cards(RTX_PRO_6000, 2), 12, 10), "of PCIe 5 × 16"),
    "only NCCL is slow": (
        lambda: Node(switched(8), bus_rate=290),
        r"fail +link.all_reduce.peak +290 GB/s +445.5 GB/s .* cited",
    ),
}


@pytest.mark.parametrize(("node", "said"), SICK.values(), ids=SICK)
def test_a_fault_fails_the_node_and_no_card_and_is_named(cli, write_node, node, said):
    done = cli("check", write_node(node()))
    assert verdict(done) == (1, "FAIL")
    assert re.search(said, done.stdout)
    assert re.search(r"Runs: \d pass, 0 warn, 0 fail. Links: fail \(", done.stdout)


@pytest.mark.parametrize(
    "node",
    [
        lambda: Node(board(2), 130, 110),
        lambda: Node(cards(H100, 4), 50, 25),
        lambda: Node(switched(8), bus_rate=366),
        lambda: Node(
            with_link_down(bridged(4), *((n, link) for n in (2, 3) for link in range(12))),
            *(0, 22, between(4, lambda a, b: 256 if a + b == 1 else 50)),
        ),
        lambda: Node(cards(RTX_PRO_6000, 2), 20, 20),
    ],
    ids=[
        "part of a board",
        "NVLink turned off",
        "no reduction in the switches",
        "one pair has no bridge",
        "a slow processor",
    ],
)
def test_what_may_be_by_design_warns(cli, write_node, node):
    assert verdict(cli("check", write_node(node()))) == (0, "WARN")


@pytest.mark.parametrize(
    ("errors", "recoveries", "outcome"), [(3, 0, "PASS"), (500, 0, "WARN"), (0, 1, "FAIL")]
)
def test_only_errors_under_load_count(cli, write_node, errors, recoveries, outcome):
    node = Node(switched(2, errors=9000, recoveries=2))
    card = node.cards[1]

    def disturb(*_):
        card.errors, card.recoveries = 9000 + errors, 2 + recoveries

    node.on_arrival = disturb
    done = cli("check", write_node(node))
    assert verdict(done)[1] == outcome
    assert "gpu0 counted 2 recoveries of an NVLink before this run" in done.stdout
    assert ("gpu1 NVLink errors" in done.stdout) == (outcome != "PASS")


@pytest.mark.parametrize(
    ("status", "expected"), [("failed", (1, "FAIL")), ("skipped", (0, "PASS"))]
)
def test_a_case_with_no_number_is_named(cli, write_node, status, expected):
    case = CaseResult.of(Case(probe="link.all_to_all", axes={}), status, "needs {luck}")
    done = cli("check", write_node(Node(switched(2)), more=[case]))
    assert (verdict(done), done.stdout.count("needs {luck}")) == (expected, 1)


def test_a_node_is_not_accepted_without_nccl(cli, write_node):
    absent = [CaseResult.of(Case(probe=p, axes={}), "skipped", "needs NCCL") for p in COLLECTIVES]
    path = write_node(Node(switched(2)), ["link.peer"], absent, to_accept=True)
    done = cli("check", path)
    assert verdict(done) == (2, "INCOMPLETE")
    assert "link.all_to_all: skipped: needs NCCL" in done.stdout.splitlines()[-1]
    assert "Health: WARN" in cli("show", path / "gpu0").stdout


def test_the_run_that_holds_the_links_does_not_pass_while_they_fail(cli, write_node):
    path = write_node(Node(with_link_down(switched(2), (1, 5)), 360))
    said = " ".join(cli("show", path / "gpu0").stdout.split())
    assert re.search(r"Health: FAIL\. .* The worst: rank 1 active NVLinks 17, not 18", said)


def test_the_state_of_links_alone_is_no_pass(cli, write_node):
    path = write_node(Node(switched(2)), probes=())
    assert cli("check", path).exit_code == 2


def test_a_card_that_the_links_left_out_makes_the_node_incomplete(cli, write_node):
    path = write_node(Node(switched(2)))
    card(path / "gpu2", "late")
    done = cli("check", path)
    assert (verdict(done), "the links of gpu2" in done.stdout) == ((2, "INCOMPLETE"), True)


def test_a_bundle_and_the_json_keep_the_verdict(cli, write_node, tmp_path):
    path = write_node(Node(with_link_down(switched(3), (1, 0)), rates={(2, 0): 100}))
    assert cli("bundle", path, "-o", tmp_path / "b.zip").exit_code == 0
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path / "sent")
    (sent,) = (tmp_path / "sent").iterdir()
    here, there = (json.loads(cli("check", p, "--format=json").stdout)[0] for p in (path, sent))
    assert (here["outcome"], here["node"]["outcome"]) == ("pass", "fail")
    assert here["node"]["links"]["pairs"] == there["node"]["links"]["pairs"]
    failed = [
        each["key"] for each in there["node"]["links"]["verdicts"] if each["outcome"] == "fail"
    ]
    assert failed == ["run2 active NVLinks", "copy from run3 to run1"]
    assert cli("check", path / "gpu0").exit_code == 1


def test_tables_charts_and_the_comparison_read_a_run(cli, write_node):
    path = write_node(Node(switched(4), rates={(2, 0): 100}), ["link.peer", *COLLECTIVES])
    source = resolve(path / "gpu0")
    copies = next(charts.tables(source)).table
    assert copies.rows[2] == ("2", "100", "370", "–", "370")
    said, _ = advice(source)
    assert said.startswith("The links between these 4 cards fail: copy from rank 2 to rank 0 −73")
    matrix, all_reduce, *_ = charts.charts([source])
    assert "100 to 370 GB/s. The slowest is from rank 2 to rank 0" in matrix.reading
    measured, cited = all_reduce.ax.get_lines()
    four = [f for f in resolve("H100").findings if f.conditions.get("ranks") == 4]
    assert max(cited.get_ydata()) == pytest.approx(four[0].value)
    assert (measured.get_linestyle(), cited.get_linestyle()) == ("-", "--")
    assert ",sender,receiver,route,peer_access," in cli("export", path / "gpu0").stdout
    rows = json.loads(cli("compare", path / "gpu0", "H100", "--format=json").stdout)
    assert "link.all_reduce.peak" in str(rows)


@pytest.mark.slow
def test_the_fleet_page_has_the_matrix_and_the_fault(cli, write_node):
    page = cli("report", write_node(Node(switched(3), rates={(2, 0): 100})), "-o", "-").stdout
    assert "!100" in page
    assert "copy from gpu2 to gpu0 −73.2%" in page
