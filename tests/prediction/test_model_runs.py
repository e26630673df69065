"""`run --model` and `--config llm`, from the plan to the table."""

import json
from itertools import product

import msgspec
import pytest
from msgspec.structs import replace

import microbench
from microbench.core import arch
from microbench.core.records import CaseResult, Measurement
from microbench.core.registry import all_probes
from microbench.prediction import measured
from microbench.prediction.built_in import MODELS
from microbench.prediction.layers import LayerTime, layer_tables, total
from microbench.prediction.model_run import STEPS, ModelRun
from microbench.report.layers import total_text
from microbench.results import folder
from microbench.runner.parent import Request
from microbench.runner.plan import Plan, skip_reason
from tests.fakes import models
from tests.fakes.cublaslt import FakeLt, gemm_kernels
from tests.fakes.devices import B200, H100, RTX_PRO_6000
from tests.fakes.gpu import FakeGpu, bench_on
from tests.fakes.moe import MoeGpu
from tests.fakes.runs import dram, write_run

READ, CLOCK = 3000, 1500
BF16_LIMIT = 132 * 4096 * CLOCK / 1e6


def planned(model, device=H100, dtype=None, tp=None):
    return Plan(model=ModelRun.of(model, dtype, None, tp)).resolve(device.arch)


def recorded(path, config, microseconds, device=H100):
    """A run of this plan in which each case took `microseconds(case)`, or with None was skipped."""

    def result(case):
        if case.probe == "bandwidth.dram":
            return dram(READ)
        done, time = CaseResult.of(case, "skipped", "a reason"), microseconds(case)
        if not (case.label and time):
            return done
        metric = Measurement(name="time", value=time, unit="µs", samples=[time], sm_clock_mhz=CLOCK)
        rates = [
            replace(metric, name=name, unit=unit, value=1e3 / time, samples=[1e3 / time])
            for name, unit in (("throughput", "TFLOP/s"), ("bandwidth", "GB/s"), ("error", "%"))
            if any(each.key == name for each in all_probes()[case.probe].metrics)
        ]
        return replace(done, status="ok", reason="", metrics=[metric, *rates], checks=["a check"])

    return write_run(path, list(map(result, config.cases)), device, config=config)


def by_backend(case):
    return 100 if case.axes.get("backend") == "cublaslt" else 125


def rows(run, batch):
    (table,) = layer_tables(run)
    (step,) = (each for each in table.steps if each.batch == batch)
    return {row.layer: row for row in step.layers}, step.totals


@pytest.mark.parametrize("device", [H100, B200, RTX_PRO_6000], ids=lambda each: each.name)
@pytest.mark.parametrize(("model", "tp"), [*product(MODELS, [8]), ("qwen3-30b-a3b", 1)])
def test_every_operator_gets_a_case_that_its_probe_takes(tmp_path, model, tp, device):
    config = planned(model, device, tp=tp)
    for case in config.cases:
        assert skip_reason(case, device.arch, device.shared_per_block) is None
    (table,) = layer_tables(recorded(tmp_path / "run", config, by_backend, device))
    assert [step.batch for step in table.steps] == list(STEPS)
    for step in table.steps:
        assert step.layers[-1].layer == "LM head"
        assert [total.lacks for total in step.totals] == [()]


def test_a_gpus_share_of_each_matrix_is_planned():
    cases = planned("llama-3.1-70b", dtype="fp8", tp=4).cases
    decode = (case for case in cases if case.axes.get("m") == 8)
    assert {c.label: (c.axes["dtype"], c.axes["n"], c.axes["k"]) for c in decode} == {
        "QKV": ("fp8", 2560, 8192),
        "output": ("fp8", 8192, 2048),
        "gate and up": ("fp8", 14336, 8192),
        "down": ("fp8", 8192, 7168),
        "LM head": ("bf16", 32064, 8192),
    }
    assert {case.axes["m"] for case in cases if case.label == "LM head"} == {1, 8, 32, 128}
    attention = next(case.axes for case in cases if case.probe == "attention.decode")
    assert (attention["heads"], attention["kv_heads"], attention["kv_dtype"]) == (16, 2, "fp8")


def test_a_format_with_no_probe_is_measured_in_the_nearest_and_says_so(tmp_path):
    def stand_in(model, layer, batch, device, dtype=None):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        run = recorded(path, planned(model, device, dtype), by_backend, device)
        found, (total,) = rows(run, batch)
        assert "".join(total.stand_ins) == found[layer].measured_in
        return found[layer].measured_in

    assert stand_in("gpt-oss-120b", "expert down", "decode 8", B200) == "nvfp4"
    assert stand_in("gpt-oss-120b", "expert down", "decode 8", H100) == "bf16"
    assert stand_in("qwen3-8b", "down", "decode 8", H100, "nvfp4") == "nvfp4_bf16"
    assert stand_in("qwen3-8b", "down", "decode 128", H100, "nvfp4") == "nvfp4_bf16"
    assert stand_in("qwen3-8b", "down", "prefill 8192", H100, "nvfp4") == "nvfp4_bf16"
    ampere = replace(H100, name="NVIDIA A100", capability=(8, 0))
    assert stand_in("qwen3-8b", "down", "decode 32", ampere, "nvfp4") == "nvfp4_bf16"
    assert stand_in("qwen3-8b", "down", "decode 128", ampere, "nvfp4") == "bf16"
    assert stand_in("qwen3-8b", "down", "decode 128", B200, "nvfp4") == ""


def test_what_no_probe_takes_is_not_planned_and_the_total_says_so(tmp_path):
    ampere = replace(H100, name="NVIDIA A100", capability=(8, 0))
    config = planned("qwen3-30b-a3b", ampere)
    assert "moe" not in {case.suite for case in config.cases}
    found, (total,) = rows(recorded(tmp_path / "run", config, by_backend, ampere), "decode 1")
    assert found["expert down"].microseconds is None
    assert total.lacks == ("expert gate and up", "expert down")


@pytest.mark.parametrize("device", [H100, B200], ids=lambda each: each.name)
def test_the_real_probes_fill_the_table(tmp_path, monkeypatch, device):
    sizes = models.config("qwen3_moe", 2, 64, 4, 2, 0, 250, head_dim=64) | models.experts(6, 2, 40)
    config = planned(models.written(tmp_path / "tiny", sizes), device, "fp8")
    small, results = replace(device, l2_bytes=1024), [dram(READ)]
    for case in config.cases:
        if case.probe == "gemm.cublaslt" and case.axes["m"] == 8:
            gpu = FakeGpu(small, gemm_kernels())
            FakeLt(gpu, monkeypatch, lambda first, second: None)
        elif case.probe == "moe.grouped" and case.axes["tokens"] == 8:
            gpu = MoeGpu(small, monkeypatch, lambda tiles: tiles, 2**33)
        else:
            continue
        bench = bench_on(gpu, axes=case.axes)
        all_probes()[case.probe].measure(case.axes, bench)
        results.append(replace(bench.result, probe=case.probe, label=case.label))
    run = write_run(tmp_path / "run", results, device, config=config)
    found, (total,) = rows(run, "decode 8")
    assert total.lacks == ("attention",)
    del found["attention"]
    assert all(row.share_of_roof and row.rate and row.backend for row in found.values())
    assert {each.work.used for each in measured.timed(run) if each.work.experts} <= {
        1,
        2,
        3,
        4,
        5,
        6,
    }


def test_a_row_has_the_best_back_end_and_its_share_of_the_roof_that_binds(tmp_path):
    run = recorded(tmp_path / "run", planned("llama-3.1-8b"), lambda case: 20 * by_backend(case))
    found, (total,) = rows(run, "decode 1")
    down, moved = found["down"], 2 * (4096 * 14336 + 4096 + 14336)
    assert (down.times, down.microseconds, down.backend, down.unit) == (
        32,
        2000,
        "cublaslt",
        "GB/s",
    )
    assert (down.rate, down.share_of_roof) == pytest.approx((moved / 2e6, moved / 2e6 / READ))
    assert total.microseconds == 32 * (4 * 2000 + 2500) + 2000
    down, rate = rows(run, "prefill 8192")[0]["down"], 2 * 8192 * 4096 * 14336 / 2e9
    assert down.unit == "TFLOP/s"
    assert (down.rate, down.share_of_roof) == pytest.approx((rate, rate / BF16_LIMIT))


def test_the_table_is_in_the_terminal_and_in_data(tmp_path, cli):
    recorded(tmp_path / "run", planned("llama-3.1-8b", tp=2), by_backend)
    for format in ("table", "markdown"):
        text = cli("show", tmp_path / "run", "--all", "--format", format).stdout
        assert "llama-3.1-8b in bf16, tp 2" in text
        assert text.count("LM head") == text.count("Total: step") == len(STEPS)
    steps = json.loads(cli("show", tmp_path / "run", "--format", "json").stdout)["steps"]
    assert steps[0]["totals"][0]["microseconds"] == 32 * 525 + 100


@pytest.mark.slow
def test_the_table_is_on_the_page_with_nothing_private(tmp_path, cli):
    path = models.written(tmp_path / "someone@example.com-fp8", models.LLAMA_8B)
    recorded(tmp_path / "run", planned(path), by_backend)
    assert cli("report", tmp_path / "run", "-o", tmp_path / "page.html").exit_code == 0
    html = (tmp_path / "page.html").read_text()
    assert html.count("<td>Total: step</td>") == 1 + len(STEPS)
    assert "example.com" not in html


def test_the_llm_preset_names_its_layers_and_totals_the_models_that_it_covers(tmp_path, cli):
    run = recorded(tmp_path / "run", Plan(config_name="llm").resolve(H100.arch), by_backend)
    table = next(each for each in layer_tables(run) if each.title == "Layers in bf16")
    step = table.steps[0]
    assert (step.batch, step.layers[0].layer) == ("16 tokens", "Llama 3 8B QKV")
    totals = {total.name: total.microseconds for total in step.totals}
    assert totals["llama-3.1-70b, a step's linear layers"] == 80 * 4 * 100
    assert "deepseek-v3, a step's linear layers" not in totals
    assert "Llama 3 70B gate and up" in cli("show", tmp_path / "run").stdout
    quick = recorded(tmp_path / "quick", Plan().resolve(H100.arch), lambda case: None)
    assert layer_tables(quick) == []


def test_a_total_is_marked_if_a_layer_in_it_is_emulated():
    layers = [LayerTime("up", 2, "nvfp4", 5.0, emulated=True), LayerTime("down", 2, "bf16", 4.0)]
    assert [total_text(total("step", each)) for each in (layers, layers[1:])] == ["emulated", ""]


def test_an_expert_layers_row_names_the_routing_that_gave_its_time(tmp_path, cli):
    (tmp_path / "c.toml").write_text(
        '[[sweep]]\nprobe = "moe.grouped"\ndtype = "bf16"\nrouting = ["even", "skewed"]\n'
        'points = [{ label = "up", tokens = 64 }]'
    )
    plan = Plan(config_name=tmp_path / "c.toml")
    times = {"even": 190, "skewed": 170}
    recorded(tmp_path / "run", plan.resolve(H100.arch), lambda c: times.get(c.axes.get("routing")))
    (row,) = (x for x in cli("show", tmp_path / "run").stdout.splitlines() if "64 tokens  " in x)
    assert (row.split()[3], row.endswith("cute, skewed routing")) == ("170", True)


def test_two_runs_compare_layer_by_layer_over_the_layers_that_both_have(tmp_path, cli):
    def quicker(case):
        return None if case.label == "attention" else 50 if case.label == "down" else 100

    recorded(tmp_path / "a", planned("llama-3.1-8b"), by_backend)
    recorded(tmp_path / "b", planned("llama-3.1-8b", B200, "fp8"), quicker, B200)
    recorded(tmp_path / "c", planned("qwen3-8b"), by_backend)

    def compared(other, format):
        return cli("compare", tmp_path / "a", tmp_path / other, "--format", format).stdout

    found = {r["layer"]: r for r in json.loads(compared("b", "json"))["layers"][:6]}
    assert (found["down"]["speed_ups"], found["QKV"]["speed_ups"]) == ([2], [1])
    assert found["Total: step"]["microseconds"] == [32 * 400 + 100, 32 * 350 + 100]
    assert found["Total: step"]["notes"][0] == "without attention"
    text = compared("b", "table")
    assert "Layer by layer" in text
    assert "b ran llama-3.1-8b in fp8" in text
    assert json.loads(compared("c", "json"))["layers"] == []


def test_a_prediction_from_such_a_run_follows_its_times(tmp_path):
    config = planned("qwen3-30b-a3b")
    for name, microseconds in (("quick", 100), ("slow", 200)):
        recorded(tmp_path / name, config, lambda case, time=microseconds: time)
    quick, slow = microbench.predict("qwen3-30b-a3b", *sorted(tmp_path.iterdir()), users=16).iloc
    for part in ("linear_ms", "experts_ms", "attention_ms"):
        assert slow[part] == pytest.approx(2 * quick[part], rel=0.05)


def test_the_model_travels_with_a_request_for_several_cards():
    request = Request.of((), (), None, None, model=ModelRun.of("gpt-oss-120b", None, None, 2))
    stored = msgspec.json.decode(msgspec.json.encode(request), type=Request)
    assert stored.plan().resolve(H100.arch) == planned("gpt-oss-120b", tp=2)
    assert stored.plan().command == (
        "microbench run --model gpt-oss-120b --dtype mxfp4 --kv-dtype fp8 --tp 2"
    )


def test_a_suite_or_a_config_runs_beside_the_model():
    asked, hopper = ModelRun.of("qwen3-8b", None, None, None), arch.parse("sm_90")
    ids = [
        {case.id for case in plan.resolve(hopper).cases}
        for plan in (Plan("latency", model=asked), Plan("latency"), Plan(model=asked))
    ]
    assert ids[0] == ids[1] | ids[2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--tp", "2"], "go with --model"),
        (["--dtype", "fp8"], "--set dtype=fp8"),
        (["--model", "qwen3-8b", "--tp", "3"], "must divide"),
        (["--model", "qwen3-8b", "--set", "m=16"], "Use --dtype"),
        (["--model", "qwen4"], "Unknown model"),
    ],
)
def test_a_mistake_is_said_before_any_work(cli, words, said):
    done = cli("run", "--dry-run", "--arch", "sm_90", *words)
    assert (done.exit_code, said in done.stderr) == (2, True)


def test_a_damaged_description_is_named(tmp_path, cli):
    recorded(tmp_path / "run", planned("llama-3.1-8b"), by_backend)
    info = tmp_path / "run" / folder.INFO
    document = json.loads(info.read_text())
    document["config"]["model_run"]["tp"] = 0
    info.write_text(json.dumps(document))
    done = cli("show", tmp_path / "run")
    assert (done.exit_code, "damaged" in done.stderr) == (2, True)
