"""What the moe suite's numbers mean."""

from collections.abc import Iterator
from functools import partial

from microbench.core import ratings
from microbench.core.arch import Feature
from microbench.core.declarations import Metric, Spread
from microbench.suites.quantities import COMPUTE_HEALTH, RANDOM_FILL

NEEDS = {"bf16": None, "fp8": Feature.FP8, "nvfp4": Feature.BLOCK_SCALED}
BATCHED = "cublaslt_batched"  # The one backend that is no grouped call.
SHAPE = ("experts", "n", "k", "tokens", "top_k", "routing")
LAYER_SHAPE = ("experts", "hidden", "intermediate", "tokens", "top_k", "routing")
TOKENS = ("tokens", "")
# Healthy runs differ by up to 1.3%, and a race may pick either of two close configurations.
GROUPED = Spread(run=0.03, card=0.10)

_figure = partial(
    Metric,
    better="higher",
    comparable_on=SHAPE,
    spread=GROUPED,
    health=COMPUTE_HEALTH,
    assumes=RANDOM_FILL,
    implementation=("backend",),
    libraries=("cublas",),
)
RECORDED = (
    _figure("bandwidth", "Weights read", "GB/s"),
    _figure("throughput", "Throughput", "TFLOP/s"),
    _figure("time", "Time", "µs", better="lower"),
)


def _of_dtype(dtype: str) -> Iterator[Metric]:
    ours = partial(_figure, needs=NEEDS[dtype])
    phases = {
        "decode": partial(ours, unit="GB/s", ratings=(ratings.DRAM,)),
        "prefill": partial(ours, unit="TFLOP/s", ratings=ratings.of_dtype(dtype)),
    }
    # Engines time routing, both products, the activation and the weighted sum as one.
    layer = partial(ours, unit="µs", better="lower", comparable_on=LAYER_SHAPE, runnable=False)
    for phase, rate in phases.items():
        key, title = f"moe.{phase}.{dtype}", f"{dtype} experts, {phase}"
        yield rate(f"{key}.peak", title, headline=dtype == "bf16")
        yield rate(f"{key}.batched", f"{title}, as a batched call")
        yield layer(f"{key}.layer", f"{dtype} whole expert layer, {phase}")
    yield ours(f"moe.{dtype}.time", f"{dtype} grouped GEMM", "µs", better="lower", x=TOKENS)
    yield layer(f"moe.{dtype}.layer_time", f"{dtype} whole expert layer", x=TOKENS)


METRICS = tuple(metric for dtype in NEEDS for metric in _of_dtype(dtype))
