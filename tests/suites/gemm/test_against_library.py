import pytest

from microbench.core.records import Case, CaseResult
from microbench.report import chart
from microbench.results.sources import from_run
from microbench.suites.gemm import against_library, against_library_chart
from tests.fakes.runs import GEMM_AXES, gemm, write_run

COLD = {"cache": "cold"}


def ours(value, **axes):
    case = gemm(value, backend="cute", **axes)
    case.probe = "gemm.cute"
    return case


def weights(ratio, m, **axes):
    axes = COLD | {"m": m} | axes
    return gemm(10, **axes), ours(10 * ratio, dtype="nvfp4_bf16", emulated=True, **axes)


@pytest.fixture
def source(tmp_path):
    return lambda *results: from_run(write_run(tmp_path / "run", results))


def rows(source):
    return [list(row) for shown in against_library.tables(source) for row in shown.table.rows]


def test_each_dtype_has_its_geometric_mean_and_its_worst_shape(source):
    slow = ours(25, m=16, **COLD)
    slow.label = "a layer"
    found = source(
        *(gemm(400), ours(800), gemm(200, m=16, **COLD), slow),
        *(gemm(1000, dtype="fp8"), ours(1100, dtype="fp8")),
    )
    assert rows(found) == [
        ["bf16", "0.500×", "0.125×", "2", "bf16", "16×8192×8192 (a layer)"],
        ["fp8", "1.100×", "1.100×", "1", "fp8", "8192×8192×8192, hot"],
    ]


@pytest.mark.parametrize(
    "other", [COLD, {"m": 4096}, {"mode": "sustained"}, {"fill": "zeros"}, {"dtype": "fp16"}]
)
def test_unlike_cases_make_no_ratio(source, other):
    assert rows(source(gemm(800), ours(400, **other))) == []


def test_nvfp4_weights_are_held_against_bf16_by_batch_on_large_cold_layers(source):
    ratios = {1: 4, 16: 1, 17: 2.5, 32: 2.5, 33: 1.5, 128: 1.5, 129: 0.5}
    found = source(
        *(case for m, ratio in ratios.items() for case in weights(ratio, m)),
        *weights(0.1, 1, n=8000, k=4000),
        *weights(9, 1, cache="hot"),
    )
    assert [row[:5] for row in rows(found)] == [
        ["nvfp4_bf16, m 1 to 16", "2.000×", "1.000×", "2", "bf16"],
        ["nvfp4_bf16, m 17 to 32", "2.500×", "2.500×", "2", "bf16"],
        ["nvfp4_bf16, m 33 to 128", "1.500×", "1.500×", "2", "bf16"],
        ["nvfp4_bf16, m over 128", "0.500×", "0.500×", "1", "bf16"],
    ]


def test_a_shape_at_which_ours_failed_is_counted(source):
    case = Case(probe="gemm.cute", axes=GEMM_AXES | {"backend": "cute", "m": 16})
    found = source(gemm(800), ours(800), gemm(50, m=16), CaseResult.of(case, "failed", "wrong"))
    (shown,) = against_library.tables(found)
    assert shown.table.rows[0][3] == "1 of 2"
    assert "failed at 1 more" in shown.legend


def test_the_charts_have_each_ratio_at_its_m(source):
    found = source(gemm(400), ours(800), *weights(3, 4), *weights(2, 64))
    with chart.style():
        alike, mixed = against_library_chart.charts([found])
    assert alike.ax.lines[-1].get_xydata().tolist() == [[8192, 2]]
    assert mixed.ax.lines[-1].get_xydata().tolist() == [[4, 3], [64, 2]]
    assert "3.00× at m 1 to 16; 2.00× at m 33 to 128" in mixed.reading
