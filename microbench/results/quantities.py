"""What each key means when the figure is someone else's: its title, unit, axis and rating.

Our own suites title their findings themselves, so a new suite needs no line here.
"""

from typing import NamedTuple

from microbench.arch import Feature

RATINGS = "spec"  # The prefix of rated figures, which never share a key with a measurement.
SM_COUNT, CLOCK, POWER, DIES = "spec.sm_count", "spec.clock", "spec.power", "spec.dies"

_DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8", "mxfp8", "fp6", "fp4", "mxfp4",
           "nvfp4", "nvfp4_bf16", "mxfp4_padded")  # fmt: skip
_NO_GEMM_PROBE = ("fp32", "fp6", "fp4", "mxfp4", "mxfp4_padded")
_LEADING_DTYPES = ("bf16", "fp8", "nvfp4")
_INSTRUCTIONS = {"mma_sync": Feature.MMA_SYNC, "wgmma": Feature.WGMMA, "tcgen05": Feature.TCGEN05}
_DRAM = ("spec.dram_bandwidth",)
_FOOTPRINT, _IN_FLIGHT = ("footprint", "bytes"), ("in_flight", "bytes")
_INTENSITY, _N = ("intensity", "FLOP/byte"), ("n", "")


class Quantity(NamedTuple):
    title: str
    unit: str
    headline: bool = False
    ratings: tuple[str, ...] = ()  # Its ceiling is the first of these that a device has.
    runnable: bool = True  # Whether `microbench run` measures it.
    needs: Feature | None = None
    axis: tuple[str, str] | None = None  # For a curve, the name and unit of x.


def _rate_unit(dtype: str) -> str:
    return "TOP/s" if dtype == "int8" else "TFLOP/s"


def _ratings_of(dtype: str) -> tuple[str, ...]:
    special = {
        "fp64": (),  # The rating is that of the FMA units, and tensor cores can beat it.
        "mxfp8": ("spec.fp8_fp16_acc", "spec.fp8"),  # GeForce does not halve the scaled form.
        "mxfp4": ("spec.nvfp4",),
    }
    return special.get(dtype, (f"spec.{dtype}",))


def _theirs(title: str, unit: str, ratings: tuple[str, ...] = ()) -> Quantity:
    return Quantity(title, unit, ratings=ratings, runnable=False)


def _rated() -> dict[str, Quantity]:
    table = {
        SM_COUNT: _theirs("SMs", "count"),
        DIES: _theirs("Dies", "count"),
        CLOCK: _theirs("Boost clock", "MHz"),
        POWER: _theirs("Board power", "W"),
        "spec.memory": _theirs("Memory", "GB"),
        "spec.l2": _theirs("L2 size", "bytes"),
        "spec.shared_per_sm": _theirs("Shared memory per SM", "bytes"),
        "spec.dram_bandwidth": _theirs("Rated DRAM bandwidth", "GB/s")._replace(headline=True),
        "spec.fp64": _theirs("Rated fp64 FMA", "TFLOP/s")._replace(headline=True),
        "spec.fp32": _theirs("Rated fp32 FMA", "TFLOP/s"),
    }
    for dtype in ("tf32", "fp16", "bf16", "fp8", "int8", "nvfp4"):
        rating = _theirs(f"Rated dense {dtype}", _rate_unit(dtype))
        table[f"spec.{dtype}"] = rating._replace(headline=dtype in _LEADING_DTYPES)
    for dtype in ("fp16", "fp8"):
        table[f"spec.{dtype}_fp16_acc"] = _theirs(f"Rated dense {dtype}, fp16 sums", "TFLOP/s")
    return table


def _memory() -> dict[str, Quantity]:
    table = {}
    levels = {"shared": "Shared memory", "l1": "L1", "l2": "L2", "l2_far": "Far L2", "dram": "DRAM"}
    for level, name in levels.items():
        table[f"latency.{level}"] = Quantity(f"{name} latency", "cycles")
        table[f"latency.{level}_ns"] = Quantity(f"{name} latency", "ns", level in ("l2", "dram"))
    return table | {
        "latency.chase": Quantity("Pointer chase", "cycles", axis=_FOOTPRINT),
        "latency.chase_ns": Quantity("Pointer chase", "ns", axis=_FOOTPRINT),
        "latency.chase_tma": Quantity("Pointer chase through TMA", "cycles", axis=_FOOTPRINT),
        "capacity.l1": Quantity("L1 capacity", "bytes"),
        "capacity.l2_near": Quantity("Near L2 capacity", "bytes"),
        "capacity.l2": Quantity("L2 capacity", "bytes"),
        "bandwidth.dram_read": Quantity("DRAM read", "GB/s", True, _DRAM),
        "bandwidth.dram_write": Quantity("DRAM write", "GB/s", False, _DRAM),
        "bandwidth.dram_copy": Quantity("DRAM copy", "GB/s", True, _DRAM),
        "bandwidth.dram_stream": _theirs("DRAM mixed stream", "GB/s", _DRAM),
        "bandwidth.l2": Quantity("L2 bandwidth", "GB/s", True),
        "bandwidth.l2_near": _theirs("L2 bandwidth, near side", "GB/s"),
        "bandwidth.l2_write": _theirs("L2 write", "GB/s"),
        "bandwidth.l2_per_clock": _theirs("L2 per clock", "B/clk"),
        "bandwidth.l1": Quantity("L1 bandwidth", "GB/s"),
        "bandwidth.l1_per_clock": Quantity("L1 per clock", "B/clk/SM"),
        "bandwidth.shared": Quantity("Shared memory bandwidth", "GB/s"),
        "bandwidth.shared_per_clock": Quantity("Shared memory per clock", "B/clk/SM"),
        "bandwidth.host_to_device": Quantity("Host to device", "GB/s"),
        "bandwidth.device_to_host": Quantity("Device to host", "GB/s"),
        "bandwidth.read": Quantity("Read bandwidth", "GB/s", axis=_FOOTPRINT),
        "topology.partitions": Quantity("L2 partitions", "count"),
        "topology.gpcs": Quantity("GPCs", "count"),
        "topology.crossing": Quantity("Partition crossing", "cycles"),
        "topology.crossing_loaded": _theirs("Die crossing under load", "cycles"),
        "topology.cluster_groups": Quantity(
            "Groups seen by clusters", "count", needs=Feature.CLUSTERS
        ),
        "topology.pingpong_near": _theirs("Atomic ping-pong, one side", "ns"),
        "topology.pingpong_far": _theirs("Atomic ping-pong, across", "ns"),
    }


def _copies() -> dict[str, Quantity]:
    table = {
        "copy.multicast.peak": Quantity("Multicast fill", "GB/s", needs=Feature.MULTICAST),
        "copy.dsmem.peak": Quantity("DSMEM peak", "GB/s", needs=Feature.CLUSTERS),
        "copy.dsmem.latency": Quantity("DSMEM latency", "cycles", needs=Feature.CLUSTERS),
    }
    for path, needs in (("ldgsts", Feature.CP_ASYNC), ("tma", Feature.TMA)):
        name = path.upper()
        for suffix, quantity in {
            "peak": Quantity(f"{name} from DRAM", "GB/s", True, _DRAM),
            "saturation": Quantity(f"{name} in flight for 90%", "bytes"),
            "latency": Quantity(f"{name} latency, one SM alone", "cycles"),
            "throughput": Quantity(f"{name} throughput", "GB/s", axis=_IN_FLIGHT),
            "loaded_latency": Quantity(f"{name} latency under load", "cycles", axis=_IN_FLIGHT),
        }.items():
            table[f"copy.{path}.{suffix}"] = quantity._replace(needs=needs)
    return table


def _instructions(dtype: str) -> dict[str, Quantity]:
    table, unit = {}, _rate_unit(dtype)
    for instruction, needs in _INSTRUCTIONS.items():
        name = f"{instruction.replace('_', '.')} {dtype}"
        if instruction == "mma_sync" and dtype in ("mxfp8", "fp6", "fp4", "mxfp4", "nvfp4"):
            needs = Feature.MMA_SYNC_BLOCK_SCALED
        elif (instruction, dtype) == ("mma_sync", "fp8"):
            needs = Feature.MMA_SYNC_FP8
        elif (instruction, dtype) == ("tcgen05", "int8"):
            needs = Feature.TCGEN05_INT8
        for suffix, quantity in {
            "peak": Quantity(f"{name} peak", unit, ratings=_ratings_of(dtype)),
            "per_clock": Quantity(f"{name} per clock", "FLOP/clk/SM"),
            "latency": Quantity(f"{name} latency", "cycles"),
            "interval": Quantity(f"{name} issue interval", "cycles"),
            "saturation": Quantity(f"{name} least for 90%", "count"),
            "sustained": Quantity(f"{name} sustained", unit, ratings=_ratings_of(dtype)),
            "power": Quantity(f"{name} power", "W"),
            "peak_fp16_acc": _theirs(f"{name}, fp16 sums", unit, (f"spec.{dtype}_fp16_acc",)),
            "per_clock_fp16_acc": _theirs(f"{name} per clock, fp16 sums", "FLOP/clk/SM"),
            "rate": Quantity(f"{name} rate", "FLOP/clk/SM", axis=_N),
            "cycles": Quantity(f"{name} latency", "cycles", axis=_N),
        }.items():
            table[f"mma.{instruction}.{dtype}.{suffix}"] = quantity._replace(needs=needs)
    return table


def _gemms(dtype: str) -> dict[str, Quantity]:
    unit, ratings = _rate_unit(dtype), _ratings_of(dtype)
    layer = f"{dtype} layer" + ("" if dtype == "bf16" else " + quantising")
    table = {
        "peak": Quantity(f"{dtype} GEMM", unit, dtype in (*_LEADING_DTYPES, "fp32"), ratings),
        "sustained": Quantity(f"{dtype} GEMM, sustained", unit, False, ratings),
        "efficiency": Quantity(f"{dtype} GEMM per joule", unit.replace("/s", "/J")),
        "capped": _theirs(f"{dtype} GEMM, power lowered", unit, ratings),
        "fp4_output": _theirs(f"{dtype} GEMM, 4-bit output", unit, ratings),
        "layer": _theirs(layer, unit, ratings),
        "roofline": Quantity(f"{dtype} GEMM", unit, axis=_INTENSITY),
        "fp4_output_roofline": Quantity(f"{dtype} GEMM, 4-bit output", unit, axis=_INTENSITY),
        "layer_roofline": Quantity(layer, unit, axis=_INTENSITY),
    }
    scaled = dtype.startswith(("mx", "nv")) or dtype in ("fp6", "fp4")
    needs = Feature.BLOCK_SCALED if scaled else Feature.FP8 if dtype == "fp8" else None
    return {
        f"gemm.{dtype}.{suffix}": quantity._replace(
            needs=needs, runnable=quantity.runnable and dtype not in _NO_GEMM_PROBE
        )
        for suffix, quantity in table.items()
    }


QUANTITIES = _rated() | _memory() | _copies()
for _dtype in _DTYPES:
    QUANTITIES |= _instructions(_dtype) | _gemms(_dtype)


def is_rating(key: str) -> bool:
    return key.startswith(f"{RATINGS}.")
