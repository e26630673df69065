"""The CuTe DSL is optional: what it has built runs without it, and its absence costs only that."""

import os
import re
import shutil
import tomllib
from concurrent.futures import CancelledError
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from microbench.compiler import builder, dsl
from microbench.compiler.kernel import Kernel
from microbench.compiler.sources import digest
from microbench.core import arch
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import Case
from microbench.core.registry import all_probes
from microbench.core.shipped import shipped
from microbench.results import folder
from microbench.runner import execute
from microbench.suites.gemm.tilings import wgmma
from tests.fakes.devices import H100
from tests.fakes.probes import Work
from tests.runner.test_resume import is_running, wait_until

HOPPER = arch.parse("sm_90")
KERNEL = wgmma.Wgmma(dtype="bf16", m=64, n=64).kernel


def build(kernel, cache=None):
    with builder.Builder(HOPPER, cache) as building:
        return building.build([kernel])


@pytest.fixture
def uninstall(monkeypatch):
    return lambda: monkeypatch.setattr(dsl, "PACKAGE", "no-such-package")


def test_the_pin_is_that_of_the_extra():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["cute"] == [f"{dsl.PACKAGE}=={dsl.VERSION}"]


def test_a_kernel_in_the_cache_needs_no_dsl(uninstall):
    first = build(KERNEL)
    uninstall()
    assert build(KERNEL) == first
    assert "4 × HGMMA.64x64x16" in first.audits[0].summary


def test_another_version_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr(metadata, "version", lambda package: "4.2.0")
    with pytest.raises(Skip, match=r"and 4\.2\.0 is installed.*'\.\[cute\]'"):
        build(KERNEL, tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("raise OSError('libx.so is gone')", "libx.so is gone"), ("import os; os._exit(9)", "code 9")],
)
def test_a_broken_dsl_is_a_skip_with_its_cause(monkeypatch, tmp_path, source, cause):
    (tmp_path / "cutlass.py").write_text(source)
    # The DSL puts itself first on the path, before PYTHONPATH.
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.path.insert(0, {str(tmp_path)!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(Skip, match=rf"does not load \(.*{cause}\).*pip install"):
        build(KERNEL, tmp_path)


def test_a_layout_that_the_host_sizes_otherwise_does_not_compile(tmp_path):
    short = Kernel(KERNEL.file, KERNEL.name, {**KERNEL.defines, "shared_bytes": 1024})
    with pytest.raises(Failure, match="the host allows 1024, not"):
        build(short, tmp_path)


def test_a_kernel_is_stale_when_a_file_that_it_imports_changes_and_only_then(tmp_path):
    sources = shutil.copytree(shipped("kernels") / "gemm/cute", tmp_path / "cute")
    kernel = Kernel(str(sources / "wgmma.py"), KERNEL.name)
    digests = [digest(kernel)]
    for name in ("unrelated", "ptx", "scheduler"):
        with (sources / f"{name}.py").open("a") as file:
            file.write("# changed\n")
        digests.append(digest(kernel))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


@pytest.mark.parametrize("prebuilt", [False, True])
def test_with_no_dsl_only_its_cases_are_skipped(
    cli, fake_worker, uninstall, monkeypatch, tmp_path, prebuilt
):
    monkeypatch.setenv("MICROBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Work, "kernels", lambda self, axes, arch: [KERNEL] * (axes["index"] == 2))
    uninstall()
    chosen = ["--suite", "fake", "--set", "index=1,2"]
    if prebuilt:
        built = cli("build", "--arch", "90", *chosen, "-o", tmp_path / "k")
        assert built.exit_code == 0
        assert "skipped  fake.work: needs the CuTe DSL" in built.stdout
        chosen += ["--kernels", tmp_path / "k"]
    assert cli("run", *chosen, "--out", tmp_path / "r").exit_code == 0
    plain, needing = folder.read(tmp_path / "r").cases
    assert (plain.status, needing.status) == ("ok", "skipped")
    assert needing.reason.endswith(dsl.REMEDY)


def test_a_driver_older_than_the_dsl_supports_skips_only_its_cases(monkeypatch):
    monkeypatch.setitem(all_probes(), Work.name, Work())
    monkeypatch.setattr(Work, "kernels", lambda self, axes, arch: [KERNEL] * (axes["index"] == 2))

    def reason(cuda, index):
        case = Case(probe=Work.name, axes={"fault": "none", "index": index})
        supervisor = SimpleNamespace(device=H100, software={"cuda": cuda}, peers=[])
        return execute._skip_reason(case, supervisor)

    assert "needs driver 575 or later" in reason("12.8", 2)
    assert [reason("12.0", 1), reason("12.9", 2), reason("13.0", 2)] == [None] * 3


def test_one_process_serves_many_builds_and_outlives_those_that_crash(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    (tmp_path / "bad.py").write_text(
        "import os, cutlass\n"
        "def define(crash):\n"
        "    print(0, flush=True)\n"
        "    fresh, cutlass.touched = not hasattr(cutlass, 'touched'), True\n"
        "    if crash: os.kill(os.getpid(), 9)\n"
        "    raise ValueError(f'server {os.getppid()}, fresh {fresh}')"
    )
    reasons = []
    with builder.Builder(HOPPER, tmp_path) as building:
        for crash in (0, 1, ""):
            with pytest.raises(Failure) as failure:
                building.build([Kernel(str(tmp_path / "bad.py"), "bad", {"crash": crash})])
            reasons.append(str(failure.value))
        alone = build(KERNEL).cubins[KERNEL.unit]
        after = building.build([KERNEL]).cubins[KERNEL.unit]
    assert Path(after).read_bytes() == Path(alone).read_bytes()
    assert reasons[1] == "bad.py does not compile: exit code -9"
    assert reasons[0] == reasons[2]
    assert not is_running(re.search(r"server (\d+), fresh True$", reasons[0])[1])


def test_closing_the_builder_ends_a_compile_that_is_under_way(tmp_path):
    started = tmp_path / "pid"
    (tmp_path / "stall.py").write_text(
        f"import os, time\nos.symlink(str(os.getpid()), {str(started)!r})\ntime.sleep(25)"
    )
    stalling = Kernel(str(tmp_path / "stall.py"), "stall")
    with builder.Builder(HOPPER, tmp_path) as building:
        building.start([stalling])
        wait_until(started.is_symlink)
    wait_until(lambda: not is_running(started.readlink()))
    with pytest.raises(CancelledError):
        building.build([stalling])
