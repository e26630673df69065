import re

import msgspec
import pytest

from microbench.core.errors import UsageError
from microbench.results import importers

SIZES = (8, 2**20, 2**30)
TIMES = (20.5, 50.0, 4000.0)  # In µs.
BUS_FACTORS = {"all_reduce": 1.5, "all_gather": 0.75, "alltoall": 0.75, "reduce_scatter": 0.75}
PEAK = 268.44


def nccl(program="all_reduce", layout="new", wrong=0, gpu="NVIDIA H200"):
    """Four ranks on two nodes, in the old layout, the next, or the one that names its program."""
    is_old = layout == "old"
    lines = [f"# Collective test starting: {program}_perf"] if layout == "new" else []
    lines += ["# nThread 1 nGpus 2 minBytes 8 maxBytes 1073741824 step: 2(factor) validation: 1"]
    process = "Pid 77" if is_old else "Group  0 Pid 77"
    lines += [f"#  Rank  {r} {process} on vault{r // 2} device  0 [0x1b] {gpu}" for r in range(4)]
    op = "sum" if "reduce" in program else "" if is_old else "none"
    half = f"time   algbw   busbw  {'error' if is_old else '#wrong'}"
    lines += [
        f"#  size  count  type  {'redop' if op else ''}  {'' if is_old else 'root'}  {half}  {half}"
    ]
    for size, time in zip(SIZES, TIMES, strict=True):
        rate = size / time / 1e3
        cells = f"  {time:7}  {rate:6.2f}  {rate * BUS_FACTORS[program]:6.2f}"
        check = "2e-07" if is_old else wrong
        in_place = "N/A" if program == "alltoall" and not is_old else check
        start = f"{size:12}  {size // 4:12}  float  {op}  {'' if is_old else -1}"
        lines += [f"{start}{cells}  {check}{cells}  {in_place}"]
    return "\n".join([*lines, f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}\n"])


def matrix(test, *tables):
    printed = "".join(
        f"memcpy CE GPU(row) <-> GPU(column) {title} bandwidth (GB/s)\n      0      1\n"
        f" 0    N/A {one:.2f}\n 1 {two:.2f}   0.00\n\n"
        for title, one, two in tables
    )
    return f"Running {test}.\n{printed}SUM {test} 1.00\nCOEFFICIENT_OF_VARIATION {test} 0.01\n\n"


NVBANDWIDTH = (
    "nvbandwidth Version: v0.8\n\nvault0\n"
    "Device 0: NVIDIA H200 (00000000:19:00)\nDevice 1: NVIDIA H200 (00000000:3b:00)\n\n"
    "Running host_to_device_memcpy_ce.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n"
    "       0       1\n 0     55.25   54.50\n\nSUM host_to_device_memcpy_ce 109.75\n\nWaived:\n"
    + matrix("device_to_device_memcpy_write_ce", ("", 395.5, 201.25))
    + matrix(
        "device_to_device_bidirectional_memcpy_write_ce",
        *(("Write1", 390, 391), ("Write2", 392, 389), ("Total", 782, 780)),
    )
)


@pytest.fixture
def read(tmp_path):
    def read(text, name="job.out"):
        (tmp_path / name).write_text(text)
        return importers.read([tmp_path / name], "H200")

    return read


def values(imported):
    return {finding.key: finding.value for finding in imported.findings}


@pytest.mark.parametrize("layout", ["old", "unnamed", "new"])
def test_every_layout_gives_the_same_all_reduce_and_no_host(read, layout):
    imported = read(nccl(layout=layout))
    assert values(imported) == {
        "link.all_reduce.peak": 402.65,
        "link.all_reduce.algorithm_peak": PEAK,
        "link.all_reduce.latency": 20.5,
    }
    assert {"ranks": 4, "nodes": 2}.items() <= imported.findings[0].conditions.items()
    assert [(p.x, p.y) for p in imported.curves[-1].points] == list(zip(SIZES, TIMES, strict=True))
    assert (imported.notes, b"vault" in msgspec.json.encode(imported)) == ([], False)


def test_the_tests_of_one_job_are_told_apart_by_their_columns(read):
    found = values(read("".join(nccl(program, "unnamed") for program in BUS_FACTORS)))
    names = ("all_reduce", "all_gather", "all_to_all", "reduce_scatter")
    assert [found[f"link.{name}.algorithm_peak"] for name in names] == [PEAK] * 4


def test_where_the_columns_cannot_tell_the_command_or_the_files_name_must(read):
    old = nccl("all_gather", "old").replace("2e-07", "N/A")
    assert "link.all_to_all.peak" in values(read(f"+ mpirun build/alltoall_perf -b 8\n{old}"))
    assert "link.all_gather.peak" in values(read(old, "AllGather-2n.log"))
    with pytest.raises(UsageError, match="could be all_gather or alltoall"):
        read(old)


@pytest.mark.parametrize("prefix", ["", "[1,0]<stdout>:", " 0: ", "2026-01-02T03:04:05.6Z "])
@pytest.mark.parametrize("text", [nccl(), NVBANDWIDTH], ids=["nccl-tests", "nvbandwidth"])
def test_a_jobs_other_output_changes_nothing(read, text, prefix):
    noisy = text.replace("  -1", "  -1vault0:77:80 [0] NCCL INFO Connected all rings\n", 1)
    noisy = f"Loading cuda/13.0\n\x1b[1m12 34 56\x1b[0m\n{noisy}\n8 2 float done\nJob ended\n"
    imported = read(re.sub("(?m)^", prefix, noisy).replace("\n", "\r\n"))
    assert imported == read(text)


@pytest.mark.parametrize(
    "text",
    [
        nccl(wrong=3),
        nccl(wrong=3).partition("# Out of")[0],
        nccl(layout="old", wrong=1),
        NVBANDWIDTH + " Invalid value when checking the pattern at 0x70\n",
    ],
    ids=["new", "cut short", "old", "nvbandwidth"],
)
def test_a_log_that_reports_wrong_values_is_refused(read, text):
    with pytest.raises(UsageError, match=r"job\.out, line \d+: .* wrong values"):
        read(text)


def test_a_log_of_another_device_is_refused(read):
    with pytest.raises(UsageError, match="measured on NVIDIA B200, but --device is H200"):
        read(nccl(gpu="NVIDIA B200"))


def test_a_log_that_was_cut_short_says_so(read):
    imported = read(nccl().partition(" 4000.0")[0])
    assert "did not reach its end" in imported.notes[-1]
    assert imported.findings[0].warnings == ["sizes end at 1 MiB"]


def test_nvbandwidth_gives_host_and_peer_figures_each_way(read):
    imported = read(NVBANDWIDTH)
    assert values(imported) == {
        "bandwidth.host_to_device": 55.25,
        "link.peer.peak": 395.5,
        "link.peer.slowest": 201.25,
        "link.peer.duplex": 392,
    }
    assert {"ranks": 2, "nodes": 1}.items() <= imported.findings[1].conditions.items()


def test_a_device_that_lacks_a_link_figure_is_told_to_run_all_its_cards(cli, tmp_path):
    (tmp_path / "job.out").write_text(nccl())
    cli("import", tmp_path / "job.out", "--device", "H200", "-o", tmp_path / "lab")
    compared = cli("compare", tmp_path / "lab", "B200", "--all")
    commands = [line for line in compared.stdout.splitlines() if "--suite link" in line]
    assert commands
    assert all("--device all" in line for line in commands)


def test_one_node_does_not_lead_two(cli, tmp_path):
    for name, text in (("one", nccl().replace("vault1", "vault0")), ("two", nccl())):
        (tmp_path / "job.out").write_text(text)
        cli("import", tmp_path / "job.out", "--device", "H200", "-o", tmp_path / name)
    compared = cli("compare", tmp_path / "one", tmp_path / "two").stdout
    assert "No ratio is given for All-reduce, bus bandwidth" in compared
    assert "two's has nodes 2" in " ".join(compared.split())
