"""The GEMM rows of the table that opens a comparison: each leading dtype, large and in decode."""

import math
from dataclasses import replace

from microbench.core.overview import Form, OverviewRow, Pick
from microbench.core.ratings import LEADING_DTYPES
from microbench.core.records import Axes
from microbench.suites.gemm.model import WEIGHTS_ONLY, Gemm

SIDE, DECODE_TOKENS = 8192, 16
LEAST_SIDE, LEAST_WORK = 1024, 2**36
LARGE: Axes = {"m": SIDE, "n": SIDE, "k": SIDE}
DECODE: Axes = LARGE | {"m": DECODE_TOKENS}
COLD: Axes = {"cache": "cold"}
QUANTISES = "A linear layer's time, which includes quantising the activations."
EXPANDS = "NVFP4 weights only: the kernel expands them, and multiplies in bf16."


def _name(dtype: str) -> str:
    return dtype.upper() if dtype == "nvfp4" else dtype


def _is_large(conditions: Axes) -> bool:
    """The best of a run of small shapes is not the card's. With no shape, it is somebody's best."""
    sides = [side for name in "mnk" if isinstance(side := conditions.get(name), int | float)]
    return len(sides) < 3 or (min(sides) >= LEAST_SIDE and math.prod(sides) >= LEAST_WORK)


def _layer(dtype: str, key: str, at: Axes) -> Pick:
    quantises = dtype != "bf16"
    return Pick(
        f"gemm.{dtype}.{key}", at, note=QUANTISES if quantises else "", understates=quantises
    )


def _large(dtype: str) -> OverviewRow:
    title, key, layer = f"{_name(dtype)} GEMM", f"gemm.{dtype}", _layer(dtype, "layer", LARGE)
    at_one_shape = (Pick(f"{key}.roofline", LARGE), Pick(f"{key}.peak", LARGE), layer)
    stand_in = replace(layer, note=f"At {SIDE}³. {layer.note}".strip(), understates=True)
    best = Pick(f"{key}.peak", only_if=_is_large)
    forms = (
        Form(f"{title}, {SIDE}³", at_one_shape),
        Form(f"{title}, best shape", (best, stand_in)),
    )
    return OverviewRow("large {} GEMMs", "TFLOP/s", forms, _name(dtype), "compute")


def _decode(dtype: str) -> OverviewRow:
    gemm = Gemm(dtype, DECODE_TOKENS, SIDE, SIDE)
    picks = [
        # Nobody decodes by expanding both operands, so an emulated product does not stand here.
        Pick(f"gemm.{dtype}.roofline", DECODE, COLD, native_only=True),
        _layer(dtype, "layer_roofline", DECODE),
    ]
    if dtype == "nvfp4":
        picks.append(Pick(f"gemm.{WEIGHTS_ONLY}.roofline", DECODE, COLD, note=EXPANDS))
    return OverviewRow(
        "{} decode GEMMs",
        "µs",
        [Form(f"{_name(dtype)} decode GEMM, {DECODE_TOKENS}×{SIDE}×{SIDE}", picks)],
        _name(dtype),
        "memory",
        time_of=lambda teraflops: gemm.operations / teraflops / 1e6,
        least_bytes=gemm.weight_bytes,
    )


ROWS = (*map(_large, LEADING_DTYPES), *map(_decode, LEADING_DTYPES))
