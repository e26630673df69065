import json
import shutil

import pytest

from microbench.results import folder, run_sets
from microbench.runner import parent as parents
from microbench.runner.cluster.campaign import Jobs
from microbench.runner.cluster.options import Slurm
from tests.fakes.devices import B200
from tests.fakes.runs import dram, write_run

NAMES = ["node2/gpu0", "node2/gpu1", "node10/gpu0"]
ABSENT = "Left out n1-gpu3: It is lost.\nLeft out n2: Down.\n"


@pytest.fixture
def parent(tmp_path):
    for name in NAMES:
        write_run(tmp_path / "fleet" / name, [dram(7000)], B200)
    for name in ("logs", "kernels/sm_100a"):
        (tmp_path / "fleet" / name).mkdir(parents=True)
        (tmp_path / "fleet" / name / "a.json").write_text("{}")
    return tmp_path / "fleet"


def test_a_folder_stands_for_its_runs_in_natural_order(cli, parent):
    cards = json.loads(cli("check", parent, "--format", "json").stdout)
    assert [card["name"] for card in cards] == NAMES


def test_runs_of_one_name_are_told_apart_by_their_paths_and_none_counts_twice(parent):
    named = run_sets.expand([str(parent / "node2"), *(str(parent / name) for name in NAMES)])
    assert [each.name for each in run_sets.each_once(named)] == NAMES


def test_a_link_back_up_does_not_loop_or_repeat_a_run(parent):
    (parent / "node2/up").symlink_to(parent)
    assert [each.name for each in run_sets.each_once(run_sets.expand([str(parent)]))] == NAMES


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: (run / folder.INFO).write_text("{"),
        lambda run: (run / folder.INFO).unlink(),
        lambda run: (run / folder.CASES).write_text("[]\n"),
        lambda run: (run / folder.CASES).write_text(
            (run / folder.CASES).read_text().replace("bandwidth.dram", "bandwidth.scaling", 1)
            .replace('"op":"read"', '"level":"dram"')
        ),
    ],
)  # fmt: skip
def test_a_damaged_run_is_named_and_does_not_lose_the_page(cli, parent, tmp_path, damage):
    damage(parent / NAMES[1])
    done = cli("report", parent, "-o", tmp_path / "page.html")
    assert done.exit_code == 0
    assert f"Left out {NAMES[1]}: " in done.stderr
    assert NAMES[2] in (tmp_path / "page.html").read_text()


def test_a_site_has_a_page_for_each_run_of_a_folder(cli, parent, tmp_path):
    assert cli("publish", parent, "--node-names", "-o", tmp_path / "site").exit_code == 0
    pages = {path.name for path in (tmp_path / "site/devices").iterdir()}
    assert pages == {name.replace("/", "-") for name in NAMES}


def test_show_gives_a_row_for_each_run_and_the_worst_first(cli, parent):
    write_run(parent / "node10/gpu1", [dram(3000)], B200)
    done = cli("show", parent)
    lines = done.stdout.splitlines()
    assert (done.exit_code, lines[0]) == (0, "4 runs: 3 pass, 1 fail.")
    assert lines[1].startswith("FAIL  node node10")
    rows = [line.split() for line in lines if line.endswith("GB/s")]
    assert [(row[0], row[1], row[-2]) for row in rows] == [
        ("fail", "node10/gpu1", "3000"),
        *(("pass", name, "7000") for name in NAMES),
    ]


def test_show_fits_many_runs_on_a_screen_and_counts_the_rest(cli, tmp_path):
    for number in range(70):
        write_run(tmp_path / f"runs/run{number}", [dram(7000)], B200)
    lines = cli("show", tmp_path / "runs").stdout.splitlines()
    assert len(lines) <= 60
    assert f"and {70 - sum(line.endswith('GB/s') for line in lines)} more runs" in lines


def test_a_command_for_one_source_says_which_to_name(cli, parent):
    done = cli("show", parent, "--format", "json")
    assert done.exit_code == 2
    assert f"a folder of runs. Name one, such as {parent / NAMES[0]}" in done.stderr
    assert cli("check", parent / "logs").exit_code == 2


@pytest.fixture
def cluster(tmp_path):
    path = tmp_path / "runs/cluster"
    request, node = parents.Request([], [], "quick", "", {}), path / "nodes/n1"
    for number in range(3):
        write_run(node / f"n1-gpu{number}", [dram(7000)], B200)
    for name in ("kernels", "slurm"):
        (path / name).mkdir()
    cards = [parents.CardEntry(f"n1-gpu{number}", "", "", "It is lost.") for number in range(4)]
    parents.write(node / parents.CARDS, parents.Cards(request, cards))
    parents.write(path / parents.JOBS, Jobs(request, Slurm(), "", {"n1": "", "n2": "Down."}))
    return path


@pytest.mark.parametrize("typed", ["runs", "runs/cluster", "runs/cluster/*"])
def test_a_card_or_node_that_left_no_run_is_named(cli, cluster, tmp_path, typed):
    sources = sorted(tmp_path.glob(typed))
    done = cli("check", *sources)
    assert (done.exit_code, "PASS  n1-gpu0 " in done.stdout) == (2, True)
    assert done.stderr == ABSENT
    assert "<b>n2</b>: Down." in cli("report", *sources, "-o", "-").stdout


def test_a_glob_of_one_machines_folder_gives_its_runs(cli, cluster):
    done = cli("check", *cluster.glob("nodes/n1/*"))
    assert (done.stdout.count("PASS"), done.stderr) == (3, "Left out n1-gpu3: It is lost.\n")


@pytest.mark.parametrize(("command", "output"), [("bundle", "b.zip"), ("publish", "site")])
def test_what_is_sent_or_published_says_which_cards_it_lacks(cli, cluster, command, output):
    done = cli(command, cluster, "-o", cluster.with_name(output))
    assert (done.exit_code, done.stderr.startswith(ABSENT)) == (0, True)


def test_a_cluster_that_left_no_run_says_why(cli, cluster):
    shutil.rmtree(cluster / "nodes/n1")
    for sources in ([cluster], cluster.iterdir()):
        done = cli("check", *sources)
        assert (done.exit_code, "n2: Down." in done.stderr) == (2, True)


def test_a_file_of_a_run_points_to_its_folder(cli, parent):
    run = parent / NAMES[0]
    assert f"Name its folder, {run}." in cli("check", run / folder.INFO).stderr


def test_typed_runs_beside_published_figures_are_shown_in_full(cli, tmp_path):
    runs = [write_run(tmp_path / f"r{number}", [dram(7000)], B200).path for number in range(6)]
    done = cli("report", *runs, "RTX 5090", "-o", "-")
    assert (done.stderr, "RTX 5090" in done.stdout) == ("", True)


def test_an_output_may_start_with_a_tilde(cli, parent, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(parent)
    for command, name in (("bundle", "b.zip"), ("export", "e.csv")):
        assert cli(command, NAMES[0], f"--output=~/{name}").exit_code == 0
        assert (tmp_path / name).is_file()
