import csv
from itertools import product
from pathlib import Path

import pytest

from microbench.core import registry
from microbench.core.ratings import is_rating
from microbench.results import catalogue, sources
from microbench.results.catalogue.schema import all_entries, citations
from microbench.suites.gemm.model import WIDTHS, Gemm

ENTRIES = list(all_entries().values())
STATEMENTS = [s for e in ENTRIES for s in (*e.ratings, *e.figures, *e.curves)]
REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
OPERATORS = REFERENCE.parent / "peer-files" / "operators"


def source(name):
    return catalogue.source(catalogue.find(name))


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("b200", "B200"),
        ("NVIDIA B200", "B200"),
        ("NVIDIA B300 SXM6 AC", "B300"),
        ("NVIDIA B300 SXM6 PC", "B300"),
        ("NVIDIA B200-SXM-180GB", "B200"),
        ("NVIDIA H100-SXM5-80GB", "H100"),
        ("NVIDIA GB10", "GB10"),
        ("DGX Spark", "GB10"),
        ("RTX Pro 6000", "RTX PRO 6000 Server"),
        ("rtxpro6000", "RTX PRO 6000 Server"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000 Server"),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "RTX PRO 6000 Workstation"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 Max-Q"),
        ("rtx_pro_6000_maxq", "RTX PRO 6000 Max-Q"),
        ("NVIDIA GeForce RTX 5090", "RTX 5090"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA H200", "H200"),
    ],
)
def test_names_resolve_as_people_and_the_driver_write_them(written, name):
    assert catalogue.find(written).name == name


@pytest.mark.parametrize(
    "name",
    ["GB200", "H100 PCIe", "H200 NVL", "RTX 6000", "RTX 5090 D", "H100 80GB HBM3 MIG 1g.10gb", ""],
)
def test_a_device_is_not_the_one_it_resembles(name):
    assert catalogue.find(name) is None
    assert catalogue.facts(name) is None


def test_every_alias_belongs_to_one_device():
    for entry in catalogue.entries():
        for name, word in product((entry.name, *entry.aliases), ("", *entry.optional_words)):
            assert catalogue.find(f"{name} {word}") is entry


@pytest.mark.parametrize(
    "name",
    [
        *("RTX A6000", "RTX 5080", "RTX 6000 Ada", "RTX PRO 5000", "RTX 6000D", "RTX 5090 D"),
        *("H20", "H800", "GH200", "GB200", "GB300", "H100 PCIe", "H100 NVL", "H100 94GB", "A100"),
    ],
)
def test_another_card_is_not_taken_for_a_misspelling(name):
    assert catalogue.find(name) is None
    assert catalogue.misspelt_as(name) == []


def test_a_slip_gets_a_suggestion():
    assert catalogue.misspelt_as("RTX PRO 6000 Workstaton")[-1] == "RTX PRO 6000 Workstation"
    assert catalogue.misspelt_as("NVIDIA H010") == ["H100"]


def test_facts_are_the_preferred_ratings():
    b300 = catalogue.facts("NVIDIA B300 SXM6 AC")
    assert (b300.dies, b300.sm_count, b300.arch.target) == (2, 148, "sm_103a")
    assert catalogue.facts("RTX Pro 6000").dies == 1
    assert catalogue.facts("GB10").dies is None


def test_every_statement_is_cited_and_in_its_keys_unit():
    assert {statement.cite for statement in STATEMENTS} == set(citations())
    assert all(c.author and c.url.startswith("https://") for c in citations().values())
    for statement in STATEMENTS:
        assert (
            statement.unit
            == (registry.finding(statement.key) or registry.curve(statement.key)).unit
        )
        assert statement.method or not statement.derived


def test_nothing_is_called_measured_and_no_rating_takes_a_measurements_key():
    for entry in catalogue.entries():
        for finding in catalogue.source(entry).findings:
            kind = "spec" if is_rating(finding.key) else "published"
            assert finding.provenance in (kind, "derived")


def test_each_rating_has_one_preferred_figure_and_it_comes_first():
    for entry in catalogue.entries():
        preferred = [rating.key for rating in entry.ratings if not rating.disputed]
        assert sorted(preferred) == sorted({rating.key for rating in entry.ratings})
        assert not any(catalogue.source(entry).finding(key).disputed for key in preferred)


@pytest.mark.parametrize("name", ["H100", "H200"])
def test_ratings_are_what_the_recorded_card_reports(name):
    recorded = sources.resolve(name)
    device = recorded.run.info.device
    reported = {
        "spec.sm_count": device.sm_count,
        "spec.l2": device.l2_bytes,
        "spec.shared_per_sm": device.shared_per_sm,
        "spec.power": device.default_power_limit_w,
    }
    assert {key: recorded.finding(key).value for key in reported} == reported


def test_tensor_ratings_agree_with_the_architecture_table():
    for entry in catalogue.entries():
        facts, rated = catalogue.facts(entry.name), catalogue.source(entry).finding("spec.bf16")
        ceiling = facts.sm_count * facts.clock_mhz * facts.arch.rate("bf16", facts.geforce) / 1e6
        assert rated.value == pytest.approx(ceiling, rel=0.1), entry.name


def test_rooflines_place_each_shape_where_the_gemm_model_does():
    curves = [c for e in catalogue.entries() for c in catalogue.source(e).curves]
    rooflines = [curve for curve in curves if curve.x_name == "intensity"]
    assert rooflines
    for curve in rooflines:
        dtype = curve.conditions["dtype"]
        usual = WIDTHS[dtype].output
        output = {"fp32": 4, "fp4": 9 / 16}.get(curve.conditions.get("output"), usual)
        for point in curve.points:
            gemm = Gemm(dtype, **point.conditions)
            moved = gemm.least_bytes + gemm.m * gemm.n * (output - usual)
            assert point.x == pytest.approx(gemm.operations / moved, rel=1e-5)


def test_a_layer_that_quantises_is_not_a_gemm_peak():
    b200 = source("B200")
    peaks = [f for f in b200.findings if f.suite != "link" and f.key.endswith(".peak")]
    assert "aiconfigurator" not in {f.harness for f in peaks}
    assert "quantising" in b200.finding("gemm.nvfp4.layer").title


def test_loaded_figures_do_not_take_the_keys_of_unloaded_ones():
    b200 = source("B200")
    assert b200.curves_of("copy.tma.loaded_latency")
    assert b200.finding("topology.crossing_loaded").approximate
    assert not b200.finding("copy.tma.latency")
    assert not b200.finding("topology.crossing")


def test_padded_fp4_has_cycles_and_no_rate():
    b200 = source("B200")
    assert b200.curves_of("mma.tcgen05.fp4.cycles")
    assert not [f for f in b200.findings if f.key.startswith("mma") and "fp4" in f.key]


def test_another_edition_fills_gaps_under_its_own_name_and_rating():
    server = source("RTX PRO 6000")
    assert server.finding("bandwidth.l2").measured_on == "RTX PRO 6000 Workstation"
    assert server.finding("bandwidth.dram_read").limit.value == 1792
    copies = [f for f in server.findings if f.key == "bandwidth.dram_copy"]
    assert [(f.measured_on, f.limit.value) for f in copies] == [("", 1597.6)]
    assert not [f for f in server.findings if f.suite in ("copy", "topology")]


def test_a_figure_above_its_rating_says_so():
    assert "123% of the rating" in source("5090").finding("mma.mma_sync.bf16.peak").warnings


def test_geforce_fp8_gemm_is_set_against_the_unhalved_rating_and_the_plain_instruction_is_not():
    geforce = source("5090")
    assert geforce.finding("gemm.fp8.peak").limit.value == 838
    assert geforce.finding("mma.mma_sync.fp8.peak").limit.value == 419


def test_row_wise_scaling_is_another_quantity():
    for entry in catalogue.entries():
        for finding in catalogue.source(entry).findings:
            if finding.harness == "gn-kernels" and finding.key.startswith("gemm.fp8"):
                assert finding.conditions["scaling"] == "row-wise"
                assert finding.key != "gemm.fp8.peak"


def test_a_rating_that_was_scaled_to_a_clock_is_derived():
    server = source("RTX PRO 6000")
    for dtype in ("bf16", "fp8", "int8", "nvfp4"):
        assert server.finding(f"spec.{dtype}").provenance == "derived"
    assert server.finding("gemm.bf16.peak").limit.basis == "derived rating"


def test_b200s_l2_is_told_near_from_far_and_has_the_logs_best_rate():
    b200 = source("B200")
    near = [f for f in b200.findings if f.key in ("latency.l2", "latency.l2_ns")]
    assert {f.conditions["partition"] for f in near} == {"near"}
    assert b200.finding("latency.l2_far").value > 2 * b200.finding("latency.l2").value
    assert b200.finding("bandwidth.l2_per_clock").value == 12341.9


@pytest.mark.skipif(not REFERENCE.is_dir(), reason="needs the transcribed reference tables")
def test_published_values_are_those_of_their_source():
    with (REFERENCE / "figures.csv").open() as file:
        known = {(r["device"], r["source_url"], float(r["value"])) for r in csv.DictReader(file)}
    addresses = {url for _, url, _ in known}
    known.add(("B200", citations()["silencelamb-log"].url, 12341.9))  # The log's l2_bw_64f.
    for entry in ENTRIES:
        stated = [(f, f.value) for f in entry.figures if f.unit != "count"]
        stated += [(curve, point[1]) for curve in entry.curves for point in curve.points]
        for statement, value in stated:
            url = citations()[statement.cite].url
            assert statement.derived or url not in addresses or (entry.name, url, value) in known


@pytest.mark.skipif(not OPERATORS.is_dir(), reason="needs aiconfigurator's operator timings")
@pytest.mark.parametrize(
    ("name", "folder"),
    [
        *(("B200", "b200_sxm"), ("RTX PRO 6000", "rtx_pro_6000_server")),
        *(("H100", "h100_sxm"), ("H200", "h200_sxm")),
    ],
)
def test_operator_figures_give_back_the_recorded_times(name, folder):
    parquet = pytest.importorskip("pyarrow.parquet")

    def milliseconds(table, **wanted):
        filters = [(column, "=", value) for column, value in wanted.items()]
        (row,) = parquet.read_table(OPERATORS / folder / f"{table}.parquet", filters=filters)[
            "latency"
        ].to_pylist()
        return pytest.approx(row, rel=5e-4)

    def value(key):
        return source(name).finding(key).value

    heads = {"num_heads": 64, "num_key_value_heads": 8, "head_dim": 128, "window_size": 0}
    heads |= {"kv_cache_dtype": "bfloat16", "kernel_source": "torch_flow"}
    scores, cache = 64 * 8192 * 8193 / 2, 32 * 8192 * 8 * 256 * 2
    assert 512 * scores / value("attention.prefill.bf16.standard") / 1e9 == milliseconds(
        "context_attention", batch_size=1, isl=8192, **heads
    )
    assert cache / value("attention.decode.bf16.standard") / 1e6 == milliseconds(
        "generation_attention", batch_size=32, step=8191, **heads
    )
    assert 64 * 8192 * 576 / value("attention.mla.fp8.standard") / 1e6 == milliseconds(
        "generation_mla", batch_size=64, step=8191, num_heads=16, kv_cache_dtype="fp8"
    )
    layer = {"num_experts": 128, "hidden_size": 2048, "inter_size": 768, "moe_dtype": "bfloat16"}
    layer |= {"moe_tp_size": 1, "moe_ep_size": 1, "distribution": "balanced"}
    assert value("moe.decode.bf16.layer") / 1e3 == milliseconds("moe", num_tokens=64, **layer)

    curves = source(name).curves_of("link.all_reduce.time")
    assert [curve.conditions["ranks"] for curve in curves] == [2, 4, 8]
    for curve, point in ((each, point) for each in curves for point in each.points[::4]):
        # The source counts values, and we count bytes.
        size = {"num_gpus": curve.conditions["ranks"], "message_size": int(point.x / 2)}
        assert point.y / 1e3 == milliseconds("custom_allreduce", **size)
