import re
import shlex
import tracemalloc

import pytest

from microbench.core import arch
from microbench.core.errors import UsageError
from microbench.core.registry import all_probes
from microbench.runner.plan import Plan

HOPPER = arch.parse("sm_90")
CLEAN = '[[sweep]]\nprobe = "gemm.cublaslt"\ndtype = ["bf16", "fp8"]\nm = [16, 1024]\n'


def gemms(target=HOPPER, **request):
    cases = Plan(**request).resolve(target).cases
    return [case for case in cases if case.probe == "gemm.cublaslt"]


def values(cases, *axes):
    return {tuple(case.axes[axis] for axis in axes) for case in cases}


@pytest.mark.parametrize(
    ("target", "lowest"), [("80", "int8"), ("89", "fp8"), ("90", "fp8"), ("100", "nvfp4")]
)
def test_quick_sustains_bf16_and_the_lowest_native_precision_last(target, lowest):
    cases = gemms(arch.parse(target), suites="gemm")
    assert [case.axes["dtype"] for case in cases[-2:]] == ["bf16", lowest]
    assert values(cases[-2:], "mode") == {("sustained",)}
    assert values(cases[:-2], "mode", "fill") == {("burst", "normal")}
    assert {(8192, "hot"), (16, "cold")} <= values(cases, "m", "cache")


def test_a_gemm_brings_its_dram_ceiling_once():
    ids = [case.id for case in Plan(probes="cublaslt").resolve(HOPPER).cases]
    assert ids.count("bandwidth.dram/op=read") == 1
    assert len(set(ids)) == len(ids)


def test_a_users_shape_replaces_every_shape_and_a_label_that_no_longer_holds():
    cases = gemms(config_name="llm", overrides={"m": "5, 6", "n": 4096, "K": ["128"]})
    assert values(cases, "m", "n", "k") == {(5, 4096, 128), (6, 4096, 128)}
    assert {case.label for case in cases} == {""}
    assert all(case.label for case in gemms(config_name="llm", overrides={"m": 5}))


def test_fast_accumulation_is_left_out_where_it_does_not_exist():
    assert values(gemms(suites="gemm", overrides={"dtype": "bf16"}), "accumulate") == {("full",)}


def test_the_stored_command_quotes_users_text_and_holds_no_path(tmp_path):
    (tmp_path / "it's; rm.toml").write_text(CLEAN)
    plan = Plan("gemm", config_name=tmp_path / "it's; rm.toml", overrides={"m": [1, 2]})
    assert shlex.split(plan.command)[2:] == [
        *("--suite", "gemm", "--config", "it's; rm.toml", "--set", "m=1,2")
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.upper(),
        CLEAN.replace("[[sweep]]", "[sweep]"),
        '[[sweep]]\nprobe = " cublaslt "\ndtype = "BF16, fp8,"\nm = ["16", 1024.0, 16]',
    ],
)
def test_a_config_means_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "saved.toml").write_bytes(saved.encode())
    assert len(gemms(config_name=tmp_path / "clean.toml")) == 4
    assert gemms(config_name=tmp_path / "saved.toml") == gemms(config_name=tmp_path / "clean.toml")


def test_sparse_instructions_run_after_everything_that_they_would_slow():
    cases = Plan().resolve(HOPPER).cases
    stages = [
        (case.axes.get("sparsity") == "sparse", case.axes.get("mode") == "sustained")
        for case in cases
    ]
    assert stages == sorted(stages)
    assert len(set(stages)) == 3


def test_a_backend_that_takes_none_of_a_request_does_not_stop_the_other():
    cases = gemms(config_name="llm", overrides={"accumulate": "fast"})
    assert values(cases, "dtype", "accumulate") == {("fp8", "fast")}


def test_a_second_backend_does_not_push_a_sweep_past_the_limit():
    sizes = {"m": range(1, 2601), "n": 1024, "k": 1024, "dtype": "bf16", "mode": "burst"}
    cases = Plan("gemm", overrides=sizes).resolve(HOPPER).cases
    assert sum(case.probe in ("gemm.cublaslt", "gemm.cute") for case in cases) == 2 * 5200


@pytest.mark.parametrize(
    ("words", "unused"),
    [
        ("--suite gemm --set backend=cute --set DType=fp64,bf16", "dtype=fp64"),
        ("--set backend=cute --set dtype=fp64", "backend=cute"),
        ("--suite gemm --set dtype=fp64,lowest,nvfp4_bf16", None),
    ],
)
def test_a_value_that_no_case_has_is_named(cli, words, unused):
    done = cli("run", "--dry-run", "--arch", "sm_90", *words.split())
    assert done.exit_code == 0
    assert re.findall("No case has (.*):", done.stderr) == ([unused] if unused else [])


def test_a_dry_run_takes_a_list_of_architectures(cli):
    said = cli("run", "--dry-run", "--arch", "sm_90, sm_120", "--suite", "latency").stdout
    assert ("would run on sm_90a" in said, "would run on sm_120a" in said) == (True, True)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_config_in_another_encoding_keeps_its_text(tmp_path, encoding):
    (tmp_path / "c.toml").write_text(CLEAN + 'label = "Größe für München"', encoding)
    assert {case.label for case in gemms(config_name=tmp_path / "c.toml")} == {"Größe für München"}


def test_a_thousands_separator_is_refused_or_else_spelt_out(cli, tmp_path):
    words = ("run", "--dry-run", "--arch", "sm_90", "--probe", "cublaslt")
    (tmp_path / "c.toml").write_text('[[sweep]]\nprobe = "cublaslt"\nm = "4,096"')
    for refused in (cli(*words, "--set", "m=4,096"), cli(*words, "--config", tmp_path / "c.toml")):
        assert (refused.exit_code, "write 4096 and not 4,096" in refused.stderr) == (2, True)
    with pytest.raises(UsageError, match="starts with a zero"):
        Plan("gemm", overrides={"m": "4,096"})
    assert cli(*words, "--set", "m=16,384", "--set", "K=1KiB").stderr.splitlines() == [
        *("--set m is taken as 2 values, 16 and 384.", "--set k is taken as 1024.")
    ]


def test_cases_are_counted_before_any_is_made(tmp_path):
    points = ",".join(f"{{n={n}}}" for n in range(1, 3001))
    sweep = f"dtype = 'bf16'\nm = {list(range(1, 3001))}\npoints = [{points}]"
    (tmp_path / "c.toml").write_text(f"[[sweep]]\nprobe = 'cublaslt'\n{sweep}")
    all_probes()
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match="9,000,000 cases"):
            Plan(config_name=tmp_path / "c.toml")
        assert tracemalloc.get_traced_memory()[1] < 30e6  # A pointer for each case is 72 MB.
    finally:
        tracemalloc.stop()
    with pytest.raises(UsageError, match="more values than the limit"):
        Plan("gemm", overrides={"m": range(1, 10**12)})


@pytest.mark.parametrize(
    "deep",
    [
        "m = " + "[" * 5000 + "]" * 5000,
        "m = " + "{a=" * 5000 + "1" + "}" * 5000,
        "a." * 900 + "a=1",
    ],
    ids=["lists", "tables", "key"],
)
def test_a_deeply_nested_config_is_refused(tmp_path, deep):
    (tmp_path / "c.toml").write_text(f"[[sweep]]\nprobe = 'cublaslt'\n{deep}")
    with pytest.raises(UsageError, match="nested too deeply"):
        Plan(config_name=tmp_path / "c.toml")


def test_a_sweep_of_several_probes_gives_each_the_values_that_it_knows(tmp_path):
    file = tmp_path / "both.toml"
    file.write_text('[[sweep]]\nprobe = ["cublaslt", "cute"]\ndtype = ["fp64", "bf16", "mxfp4"]\n')
    cases = Plan(config_name=file).resolve(HOPPER).cases
    assert [(c.probe, c.axes["dtype"]) for c in cases if c.suite == "gemm"] == [
        ("gemm.cublaslt", "fp64"),
        ("gemm.cublaslt", "bf16"),
        ("gemm.cute", "bf16"),
        ("gemm.cute", "mxfp4"),
    ]
    file.write_text('[[sweep]]\nprobe = ["cublaslt", "cute"]\ndtype = ["bf16", "bf17"]\n')
    with pytest.raises(UsageError, match="bf17"):
        Plan(config_name=file)


def test_the_layers_preset_runs_both_backends_on_one_spread():
    cases = Plan(config_name="layers").resolve(HOPPER).cases
    shapes = {}
    for case in (c for c in cases if c.suite == "gemm"):
        shape = tuple(case.axes[name] for name in "mnk")
        shapes.setdefault((case.probe, case.axes["dtype"]), set()).add(shape)
    assert len(shapes) == 5
    assert all(each == shapes["gemm.cute", "bf16"] and len(each) == 48 for each in shapes.values())
