"""`run` ends with one word, and an exit code to match, for a config that asks for a verdict."""

import pytest

from microbench import api
from microbench.core.registry import all_probes
from microbench.report import page
from microbench.suites.bandwidth.dram import Dram
from tests.fakes import machine

pytestmark = pytest.mark.slow  # Most start worker processes.


class Read(Dram):
    """A healthy H100's rate, unless the card has a `share` of it."""

    def kernels(self, axes, arch):
        return []

    def measure(self, axes, bench):
        bench.check_equal("the sum", bench.gpu.card.get("fault") == "wrong", False)
        bench.record("bandwidth", [3150 * bench.gpu.card.get("share", 1)], "GB/s")


@pytest.fixture
def accept(cli, fake_worker, tmp_path, monkeypatch):
    monkeypatch.setitem(all_probes(), Read.name, Read())
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    monkeypatch.setattr(api, "_write_reports", lambda paths: None)
    monkeypatch.setattr(page, "write_beside_record", lambda source, **_: None)
    config = tmp_path / "mine.toml"

    def run(second, *options, verdict="true"):
        config.write_text(f'verdict = {verdict}\n[[sweep]]\nprobe = "bandwidth.dram"\nop = "read"')
        machine.install(tmp_path / "cards", here=["a", {"name": "b"} | second])
        return ending(cli("run", "--config", config, "--out", tmp_path / "out", *options))

    return run


def ending(done):
    assert len(done.stdout.splitlines()) <= 60
    return done.exit_code, done.stdout.splitlines()[-1].split()[0]


@pytest.mark.parametrize(
    ("second", "options", "expected"),
    [
        ({}, ["--device", "all"], (0, "PASS")),
        pytest.param({"share": 0.92}, ["--device", "all"], (0, "WARN"), marks=pytest.mark.slow),
        ({"share": 0.5}, ["--device", "all"], (1, "FAIL")),
        pytest.param({"fault": "wrong"}, ["--device", "all"], (1, "FAIL"), marks=pytest.mark.slow),
        ({"fault": "closed"}, ["--device", "all"], (1, "INCOMPLETE")),
        pytest.param({"share": 0.5}, [], (0, "PASS"), marks=pytest.mark.slow),
        ({"share": 0.5}, ["--device", 1], (1, "FAIL")),
    ],
)
def test_the_last_line_is_the_verdict(accept, cli, tmp_path, second, options, expected):
    assert accept(second, *options) == expected
    if expected[1] == "FAIL":
        assert ending(cli("run", "--resume", tmp_path / "out")) == expected


def test_another_config_gives_no_verdict(accept):
    assert accept({"share": 0.5}, "--device", "all", verdict="false") == (0, "Report:")


def test_one_card_passes_though_it_has_no_links(accept, cli, tmp_path):
    machine.install(tmp_path / "cards", here=["a"])
    sweeps = '[[sweep]]\nprobe = "bandwidth.dram"\nop = "read"\n[[sweep]]\nprobe = "link.peer"'
    (tmp_path / "c.toml").write_text(f"verdict = true\n{sweeps}")
    done = cli("run", "--config", tmp_path / "c.toml", "--device", "all", "--out", tmp_path / "o")
    assert ending(done) == (0, "PASS")


def test_expect_asks_for_one_and_counts_the_cards(accept, cli):
    assert accept({}, "--device", "all", "--expect", 3, verdict="false") == (1, "FAIL")
    refused = cli("run", "--expect", 8)
    assert (refused.exit_code, "--device all" in refused.stderr) == (2, True)
