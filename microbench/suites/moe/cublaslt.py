"""NVIDIA's two ways to run many experts in one call."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from microbench.compiler.kernel import Kernel
from microbench.core.arch import Arch, Feature
from microbench.core.dtypes import DTYPES
from microbench.core.formats.scale_layout import TILE_ROWS
from microbench.core.outcomes import Skip
from microbench.core.records import Axes
from microbench.harness.bench import Bench
from microbench.harness.context import DeviceArray
from microbench.suites.gemm.backend import Candidate
from microbench.suites.gemm.known_faults import known_fault
from microbench.suites.gemm.matmul import WORKSPACE_BYTES, Matmul, Pointers
from microbench.suites.moe import operands as preparing
from microbench.suites.moe.backend import MoeBackend, moe_axes
from microbench.suites.moe.metrics import BATCHED, NEEDS
from microbench.suites.moe.model import Grouped
from microbench.suites.moe.operands import MOST_EXPERTS, Operands
from microbench.suites.moe.tiled import WARP

GROUPED = "cublaslt"
LOCATE_GROUPS = Kernel("moe/groups.cu", "locate_groups", whole={r"STG\.E\.64": 5})
# From these versions of cuBLAS on, NVIDIA's own TransformerEngine uses the grouped call.
LEAST_ON_HOPPER = {"bf16": (13, 4), "fp8": (13, 5)}
LEAST_ON_BLACKWELL = {"bf16": (13, 3), "fp8": (13, 3), "nvfp4": (13, 4)}


class BatchedMatmul(Matmul):
    """Equal groups, one after another in memory. So are their scales."""

    def __init__(self, operands: Operands, workspace: int) -> None:
        grouped = self._grouped = operands.grouped
        each = grouped.dense._replace(m=grouped.sizes[0])
        super().__init__(each, False, workspace, operands.bench.gpu.stream.ptr)

    def _new_layout(self, data_type: int, rows: str, columns: str) -> int:
        lt, layout = self._lt, super()._new_layout(data_type, rows, columns)
        stride = getattr(self._gemm, rows) * getattr(self._gemm, columns)
        for name, value in (
            ("BATCH_COUNT", self._grouped.experts),
            ("STRIDED_BATCH_OFFSET", stride),
        ):
            key = lt.MatrixLayoutAttribute[name]
            held = np.array(value, lt.get_matrix_layout_attribute_dtype(key))
            lt.matrix_layout_set_attribute(layout, key, held.ctypes.data, held.nbytes)
        return layout


class GroupedMatmul(Matmul):
    """The shape of each group, and the pointers to its matrices, are arrays in GPU memory."""

    def __init__(self, operands: Operands, workspace: int) -> None:
        grouped, gpu = operands.grouped, operands.bench.gpu
        n, k = (gpu.upload(np.full(grouped.experts, size, np.int32)) for size in grouped[1:3])
        self._sizes = {"m": operands.sizes, "n": n, "k": k}
        usual = grouped.dense._replace(m=math.ceil(grouped.rows / grouped.experts))
        super().__init__(usual, False, workspace, gpu.stream.ptr)

    def _new_layout(self, data_type: int, rows: str, columns: str) -> int:
        arrays = (self._sizes[name].data.ptr for name in (rows, columns, rows))
        return int(self._lt.grouped_matrix_layout_create(data_type, len(self._sizes["m"]), *arrays))

    def _hints(self) -> dict[str, NDArray[Any]]:
        # The library refuses the 32 bits that its header and nvmath give for these.
        return {
            "GROUPED_DESC_D_AVERAGE_ROWS": np.array(self._gemm.n, np.int64),
            "GROUPED_DESC_D_AVERAGE_COLS": np.array(self._gemm.m, np.int64),
            "GROUPED_AVERAGE_REDUCTION_DIM": np.array(self._gemm.k, np.int64),
        }


def locator(operands: Operands, arrays: DeviceArray) -> Callable[[int], Pointers]:
    """Returns what launches the kernel that finds each group's matrices, and points at `arrays`,
    where it writes their addresses."""
    bench, (dtype, n, k, sizes) = operands.bench, operands.grouped
    locate = bench.load(LOCATE_GROUPS)
    values = k * DTYPES[dtype].bits // 8
    pitches = [
        values,
        values,
        2 * n,
        *(each.tiled[0].nbytes // each.rows for each in operands.scales),
    ]

    def located(turn: int) -> Pointers:
        matrices = np.zeros((len(arrays), 2), np.uint64)
        matrices[: len(pitches)] = list(zip(operands.addresses(turn), pitches, strict=True))
        arguments = [np.uint64(operands.sizes.data.ptr), np.uint32(len(sizes)), np.uint32(n)]
        threads = math.ceil(len(sizes) / WARP) * WARP
        locate.launch_early(1, threads, [*arguments, *matrices, np.uint64(arrays.data.ptr)])
        return Pointers(*(array.data.ptr for array in arrays))._replace(alpha=operands.alpha)

    return located


class Cublaslt(MoeBackend):
    """A grouped GEMM through cuBLASLt's grouped call, or on equal groups through its batched call.

    It counts the weights of used experts, and 2·n·k operations a row. The grouped call is timed
    with the small kernel that turns the sizes of the groups into pointers.
    """

    name = "moe.library"
    axes = moe_axes(GROUPED, BATCHED, default=(GROUPED, BATCHED))
    scratch_bytes = WORKSPACE_BYTES
    checked_by = {
        Feature.BLOCK_SCALED: "The library calls are run against a model written from cuBLAS's "
        "documentation. The grouped call has not run on any GPU, Hopper included, in any dtype"
    }

    def meaningless(self, axes: Axes) -> str | None:
        rows, experts = int(axes["tokens"]) * int(axes["top_k"]), int(axes["experts"])
        if axes["backend"] == BATCHED and (axes["routing"] != "even" or rows % experts):
            return f"{BATCHED} needs routing=even, and tokens × top_k to be a multiple of experts"
        return None

    def needs(self, axes: Axes) -> Iterable[Feature]:
        return filter(None, [NEEDS[str(axes["dtype"])]])

    def unsupported(self, axes: Axes, arch: Arch) -> str | None:
        grouped = Grouped.of(axes)
        if axes["backend"] == GROUPED:
            if not arch.has(Feature.WGMMA) and not arch.has(Feature.TCGEN05):
                return f"needs cuBLASLt's grouped call, which {arch.target} does not have"
        elif grouped.dtype == "nvfp4" and (grouped.sizes[0] % TILE_ROWS or grouped.n % TILE_ROWS):
            return f"needs n and an expert's rows to be multiples of {TILE_ROWS}, for batched nvfp4"
        return super().unsupported(axes, arch)

    def kernels(self, axes: Axes, arch: Arch) -> list[Kernel]:
        locating = [LOCATE_GROUPS] if axes["backend"] == GROUPED else []
        return preparing.kernels(str(axes["dtype"])) + locating

    def measure(self, axes: Axes, bench: Bench) -> None:
        grouped, version = Grouped.of(axes), bench.gpu.software["cublaslt"]
        if axes["backend"] == GROUPED:
            hopper = bench.device.arch.has(Feature.WGMMA)
            least = (LEAST_ON_HOPPER if hopper else LEAST_ON_BLACKWELL)[grouped.dtype]
            if tuple(map(int, version.split("."))) < least:
                wanted = ".".join(map(str, least))
                raise Skip(
                    f"needs cuBLAS {wanted} for a grouped call in {grouped.dtype} on this GPU, and "
                    f"{version} is installed. Use the cu13 extra, and "
                    f"`pip install 'nvidia-cublas>={wanted}'`"
                )
        if fault := known_fault(grouped.dense, bench.device, version):
            raise Skip(fault)
        super().measure(axes, bench)

    @contextmanager
    def candidates(self, operands: Operands) -> Iterator[list[Candidate]]:
        bench = operands.bench
        batched = bench.result.axes["backend"] == BATCHED

        def in_order(turn: int) -> Pointers:
            return Pointers(*operands.addresses(turn))._replace(alpha=operands.alpha)

        def launch(algorithm: int, turn: int) -> None:
            matmul.run(algorithm, pointers(turn))

        arrays = bench.gpu.zeros((5, MOST_EXPERTS), np.uint64)
        pointers = in_order if batched else locator(operands, arrays)
        workspace = bench.gpu.zeros(WORKSPACE_BYTES)
        bench.note(library=f"cuBLASLt {bench.gpu.software['cublaslt']}")
        with (BatchedMatmul if batched else GroupedMatmul)(operands, workspace.data.ptr) as matmul:
            yield [
                Candidate(matmul.describe(algorithm), partial(launch, algorithm))
                for algorithm in range(matmul.find_algorithms(pointers(0)))
            ]
