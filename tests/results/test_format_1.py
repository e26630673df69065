"""A real H100 run from before the cute backend and fleets, with what that version read in it."""

import json
import tarfile

import pytest

import microbench
from microbench.results import folder
from tests import recordings


@pytest.fixture
def run(tmp_path):
    with tarfile.open(recordings.HERE / "h100-format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "run"


def test_it_gives_every_measurement_and_finding_that_it_gave(run):
    then, now = json.loads((run.parent / "as-read-then.json").read_text()), microbench.load(run)
    assert (len(folder.read(run).cases), folder.read(run).unfinished) == (253, [])
    assert len(now.measurements) == then["measurements"]
    assert set(now.measurements.columns) >= set(then["columns"])
    found = {key: now._source.finding(key).value for key in then["findings"]}
    assert found == pytest.approx(then["findings"])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("show run", "822.5"),
        ("export run", "gemm.cublaslt"),
        ("compare run vs H100 vs B200 --all", "822.5"),
        ("check run", "PASS  run"),
        ("report run --fleet -o -", "822.5"),
        ("bundle run -o b.zip", "253 cases"),
    ],
)
def test_commands_open_it(cli, run, monkeypatch, command, said):
    monkeypatch.chdir(run.parent)
    done = cli(*command.split())
    assert (done.exit_code, said in done.output, "Left out" in done.output) == (0, True, False)


@pytest.mark.slow
def test_its_pages_are_drawn_with_no_gpu(cli, run):
    assert cli("run", "--resume", run).exit_code == 0
    assert cli("publish", run, "-o", run.parent / "site").exit_code == 0
    for page in (run / "report.html", run.parent / "site/devices/run/index.html"):
        assert "822.5" in page.read_text()
