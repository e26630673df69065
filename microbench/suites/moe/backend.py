"""What all backends of the moe suite share: axes, shape rules, the race, checks and limits."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager

from microbench.core import limits
from microbench.core.arch import Arch
from microbench.core.records import Axes, Case, CaseResult
from microbench.harness.bench import Bench
from microbench.harness.probe import Axis, Probe
from microbench.harness.timing import Timing
from microbench.suites.gemm.backend import (
    LARGEST_DIMENSION,
    LOWEST,
    Candidate,
    race_usable,
    tensor_limit,
)
from microbench.suites.gemm.cute import MULTIPLES
from microbench.suites.gemm.model import is_emulated, limiting_dtype
from microbench.suites.gemm.operands import cold_copies
from microbench.suites.moe.findings import RATES
from microbench.suites.moe.metrics import NEEDS, RECORDED
from microbench.suites.moe.model import ROUTINGS, Grouped
from microbench.suites.moe.operands import MOST_EXPERTS, Operands, memory_need

MOST_CHOSEN = 64  # Experts for each token.


def moe_axes(*backends: str, default: tuple[str, ...]) -> tuple[Axis, ...]:
    """The default shape is the gate and up projection of Qwen3-30B-A3B."""
    return (
        Axis("dtype", ("bf16", "fp8", LOWEST), choices=(*NEEDS, LOWEST)),
        Axis("experts", (128,), most=MOST_EXPERTS),
        Axis("n", (1536,), most=LARGEST_DIMENSION),
        Axis("k", (2048,), most=LARGEST_DIMENSION),
        Axis("tokens", (64, 8192), most=LARGEST_DIMENSION),
        Axis("top_k", (8,), most=MOST_CHOSEN),
        Axis("routing", ("even",), choices=ROUTINGS),
        Axis("backend", default, choices=backends),
    )


class MoeBackend(Probe):
    supporting_cases = (Case(probe="bandwidth.dram", axes={"op": "read"}),)
    metrics = RECORDED
    implements = "grouped gemm"
    scratch_bytes = 0  # GPU memory that `candidates` allocates, if it is much.

    @abstractmethod
    def candidates(self, operands: Operands) -> AbstractContextManager[list[Candidate]]:
        """The ways in which this backend can compute `operands.d`, the likeliest first."""

    def invalid(self, axes: Axes) -> str | None:
        if int(axes["top_k"]) > int(axes["experts"]):
            return (
                f"a token cannot go to {axes['top_k']} of {axes['experts']} experts. "
                f"Use top_k={axes['experts']} or fewer"
            )
        return None

    def unsupported(self, axes: Axes, arch: Arch) -> str | None:
        """Every backend needs rows of whole 16-byte words."""
        for name, multiple in zip("nk", MULTIPLES[str(axes["dtype"])], strict=True):
            if int(axes[name]) % multiple:
                return f"needs {name} to be a multiple of {multiple}, for {axes['dtype']}"
        return None

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        if axes["dtype"] != LOWEST:
            return axes
        native = [dtype for dtype, need in NEEDS.items() if need is None or arch.has(need)]
        return axes | {"dtype": native[-1]}

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        return result.figures("time", RATES[Grouped.of(result.axes).phase])

    def measure(self, axes: Axes, bench: Bench) -> None:
        grouped, device = Grouped.of(axes), bench.device
        copies = cold_copies(grouped.weight_bytes, device.l2_bytes)
        bench.require_memory(memory_need(grouped, copies) + self.scratch_bytes)
        bench.require_time(grouped.operations, limiting_dtype(grouped.dtype, device.arch))
        bench.result.emulated = is_emulated(grouped.dtype, device.arch)

        operands = Operands(bench, grouped, copies)
        with self.candidates(operands) as candidates:

            def checked_timing(index: int) -> Timing:
                return bench.time_between_checks(
                    candidates[index].launch, operands.poison_output, operands.check_sampled, copies
                )

            operands.fill_normal()
            race = race_usable(candidates, copies, bench)
            race, timing = race.timed(checked_timing, bench.result.checks)
            operands.check_exact(candidates[race.winner].launch)

        bench.note(algorithm=candidates[race.winner].name, tuning=str(race))
        bench.note(launches_per_batch=timing.batch, weight_copies=copies)
        bench.note(used_experts=grouped.used, most_rows=max(grouped.sizes))
        bench.record_timed("time", timing, [seconds * 1e6 for seconds in timing.seconds], "µs")
        bench.record_rate("bandwidth", timing, grouped.weight_bytes, "GB/s", limits.dram(device))
        tensor = tensor_limit(grouped.dtype, device, timing.clock_mhz)
        bench.record_rate("throughput", timing, grouped.operations, "TFLOP/s", tensor)
