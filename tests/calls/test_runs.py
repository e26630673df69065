"""Benchmarks in a file, and `out=`: the runs that they write, and what is made of them."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from msgspec.structs import replace

import microbench
from microbench.core.errors import UsageError
from microbench.report import calls, page
from microbench.results import folder, sources
from microbench.runner import supervisor
from tests.fakes.calls import CARD
from tests.fakes.gpu import bench_on

SWEEP = """
import numpy as np
import microbench
from tests.fakes import calls

@microbench.benchmark(m=[16, 64], impl=["slow", "<b>fast", "wrong", "absent"])
def scale(m, impl):
    if impl == "absent":
        raise microbench.Skip("not installed")
    seconds = m * 100e-6 * (1 if impl == "slow" else {fast})

    def call(x, out):
        calls.current.launch(lambda: np.multiply(x, 3 if impl == "wrong" else 2, out=out), seconds)

    args = [calls.on_gpu(np.arange(m * 1024.0)) for _ in "xy"]
    return call, args, dict(reference=lambda x, out: 2 * x, flops=m**2 * 1e7, dtype="bf16")
"""


@pytest.fixture
def run_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "WORKER_MODULE", "tests.fakes.calls")
    monkeypatch.setattr(page, "write_beside_record", lambda source, **_: None)

    def run(text, name="run", *options):
        file = tmp_path / "mine.py"
        file.write_text(textwrap.dedent(text))
        try:
            return cli("run", "--file", file, "--out", tmp_path / name, *options)
        finally:
            file.unlink()

    return run


@pytest.mark.slow
def test_a_sweep_gives_a_table_a_roofline_and_a_gate_without_its_file(run_file, cli, tmp_path):
    ran = run_file(SWEEP.format(fast=0.5))
    rows = [line.split() for line in ran.stdout.splitlines()]
    assert ["16", "slow", "1600", "80%", "compute", "1.00×"] in rows
    assert ["16", "<b>fast", "800", "160%", "compute", "2.00×"] in rows
    assert ["64", "wrong", "failed"] in rows
    assert ["64", "absent", "skipped"] in rows
    assert (ran.exit_code, "wrong answer before timing" in ran.stdout) == (1, True)
    assert "| 16 | slow | 1600 | 80% |" in cli("show", tmp_path / "run", "--format=markdown").stdout

    source = sources.resolve(tmp_path / "run")
    (chart,) = calls.charts([source])
    slow, _, roof = (line.get_xydata().tolist() for line in chart.ax.lines)
    assert slow[0] == pytest.approx([16**2 * 1e7 / (16 * 2**14), 1.6])
    assert roof[1] == pytest.approx([200, 2])
    assert chart.reading.endswith("640% of the roof. The nearest is <b>fast at m=64.")

    run_file(SWEEP.format(fast=0.525), "slower")
    gate = cli("compare", tmp_path / "run", tmp_path / "slower", "--fail-on-regression", 3)
    assert (gate.exit_code, "m=64,impl=<b>fast" in gate.output) == (1, True)
    assert len(microbench.compare(tmp_path / "run", tmp_path / "slower").regressions(3)) == 2


@pytest.mark.slow
def test_the_report_has_the_table_and_the_roofline(run_file, cli, tmp_path):
    run_file(SWEEP.format(fast=0.5))
    cli("report", tmp_path / "run", "-o", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert '<td class="number">2.00×</td>' in html
    assert "roofline under bf16 GEMM" in html
    assert "<b>fast" not in html


@pytest.mark.slow
def test_a_benchmarks_mistakes_are_named(run_file):
    start = "import microbench\n@microbench.benchmark(m=[1, 2])\n"
    assert "one argument for each axis" in run_file(f"{start}def f(n): pass").output
    planned = run_file(f"{start}def f(m): 1 / 0", "none", "--dry-run", "--arch", "sm_90")
    assert (planned.exit_code, "benchmark.f" in planned.output) == (0, True)
    ran = run_file(f"{start}def f(m): return dict(fn=print, flop=1) if m > 1 else None")
    assert "must return what measure takes" in ran.output
    assert "Did you mean 'flops'" in ran.output


def test_an_axis_may_hold_shapes_dtypes_and_functions(gpu):
    seen = []

    @microbench.benchmark(shape=[(2, 3), (4, 5)], dtype=[np.float16], impl={"mine": gpu.launch})
    def sweep(shape, dtype, impl):
        seen.append((shape, dtype))
        return impl

    assert [axis.default for axis in sweep.axes] == [("2x3", "4x5"), ("float16",), ("mine",)]
    bench = bench_on(gpu)
    sweep().measure({"shape": "4x5", "dtype": "float16", "impl": "mine"}, bench)
    assert (seen, bench.result.metric("time").value) == ([((4, 5), np.float16)], 10)
    with pytest.raises(UsageError, match="values of impl need names"):
        microbench.benchmark(impl=[lambda: 1, lambda: 2])


def timed(gpu, seconds):
    return lambda *args: gpu.launch(seconds=seconds)


def test_out_adds_results_to_a_run_that_the_gate_tests(gpu, random, tmp_path):
    x = random(4, 8)
    for run, slowdown in (("before", 1), ("same", 1.005), ("after", 1.05)):
        microbench.measure(timed(gpu, 40e-6), (x, 3), name="old", out=tmp_path / run)
        microbench.measure(timed(gpu, 10e-6 * slowdown), (x, 3), name="new", out=tmp_path / run)
    source = sources.resolve(tmp_path / "before")
    assert not source.run.unfinished
    (table,) = calls.tables(source).values()
    assert table.rows[1] == [
        "4×8 fp32; 3",
        "cold",
        "new",
        "10",
        "0%",
        "memory",
        "4.00×",
        "unchecked",
    ]
    assert microbench.compare(tmp_path / "before", tmp_path / "same").regressions(3) == []
    (failure,) = microbench.compare(tmp_path / "before", tmp_path / "after").regressions(3)
    assert "impl=new" in failure
    assert [chart.title for chart in calls.charts([source])] == ["measure: bandwidth"]


def test_a_comparison_says_that_a_time_was_taken_another_way(gpu, cli, tmp_path):
    microbench.measure(gpu.launch, name="mine", out=tmp_path / "before")
    microbench.measure(
        lambda: gpu.launch(seconds=1e-4, side=True), name="mine", out=tmp_path / "after"
    )
    gate = cli("compare", tmp_path / "before", tmp_path / "after", "--fail-on-regression", 3)
    assert (gate.exit_code, "after: queued" in gate.output) == (1, True)


def test_only_a_result_of_the_same_name_is_replaced(gpu, tmp_path):
    for seconds, name in ((1e-5, None), (2e-5, None), (3e-5, "mine"), (4e-5, "mine")):
        microbench.measure(timed(gpu, seconds), name=name, out=tmp_path)
    assert list(microbench.load(tmp_path).findings.value) == pytest.approx([10, 20, 40])


def test_writers_to_one_folder_lose_nothing(gpu, tmp_path):
    from microbench.calls import public

    microbench.measure(gpu.launch, out=tmp_path / "one")
    (case,) = folder.read(tmp_path / "one").cases
    cases = [replace(case, axes={"impl": str(index)}) for index in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: public._add_to_run(tmp_path / "all", gpu, each), cases))
    run = folder.read(tmp_path / "all")
    assert len(run.cases) == len(run.info.config.cases) == 12


def test_out_refuses_another_cards_run_and_a_folder_of_other_files(open_gpu, tmp_path):
    microbench.measure(open_gpu().launch, out=tmp_path / "run")
    before = (tmp_path / "run" / folder.CASES).read_bytes()
    other = open_gpu(device=replace(CARD, card_id="other"))
    with pytest.raises(UsageError, match="another card"):
        microbench.measure(other.launch, out=tmp_path / "run")
    with pytest.raises(UsageError, match="already exists"):
        microbench.measure(other.launch, out=tmp_path)
    assert (tmp_path / "run" / folder.CASES).read_bytes() == before
