"""Machines with several fake cards, and probes for them that need no GPU.

The file that FAKE_CARDS names lists each node's cards ("" is this machine). A card has a `name`,
from which its UUID follows, may change the `device`, and may have a `fault`.
"""

import json
import operator
import os
import signal
import time
import uuid
from pathlib import Path

from msgspec.structs import replace

from microbench.core.errors import UnusableError
from microbench.harness import device
from microbench.harness.bench import Bench
from microbench.harness.probe import Axis
from tests.fakes.devices import H100
from tests.fakes.gpu import FakeGpu
from tests.fakes.probes import Work, wait_at_gate


def uuid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def install(file, **nodes):
    """`here` is this machine. A card may be given by its name alone."""
    cards = {
        "" if node == "here" else node: [c if isinstance(c, dict) else {"name": c} for c in listed]
        for node, listed in nodes.items()
    }
    file.with_suffix(".partial").write_text(json.dumps(cards))
    file.with_suffix(".partial").rename(file)


def _beside(name):
    return Path(os.environ["FAKE_CARDS"]).with_name(name)


def _cards():
    nodes = json.loads(Path(os.environ["FAKE_CARDS"]).read_text())
    listed = nodes.get(os.environ.get("SLURMD_NODENAME", ""), nodes.get("", []))
    return [card for card in listed if not _beside(f"{card['name']}.lost").exists()]


def visible():
    if not _cards():
        raise UnusableError("The driver offers no GPU (CUDA_ERROR_NO_DEVICE).")
    return [uuid_of(card["name"]) for card in _cards()]


def missing(offered):
    """Cards that are lost are those that only NVML still lists."""
    return [f"NVML lists {each.stem}." for each in _beside("cards").parent.glob("*.lost")]


def open_gpu(wanted):
    card = _cards()[device.select(wanted, visible())]
    if card.get("fault") == "closed":
        raise UnusableError(f"Card {card['name']} cannot be opened.")
    card_id = device.card_id(uuid_of(card["name"]))
    gpu = FakeGpu(replace(H100, card_id=card_id, **card.get("device", {})))
    gpu.card = card
    return gpu


class Step(Work):
    """Meets its card's fault at the second index, and logs when it ran."""

    name = "fake.step"
    axes = (*Work.axes, Axis("ms", (0,), least=0))

    def measure(self, axes, bench):
        name, started = bench.gpu.card["name"], time.monotonic()
        fault = bench.gpu.card.get("fault") if axes["index"] == 2 else None
        if fault == "gate":
            wait_at_gate(_beside(f"{name}.gate"))
        if fault == "lost":
            _beside(f"{name}.lost").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "meet":
            _meet(name)
        if fault == "late":
            time.sleep(0.5)
        time.sleep(axes["ms"] / 1000)
        super().measure(axes | {"fault": "wrong"} if fault == "wrong" else axes, bench)
        with _beside("steps.jsonl").open("a") as log:
            entry = [name, self.name, axes["index"], started, time.monotonic()]
            log.write(json.dumps(entry) + "\n")


class Link(Step):
    """Needs the host link to itself."""

    name = "fake.link"
    shares_host_link = True


class Together(Step):
    """Runs on every card at once."""

    name = "fake.together"
    runs_together = True


def open_linked(wanted):
    """For a worker with several cards, which are on NVLink switches. The first card's `nccl` may
    name a call that hangs, or that waits at a gate."""
    from tests.fakes import node_gpus

    def on_collective(kind):
        if kind == _cards()[0].get("nccl", {}).get("hang"):
            time.sleep(25)
        if kind == _cards()[0].get("nccl", {}).get("gate"):
            wait_at_gate(_beside("nccl.gate"))

    devices = [open_gpu(each).device for each in wanted]
    node = node_gpus.Node([node_gpus.Card(each, [node_gpus.SWITCH] * 18) for each in devices])
    node.on_collective = on_collective
    node.install(operator.setitem, setattr)
    Bench.wake = lambda bench: None
    return dict(zip(wanted, node.gpus, strict=True)).get


def _meet(name):
    """Returns once every card is here, which shows that they run at once."""
    _beside(f"{name}.here").touch()
    deadline = time.monotonic() + 25
    while not all(_beside(f"{card['name']}.here").exists() for card in _cards()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def steps(folder):
    """Card, probe, index, start and end of each case that was measured."""
    return [json.loads(line) for line in (folder / "steps.jsonl").read_text().splitlines()]
