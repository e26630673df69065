"""`run --file` and plug-ins, from the user's file to every command that reads the run."""

import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import microbench
from microbench.core import registry
from microbench.report import page
from microbench.results import folder
from microbench.runner import probe_files
from tests.fakes import machine

pytestmark = pytest.mark.slow  # Most start worker processes.

MINE = '''\
import os

from microbench import Axis, Kernel, Probe
from sizes import GIGABYTE

ADD = Kernel("cuda/add.cu", "add", whole={"STG": 1})


class Base(Probe):
    def kernels(self, axes, arch):
        return [ADD]


class Walk(Base):
    """Pretends to walk."""

    name = "NAME"
    axes = (
        Axis("Tile", (1, 2)),
        Axis("ratio", (0.25,)),
        Axis("fused", (True,)),
        Axis("value", ("Row,Major",)),
    )

    def measure(self, axes, bench):
        if axes["value"] == "raise":
            open(os.path.join(os.path.dirname(__file__), "absent.txt"))
        bench.check_equal("the kernel is built", bool(bench.load(ADD)), True)
        seconds = 1e-3 * float(os.environ.get("SLOWER", 1))
        timing = bench.time(lambda _: bench.gpu.spend(seconds))
        bench.record_rate("bandwidth", timing, axes["Tile"] * GIGABYTE, "GB/s", None)
'''
SUITE = """
from microbench import Metric, Suite, readings


def findings(run):
    yield min(readings(run, "mine.walk", "bandwidth"), key=lambda r: r.value).finding("mine.least")


SUITE = Suite("mine", [Walk], [Metric("mine.least", "Least", "GB/s", "higher")], findings)
"""


def write(home, name="mine.walk", more=""):
    (home / "cuda").mkdir(parents=True)
    (home / "sizes.py").write_text("GIGABYTE = 1e9\n")
    (home / "cuda/step.cuh").write_text("#define STEP 1\n")
    (home / "cuda/add.cu").write_text(
        '#include "step.cuh"\nextern "C" __global__ void add(int* out) { *out = STEP; }\n'
    )
    (home / "mine.py").write_text(MINE.replace("NAME", name) + more)
    return home / "mine.py"


@pytest.fixture
def mine(tmp_path):
    return write(tmp_path / "private place")


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(page, "sections", lambda *arguments, **options: [])


@pytest.fixture
def planned(cli):
    def ids(*words):
        done = cli("run", "--dry-run", "--arch", "sm_90", *words)
        assert done.exit_code == 0, done.stderr
        return [line[6:] for line in done.stdout.splitlines()[:-1]]

    return ids


def probes_of(ids):
    return {each.partition("/")[0] for each in ids}


def test_a_file_alone_plans_only_its_probes_and_leaves_nothing_behind(planned, mine):
    before = list(sys.path), list(registry.all_probes())
    assert planned("--file", mine, "--set", "tile=4KiB", "--set", 'VALUE="a,b=1", C') == [
        'mine.walk/Tile=4096,ratio=0.25,fused=True,value="a,b=1"',
        "mine.walk/Tile=4096,ratio=0.25,fused=True,value=C",
    ]
    assert (sys.path, list(registry.all_probes())) == before
    assert "sizes" not in sys.modules


def test_suites_and_configs_add_to_a_file_and_a_probe_picks_from_it(planned, mine, tmp_path):
    other = write(tmp_path / "other", "bandwidth.other")
    both, own = ("--file", mine, "--file", other), {"mine.walk", "bandwidth.other"}
    assert probes_of(planned(*both)) == own
    assert probes_of(planned(*both, "--probe", "other")) == {"bandwidth.other"}
    assert probes_of(planned(*both, "--suite", "bandwidth")) > own | {"bandwidth.dram"}
    assert probes_of(planned(*both, "--config", "quick")) == own | probes_of(planned())
    (tmp_path / "c.toml").write_text('[[sweep]]\nprobe = "mine.walk"\nTile = 7\nvalue = "A, b"')
    assert planned("--file", mine, "--config", tmp_path / "c.toml") == [
        'mine.walk/Tile=7,ratio=0.25,fused=True,value="A, b"'
    ]


def test_each_file_gets_the_helper_beside_it(mine, tmp_path):
    other = write(tmp_path / "other", "other", "assert GIGABYTE == 5\n")
    other.with_name("sizes.py").write_text("GIGABYTE = 5\n")
    with probe_files.loaded([mine, other]) as files:
        assert [file.probes for file in files] == [("mine.walk",), ("other",)]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("import os", "import os(", "mine.py, line 1: SyntaxError"),
        ("import os", "import absent", "mine.py, line 1: ModuleNotFoundError"),
        ("import os", "raise SystemExit", "mine.py, line 1: SystemExit. The file exits"),
        ("import os", "import microbench as m; m.run(file=__file__)", "line 1: The file runs it"),
        ("(0.25,)", "(None,)", "mine.py, line 20: ratio may hold numbers"),
        ("return [ADD]", "return [SUB]", "mine.py, line 11: NameError"),
        ("return [ADD]", "return ADD", "must return a list of Kernels"),
        ('name = "mine.walk"', "", "mine.py, line 14: Walk needs a name"),
        ("mine.walk", "../walk", "line 14: Walk needs a name"),
        ("mine.walk", "bandwidth.dram", "line 14: Walk is named bandwidth.dram, and there is"),
        ("def measure", "def mesure", "line 14: Walk needs the method measure"),
        ('"ratio"', '"tile"', "two axes of one name"),
        ("Base(Probe)", "Base", "mine.py holds no probe"),
        ("import os", "import microbench as m; S = m.Suite('gemm')", "already a suite named gemm"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(cli, mine, old, new, said):
    mine.write_text(mine.read_text().replace(old, new))
    done = cli("run", "--file", mine, "--dry-run", "--arch", "sm_90")
    assert (done.exit_code, said in done.stderr) == (2, True), done.stderr


def test_list_and_build_take_a_file_and_an_edited_header_is_built_again(cli, mine, tmp_path):
    listed = cli("list", "--file", mine).stdout
    assert "Tile=N ratio=X.X fused=true|false value=TEXT" in listed
    assert "gemm" not in listed
    for step in "12":
        (mine.parent / "cuda/step.cuh").write_text(f"#define STEP {step}\n")
        assert cli("build", "--file", mine, "--arch", "90", "-o", tmp_path / "k").exit_code == 0
    assert len({cubin.read_bytes() for cubin in tmp_path.glob("k/*/add-*.cubin")}) == 2
    assert "private place" not in (tmp_path / "k/sm_90a/kernels.json").read_text()


def test_a_header_in_the_working_folder_is_not_taken(cli, mine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (mine.parent / "cuda/step.cuh").rename(tmp_path / "step.cuh")
    done = cli("build", "--file", mine, "--arch", "90", "-o", "k")
    assert (done.exit_code, "add.cu(1)" in done.stdout) == (1, True)
    assert "private place" not in done.stdout


@pytest.mark.parametrize(
    ("name", "more", "key", "value"),
    [
        ("mine.walk", SUITE, "mine.least", 1000),
        ("bandwidth.walk", "", 'bandwidth.walk.bandwidth.fused."Row,Major"', 2000),
        pytest.param("walk", "", 'walk.bandwidth.fused."Row,Major"', 2000, marks=pytest.mark.slow),
    ],
    ids=["own analysis", "in a built-in suite", "no dot"],
)
def test_a_run_serves_every_command_once_its_file_is_gone(
    cli, fake_worker, tmp_path, monkeypatch, name, more, key, value
):
    mine, before, after = write(tmp_path / "private place", name, more), "before", "after"
    monkeypatch.chdir(tmp_path)
    found = microbench.run(file=mine, out=before, progress=False).findings
    assert dict(zip(found.key, found.value, strict=True)) == {key: pytest.approx(value, 1e-3)}
    assert list(Path(before).glob("figures/*.svg"))
    monkeypatch.setenv("SLOWER", "2")
    monkeypatch.setattr(page, "sections", lambda *arguments, **options: [])
    done = cli("run", "--file", mine, "--out", after)
    assert (done.exit_code, "first time" in done.stderr) == (0, False)
    shutil.rmtree(mine.parent)

    assert microbench.load(before).findings.equals(found)
    rows = list(csv.DictReader(io.StringIO(cli("export", before, "--format", "csv").stdout)))
    assert [(row["axis.value"], round(float(row["value"]))) for row in rows] == [
        *(("Row,Major", 1000), ("Row,Major", 2000))
    ]
    assert cli("compare", before, after, "--fail-on-regression", 5).exit_code == 1
    assert cli("compare", after, before, "--fail-on-regression", 5).exit_code == 0
    assert not [p for p in Path(before).rglob("*.*") if b"private place" in p.read_bytes()]


def test_an_error_costs_its_case_and_a_resume_needs_the_file(
    cli, fake_worker, undrawn, mine, tmp_path
):
    out = tmp_path / "run"
    done = cli("run", "--file", mine, "--out", out, "--set", "tile=1", "--set", "value=raise,ok")
    failed, ok = folder.read(out).cases
    assert (done.exit_code, ok.status) == (1, "ok")
    assert failed.reason.startswith("mine.py, line 27: FileNotFoundError")
    assert "private place" not in failed.reason

    (out / folder.CASES).write_text((out / folder.CASES).read_text().splitlines()[0])
    refused = cli("run", "--resume", out)
    assert (refused.exit_code, "--file mine.py" in refused.stderr) == (2, True)
    cli("run", "--resume", out, "--file", mine)
    assert not folder.read(out).unfinished


def test_a_resume_refuses_edited_code_but_not_moved_or_commented_code(
    cli, fake_worker, undrawn, mine, tmp_path
):
    out = tmp_path / "run"
    mine.write_text(f"{mine.read_text()}\ndef later():\n    from tools.late import X\n")
    (mine.parent / "tools").mkdir()
    (mine.parent / "tools/late.py").write_text("from . import deep\n")
    (mine.parent / "tools/deep.py").write_text("X = 1\n")
    cli("run", "--file", mine, "--out", out)
    (out / folder.CASES).write_text((out / folder.CASES).read_text().splitlines()[0])
    for name in ("mine.py", "sizes.py", "tools/deep.py", "cuda/step.cuh"):
        file = mine.parent / name
        before = file.read_text()
        file.write_text(before.replace("1", "12", 1))
        refused = cli("run", "--resume", out, "--file", mine)
        assert (refused.exit_code, "mine.py has changed" in refused.stderr) == (2, True), name
        file.write_text(before)
    assert len(folder.read(out).cases) == 1
    moved = mine.parent.rename(tmp_path / "moved") / "mine.py"
    moved.write_text(f"# A remark.\n{moved.read_text()}")
    assert cli("run", "--resume", out, "--file", moved).exit_code == 0


def test_a_new_worker_does_not_take_up_code_that_was_edited_during_the_run(
    cli, fake_worker, mine, tmp_path
):
    edit = 'print("EDITED = 1", file=open(__file__, "a"), flush=True); open('
    mine.write_text(mine.read_text().replace("open(", edit))
    done = cli("run", "--file", mine, "--out", tmp_path / "run", "--set", "value=raise,ok")
    assert (done.exit_code, "mine.py has changed" in done.stderr) == (2, True)
    assert len(folder.read(tmp_path / "run").cases) == 1


def test_several_cards_run_a_file(cli, fake_worker, undrawn, tmp_path, monkeypatch):
    mine, out = write(tmp_path / "private place", more=SUITE), tmp_path / "runs"
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    machine.install(tmp_path / "cards", here=["a", {"name": "b", "fault": "closed"}])
    done = cli("run", "--file", mine, "--device", "all", "--out", out)
    assert f"--resume {out} --file '{mine}'" in done.stdout
    assert "private place" not in (out / "cards.json").read_text()
    machine.install(tmp_path / "cards", here=["a", "b"])
    assert "Give --file mine.py again" in cli("run", "--resume", out).stderr
    (mine.parent / "sizes.py").write_text("GIGABYTE = 2**30\n")
    assert "mine.py has changed" in cli("run", "--resume", out, "--file", mine).stderr
    (mine.parent / "sizes.py").write_text("GIGABYTE = 1e9\n")
    runs = microbench.run_many(resume=out, file=mine, progress=False)
    assert [list(each.findings.key) for each in runs.results.values()] == [["mine.least"]] * 2


def test_check_finds_the_slow_card_by_a_files_probe(
    cli, fake_worker, undrawn, tmp_path, monkeypatch
):
    slower = 'float(os.environ.get("SLOWER", 1))'
    mine = write(tmp_path / "mine")
    mine.write_text(mine.read_text().replace(slower, '(2 if bench.gpu.card["name"] == "d" else 1)'))
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path / "cards"))
    machine.install(tmp_path / "cards", here="abcd")
    microbench.run_many(file=mine, set={"tile": 1}, out=tmp_path / "runs", progress=False)
    shutil.rmtree(mine.parent)
    checked = json.loads(cli("check", tmp_path / "runs", "--format", "json").stdout)
    assert [each["outcome"] for each in checked] == ["pass", "pass", "pass", "fail"]


def test_an_installed_package_adds_a_suite(cli, tmp_path, monkeypatch):
    site = write(tmp_path / "site", more=SUITE).parent
    (site / "mine-1.dist-info").mkdir()
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[microbench.suites]\nmine = mine:SUITE\nbroken = absent:SUITE\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{site}:{Path(__file__).parents[2]}")
    command = [sys.executable, "-m", "tests.fakes.cli", "run", "--suite", "mine", "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "plug-in broken is left out" in done.stderr) == (0, True), done.stderr
    assert list(microbench.load(tmp_path / "run").findings.key) == ["mine.least"]
