"""Cases that every card starts at once."""

import random
import threading
import time

import pytest

from microbench.core.health_rules import CARDS_AT_ONCE
from microbench.results import folder
from microbench.runner.shared_resources import Turns
from tests.fakes import machine

pytestmark = pytest.mark.slow  # Most start worker processes.

CONFIG = """
[[sweep]]
probe = "fake.step"
index = [1, 2]

[[sweep]]
probe = "fake.together"
ms = 400

[[sweep]]
probe = "fake.step"
index = 3
"""


def test_cards_start_together_though_one_is_late_and_others_are_gone(
    cli, fake_worker, register, tmp_path, monkeypatch
):
    register(machine.Step)
    register(machine.Together)
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    faults = {"a": "wrong", "b": "late", "c": "lost", "d": "closed"}
    machine.install(tmp_path / "cards", here=[{"name": n, "fault": f} for n, f in faults.items()])
    (tmp_path / "c.toml").write_text(CONFIG)
    done = cli("run", "--device", "all", "--config", tmp_path / "c.toml", "--out", tmp_path / "o")
    assert done.exit_code == 1
    steps = machine.steps(tmp_path)
    together = [step for step in steps if step[1] == "fake.together"]
    assert sorted(step[0] for step in together) == ["a", "b"]
    for one in together:
        assert [step for step in steps if step[3] < one[4] and one[3] < step[4]] == together
    for name in ("gpu0", "gpu1"):
        assert folder.read(tmp_path / "o" / name).cases[2].details[CARDS_AT_ONCE] == 2


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_turns_ends_and_keeps_its_kinds_apart(seed):
    chance = random.Random(seed)
    plan = chance.choices(["beside", "alone", "together"], k=12)
    # A card may stop early, or be resumed part of the way through.
    plans = [plan[chance.choice([0, 0, 5]) : chance.choice([12, 12, 7, 0])] for _ in range(5)]
    turns, running, seen = Turns(len(plans)), [], []

    def card(kinds, pauses):
        with turns.taking_part():
            for kind in kinds:
                with turns.together() if kind == "together" else turns.take(kind == "alone"):
                    running.append(kind)
                    time.sleep(pauses.choice([0, 0.002]))
                    seen.append(list(running))
                    running.remove(kind)

    threads = [
        threading.Thread(target=card, args=[kinds, random.Random(chance.random())], daemon=True)
        for kinds in plans
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)
    assert len(seen) == sum(map(len, plans))
    assert all(len(set(kinds)) == 1 and kinds.count("alone") < 2 for kinds in seen)
