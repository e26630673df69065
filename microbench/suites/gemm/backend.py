"""What all GEMM backends share: axes, shape rules, tuning, checks and the limit."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from microbench.core import limits
from microbench.core.arch import Arch, Feature
from microbench.core.outcomes import Failure, Skip
from microbench.core.records import Axes, Case, CaseResult, Device, Limit
from microbench.core.units import number
from microbench.harness.bench import Bench
from microbench.harness.context import Gpu
from microbench.harness.probe import Axis, Probe
from microbench.harness.race import Race
from microbench.harness.stopwatch import Launch
from microbench.harness.timing import Timing
from microbench.suites.gemm.metrics import RECORDED
from microbench.suites.gemm.model import Gemm, is_emulated, limiting_dtype
from microbench.suites.gemm.operands import Operands, cold_copies, memory_need

DTYPES = ("fp64", "tf32", "fp16", "bf16", "fp8", "int8", "mxfp8", "nvfp4")
LOWEST = "lowest"  # Stands for the lowest precision that the GPU has natively.
LARGEST_DIMENSION = 2**20
MOST_DECODE_TOKENS = 128  # Up to here, a progress line says how fast cold weights are read.
# What N and K must be multiples of, for the tensor cores' 16-byte rows and whole scale blocks.
MULTIPLES = {"fp8": (8, 16), "int8": (4, 16), "mxfp8": (8, 32), "nvfp4": (8, 32)}
FEATURES = {"fp8": [Feature.FP8], "mxfp8": [Feature.BLOCK_SCALED]}
Result = TypeVar("Result")


class Candidate(NamedTuple):
    name: str
    launch: Launch


class Refused(Failure):
    """A library offered a candidate, and then would not launch it."""

    def __init__(self, candidate: int, reason: str, unsupported: bool) -> None:
        super().__init__(reason)
        self.candidate, self.unsupported = candidate, unsupported


def with_usable(candidates: list[Candidate], action: Callable[[list[int]], Result]) -> Result:
    """Calls `action` with the candidates' indices, and again without each one that is refused."""
    usable, unsupported = list(range(len(candidates))), True
    while True:
        try:
            return action(usable)
        except Refused as refusal:
            usable.remove(refusal.candidate)
            unsupported &= refusal.unsupported
            if not usable:
                outcome = Skip if unsupported else Failure
                raise outcome(f"no algorithm that was offered would launch: {refusal}") from refusal


def gemm_axes(
    backend: str, dtypes: tuple[str, ...] = DTYPES, variants: tuple[str, ...] = ()
) -> tuple[Axis, ...]:
    return (
        Axis("dtype", dtypes, choices=(*dtypes, LOWEST)),
        *(Axis(name, (8192,), most=LARGEST_DIMENSION) for name in "mnk"),
        Axis("backend", (backend,), choices=(backend, *variants)),
        Axis("mode", ("burst",), choices=("burst", "sustained")),
        Axis("fill", ("normal",), choices=("normal", "zeros")),
        Axis("accumulate", ("full",), choices=("full", "fast")),
        Axis("cache", ("hot",), choices=("hot", "cold")),
    )


def tensor_limit(dtype: str, device: Device, clock_mhz: float | None) -> Limit | None:
    return limits.compute(device, limiting_dtype(dtype, device.arch), clock_mhz)


def limit(gemm: Gemm, device: Device, clock_mhz: float | None, cold: bool) -> Limit | None:
    """The tensor cores' limit or, if cold weights cannot arrive that fast, the memory pins'."""
    tensor, pins = tensor_limit(gemm.dtype, device, clock_mhz), limits.dram(device)
    if not tensor or not cold or not pins:
        return tensor
    fed = pins.value * gemm.operations / gemm.weight_bytes / 1e3
    basis = f"weights read at {number(pins.value)} GB/s: {pins.basis}"
    return Limit(value=fed, basis=basis, confirmed=pins.confirmed) if fed < tensor.value else tensor


def race_usable(candidates: list[Candidate], copies: int, bench: Bench) -> Race:
    def race(usable: list[int]) -> Race:
        if refused := len(candidates) - len(usable):
            bench.note(refused_algorithms=refused)
        launches = [candidates[each].launch for each in usable]
        return bench.timer.fastest(launches, copies).renumbered(usable)

    return with_usable(candidates, race)


_RACES: WeakKeyDictionary[Gpu, dict[str, Race]] = WeakKeyDictionary()


def _tuned_timing(axes: Axes, candidates: list[Candidate], operands: Operands) -> Timing:
    """A sustained case keeps its burst's winner: after another sustained load, a race would run
    at a capped clock."""
    bench, fill, fast = operands.bench, str(axes["fill"]), axes["accumulate"] == "fast"
    races, key = _RACES.setdefault(bench.gpu, {}), repr(axes | {"mode": "burst"})
    sustained = axes["mode"] == "sustained"

    def checked_timing(index: int) -> Timing:
        launch = candidates[index].launch
        operands.check_exact(launch)
        operands.fill(fill)
        check = partial(operands.check_sampled, fast_accumulate=fast)
        return bench.time_between_checks(
            launch, operands.poison_output, check, operands.copies, sustained
        )

    reused = sustained and key in races
    if not reused:
        operands.fill(fill)
        races[key] = race_usable(candidates, operands.copies, bench)
    if sustained:  # It is slower than any lap of a race, so those say nothing against it.
        timing = checked_timing(races[key].winner)
    else:
        races[key], timing = races[key].timed(checked_timing, bench.result.checks)
    tuning = str(races[key]) + (" for the burst case" if reused else "")
    bench.note(algorithm=candidates[races[key].winner].name, tuning=tuning)
    return timing


class GemmBackend(Probe):
    supporting_cases = (Case(probe="bandwidth.dram", axes={"op": "read"}),)
    metrics = RECORDED
    implements = "gemm"

    @abstractmethod
    def candidates(
        self, operands: Operands, fast_accumulate: bool
    ) -> AbstractContextManager[list[Candidate]]:
        """The ways in which this backend can compute `operands.d`, the likeliest first."""

    def is_sustained(self, axes: Axes) -> bool:
        return axes["mode"] == "sustained"

    def meaningless(self, axes: Axes) -> str | None:
        if axes["accumulate"] == "fast" and axes["dtype"] not in ("fp8", LOWEST):
            return "accumulate=fast exists only for dtype=fp8"
        return None

    def invalid(self, axes: Axes) -> str | None:
        for name, multiple in zip("nk", MULTIPLES.get(str(axes["dtype"]), (1, 1)), strict=True):
            if int(axes[name]) % multiple:
                nearest = max(1, round(int(axes[name]) / multiple)) * multiple
                return (
                    f"{axes['dtype']} needs {name} to be a multiple of {multiple}, and it is "
                    f"{axes[name]}. Use {name}={nearest}"
                )
        return None

    def resolve(self, axes: Axes, arch: Arch) -> Axes:
        if axes["dtype"] != LOWEST:
            return axes
        if arch.has(Feature.BLOCK_SCALED):
            return axes | {"dtype": "nvfp4"}
        return axes | {"dtype": "fp8" if arch.has(Feature.FP8) else "int8"}

    def needs(self, axes: Axes) -> Iterable[Feature]:
        return FEATURES.get(str(axes["dtype"]), [])

    def measure(self, axes: Axes, bench: Bench) -> None:
        gemm, device = Gemm.of(axes), bench.device
        cold, fast = axes["cache"] == "cold", axes["accumulate"] == "fast"
        copies = cold_copies(gemm.weight_bytes, device.l2_bytes) if cold else 1
        bench.require_memory(memory_need(gemm, copies) + self.scratch_bytes(gemm, device.arch))
        bench.require_time(gemm.operations, limiting_dtype(gemm.dtype, device.arch))
        bench.result.emulated = is_emulated(gemm.dtype, device.arch)

        operands = Operands(bench, gemm, copies, self.reorders_weights(axes, device.arch))
        with self.candidates(operands, fast) as candidates:
            timing = _tuned_timing(axes, candidates, operands)

        bench.note(launches_per_batch=timing.batch, weight_copies=copies)
        ceiling = limit(gemm, device, timing.clock_mhz, cold)
        rate = bench.record_rate("throughput", timing, gemm.operations, gemm.unit, ceiling)
        bench.record_timed("time", timing, [seconds * 1e6 for seconds in timing.seconds], "µs")
        if watts := timing.power_w:
            per_joule = [sample / watts for sample in rate.samples]
            bench.record_timed("efficiency", timing, per_joule, gemm.unit.replace("/s", "/J"))
        if axes["fill"] == "normal" and (error := operands.quantisation_error()):
            bench.record("quantisation_error", [100 * error], "%")

    def progress_figures(self, result: CaseResult) -> Iterable[tuple[float, str]]:
        gemm, time = Gemm.of(result.axes), result.metric("time")
        if time and result.axes["cache"] == "cold" and gemm.m <= MOST_DECODE_TOKENS:
            return [(time.value, time.unit), (gemm.weight_bytes / time.value / 1e3, "GB/s")]
        return result.figures("time", "throughput")

    def reorders_weights(self, axes: Axes, arch: Arch) -> bool:
        return False

    def scratch_bytes(self, gemm: Gemm, arch: Arch) -> int:
        """GPU memory that `candidates` allocates."""
        return 0
