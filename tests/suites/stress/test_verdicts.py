"""What `check`, `report` and the end of `run` make of soaks on a fake GPU."""

import json
import math
import re

import pytest
from msgspec.structs import replace

from microbench.cli import verdict
from microbench.core import arch, limits, registry
from microbench.core.health_rules import CARDS_AT_ONCE
from microbench.harness.telemetry import MemoryErrors
from microbench.report import chart
from microbench.report.privacy import Scrubber
from microbench.results import folder, sources
from microbench.runner import parent
from microbench.runner.plan import Plan, kernels_of
from microbench.suites.stress import charts
from microbench.suites.stress.advice import advice
from microbench.suites.stress.memory import Memory
from microbench.suites.stress.soak import Soak
from tests.fakes.devices import H100
from tests.fakes.runs import result, write_run
from tests.fakes.stress import CHUNK_BYTES, Script, measure
from tests.planted.stress import PlantedSoak

DRAM = result("bandwidth.dram", {"op": "read"}, "bandwidth", 3150, "GB/s", limit=limits.dram(H100))
SMALL = replace(H100, memory_bytes=4 * CHUNK_BYTES)


def during(start, end, reason):
    return lambda seconds: ["power cap", reason] if start < seconds < end else ["power cap"]


def slowed(start, end, speed):
    return lambda seconds: speed if start < seconds < end else 1


@pytest.fixture
def card(monkeypatch):
    def soaked(path, script=None, soak=Soak, seconds=180, at_once=1, device=SMALL, **axes):
        memory = measure(monkeypatch, Memory, device=device, patterns=1)
        bench = measure(monkeypatch, soak, script, seconds=seconds, **axes)
        bench.result.details[CARDS_AT_ONCE] = at_once
        results = [DRAM, memory.result, bench.result]
        device = replace(device, card_id=path.name)
        return write_run(path, results, device, {bench.result.id: bench.arrays})

    return soaked


def checked(cli, path):
    done = cli("check", path, "--format", "json")
    return done.exit_code, json.loads(done.stdout)


@pytest.mark.parametrize(
    ("script", "outcome", "named"),
    [
        (Script(), "pass", None),
        (Script(speed=lambda s: 1.3 if s < 3 else 1 + 0.05 * math.sin(6 * s)), "pass", None),
        (Script(speed=slowed(0, 30, 0.7)), "pass", None),
        (Script(reasons=during(50, 52, "hardware slowdown")), "pass", None),
        (Script(speed=slowed(90, 999, 0.86)), "warn", "sag"),
        (Script(speed=slowed(90, 999, 0.75)), "fail", "sag"),
        (Script(speed=slowed(90, 105, 0.6)), "fail", "sag"),
        (Script(reasons=during(160, 999, "thermal")), "warn", "thermal_slowdown"),
        (Script(reasons=during(100, 999, "thermal")), "fail", "thermal_slowdown"),
        (Script(reasons=during(100, 115, "hardware thermal")), "fail", "hardware_slowdown"),
        (Script(reasons=during(50, 52, "power brake")), "fail", None),
        (Script(errors=lambda s: MemoryErrors(int(s > 9), 0, 0)), "warn", "corrected_errors"),
        (Script(errors=lambda s: MemoryErrors(int(s), 0, 0)), "fail", "corrected_errors"),
    ],
)
def test_a_soak_is_judged(cli, card, tmp_path, script, outcome, named):
    code, (run,) = checked(cli, card(tmp_path / "run", script).path)
    assert (run["outcome"], code) == (outcome, int(outcome == "fail"))
    troubles = {each["key"]: each["outcome"] for each in run["verdicts"]}
    assert not named or troubles[f"stress.soak.{named}"] == outcome
    assert not [text for text in run["not_checked"] if re.search("a soak|pattern|minutes", text)]


def test_what_a_run_lacks_is_said_and_does_not_fail_it(cli, card, tmp_path):
    write_run(tmp_path / "none", [DRAM])
    card(tmp_path / "little", seconds=5, device=H100)
    for name, said in (
        ("none", ["the memory, by a pattern test", "a soak under load"]),
        ("little", ["the memory beyond the 16 KiB", "the soak lasted only 5 s"]),
    ):
        done = cli("check", tmp_path / name)
        assert done.exit_code == 0
        assert all(text in done.stdout.partition("Not checked:")[2] for text in said)


def test_a_soak_that_was_planned_and_skipped_warns(cli, card, tmp_path):
    code, (run,) = checked(cli, card(tmp_path / "run", chunks=0).path)
    assert (code, run["outcome"]) == (0, "warn")
    assert "a soak under load, which was skipped" in run["not_checked"]


def to_accept(run):
    folder.write_info(run.path, replace(run.info, config=replace(run.info.config, verdict=True)))
    return run.path


def test_a_card_that_was_to_be_accepted_is_not_without_its_soak(cli, card, tmp_path, capsys):
    path = to_accept(card(tmp_path / "n/gpu0", chunks=0))
    assert not verdict.accepts_card(sources.resolve(path))
    assert re.match("INCOMPLETE .* Skipped: stress.soak", capsys.readouterr().out.splitlines()[-1])
    assert cli("check", path).exit_code == 2
    to_accept(card(tmp_path / "n/gpu1"))
    assert "\nINCOMPLETE  node" in cli("check", path.parent).stdout


def test_memory_that_another_process_holds_warns(cli, card, tmp_path):
    code, (run,) = checked(cli, card(tmp_path / "run", device=H100).path)
    troubles = [each["key"] for each in run["verdicts"] if each["outcome"] != "pass"]
    assert (code, troubles) == (0, ["stress.memory.occupied"])


@pytest.mark.parametrize(
    ("count", "at_once", "options", "expected"),
    [
        (7, 7, [], "WARN .* give --expect 7"),
        (7, 7, ["--expect", 7], "PASS"),
        (2, 1, [], "WARN .* not all soaked at once"),
    ],
)
def test_what_is_doubtful_in_a_whole_node_warns(cli, tmp_path, count, at_once, options, expected):
    together = replace(DRAM, details={CARDS_AT_ONCE: at_once})
    for n in range(count):
        to_accept(write_run(tmp_path / f"n/gpu{n}", [together], replace(H100, card_id=str(n))))
    assert re.match(expected, cli("check", tmp_path / "n", *options).stdout.splitlines()[-1])


def test_the_advice_speaks_only_of_a_card_that_made_no_error(node):
    memory, soak = advice(sources.resolve(node / "gpu0"))
    assert memory == "No word was wrong in 16 KiB of its 16 KiB of memory."
    assert re.fullmatch(r"No output was wrong in 180 s .*/s, drew 650 W and reached 75 °C\.", soak)
    assert not list(advice(sources.resolve(node / "gpu1")))


@pytest.fixture
def node(card, tmp_path):
    card(tmp_path / "n/gpu0", at_once=3)
    card(tmp_path / "n/gpu1", soak=PlantedSoak, at_once=3, fault="wrong_product")
    card(tmp_path / "n/gpu2", Script(slowed(120, 999, 0.7), during(120, 999, "thermal")), at_once=3)
    cards = [parent.CardEntry(f"gpu{n}", f"gpu{n}", "") for n in range(3)]
    request = parent.Request([], [], "accept", "", {})
    parent.write(tmp_path / "n" / parent.CARDS, parent.Cards(request, cards))
    return tmp_path / "n"


def test_a_node_names_the_card_that_was_wrong_once(cli, card, node):
    done = cli("check", node)
    assert (done.exit_code, done.stdout.splitlines()[-1].split()[0]) == (1, "FAIL")
    assert re.findall(r"^([A-Z]+)  gpu\d", done.stdout, re.M) == ["PASS", "FAIL", "FAIL"]
    assert re.search(r"1 of [\d,]+ words of the products was wrong", " ".join(done.stdout.split()))
    assert "at once" not in done.stdout
    card(node / "gpu3")  # As if it was soaked later, by a resume.
    assert "a soak of all the cards at once" in cli("check", node).stdout


def test_charts_show_every_card_of_a_node_and_the_one_that_failed_too(node):
    with chart.style():
        drawn = list(charts.charts([sources.resolve(node / f"gpu{n}") for n in range(3)]))
    slugs = [each.slug.removeprefix("stress-") for each in drawn]
    assert slugs == ["rate", "clock", "power", "temperature", "throttling"]
    assert "gpu1's first wrong word" in drawn[0].ax.get_legend_handles_labels()[1]
    assert drawn[1].reading == "They all end at 1500 MHz."
    assert re.match(r"They end between .* \(gpu2\) and", drawn[0].reading)
    assert re.fullmatch(
        r"Power cap on 3 of 3 cards, for up to 100% of the time; "
        r"thermal slowdown on gpu2, for 3\d(\.\d)?% of the time\.",
        drawn[-1].reading,
    )


@pytest.mark.slow
def test_the_report_of_a_node_has_its_soaks_together(cli, node, tmp_path):
    assert cli("report", node, "-o", tmp_path / "n.html").exit_code == 0
    assert "thermal slowdown on gpu2" in (tmp_path / "n.html").read_text()


def test_a_run_with_its_declarations_can_be_scrubbed_for_its_own_report(card, tmp_path):
    run = card(tmp_path / "run", seconds=5)
    stored = registry.stored(run.probes_run)
    folder.write_info(run.path, replace(run.info, declarations=stored))
    (shared,) = Scrubber.of([]).sources([sources.resolve(run.path)])
    assert shared.curves_of("stress.timeline.rate")
    assert shared.run.info.declarations["stress"].probes == stored["stress"].probes


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_100", "sm_120"])
def test_accept_needs_no_dsl_nor_cudnn_and_soaks_last(target):
    config = Plan(config_name="accept").resolve(arch.parse(target))
    assert config.verdict
    assert [case.id for case in config.cases if case.suite != "link"][
        -1
    ] == "stress.soak/seconds=180"
    assert "attention" not in {case.suite for case in config.cases}
    assert not any(k.in_dsl for c in config.cases for k in kernels_of(c, arch.parse(target)))
    assert not Plan("latency", config_name="accept").resolve(arch.parse(target)).verdict
