"""What the attention probes share: axes, shape rules, and the order of checking and timing."""

from microbench.core.records import Axes, Case
from microbench.harness.probe import Axis
from microbench.harness.stopwatch import Launch
from microbench.harness.timing import Timing
from microbench.suites.attention.operands import Operands
from microbench.suites.attention.shape import Shape

MOST_SEQUENCES, MOST_TOKENS, MOST_HEADS = 2**14, 2**24, 1024
# Of all sequences together. The CPU holds a few numbers for each query, and for each page.
MOST_BATCH_TOKENS = 2**27

DRAM_READ = Case(probe="bandwidth.dram", axes={"op": "read"})
KV_LEN = Axis("kv_len", (8192,), most=MOST_TOKENS)
LENGTHS = Axis("lengths", ("even",), choices=("even", "ragged"))
GROUPED_HEADS = (
    Axis("heads", (64,), most=MOST_HEADS),
    Axis("kv_heads", (8,), most=MOST_HEADS),
    Axis("head_dim", (128,), least=16, most=512),
)
WINDOW = Axis("window", (0,), least=0, most=MOST_TOKENS)


def batch(default: int) -> Axis:
    return Axis("batch", (default,), most=MOST_SEQUENCES)


def misshapen(shape: Shape) -> str | None:
    """Why no backend could run it."""
    if shape.heads % shape.kv_heads:
        return (
            f"heads must be a multiple of kv_heads, and {shape.heads} is not of {shape.kv_heads}."
        )
    for name, size in (("head_dim", shape.head_dim), ("value_dim", shape.value_dim)):
        if size % 16:
            return f"{name} must be a multiple of 16, not {size}."
    if (tokens := shape.batch * max(shape.kv_len, shape.q_len)) > MOST_BATCH_TOKENS:
        return f"a batch may hold {MOST_BATCH_TOKENS:,} tokens, not {tokens:,}."
    return None


def even_if_alone(axes: Axes) -> Axes:
    return axes | {"lengths": "even"} if axes["batch"] == 1 else axes


def checked_timing(launch: Launch, operands: Operands) -> Timing:
    """Times a forward pass, with its output checked before and after."""
    operands.check_means(launch)
    return operands.bench.time_between_checks(
        launch, operands.poison_output, operands.check_sampled, operands.copies
    )


def record_time(timing: Timing, operands: Operands) -> None:
    operands.bench.note(launches_per_batch=timing.batch)
    operands.bench.record_timed("time", timing, [each * 1e6 for each in timing.seconds], "µs")
