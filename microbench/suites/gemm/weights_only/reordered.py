"""NVFP4 weights in the order of kernels/gemm/weights_only/layout.cuh."""

import math
from collections.abc import Callable

import numpy as np

from microbench.compiler.kernel import Kernel
from microbench.core.formats.block_scaled import BLOCK_SCALED
from microbench.harness.bench import Bench
from microbench.suites.gemm import matrix

REORDER = Kernel("gemm/weights_only/reorder.cu", "reorder_weights")
SLAB_ROWS, UNIT_K = 64, 64
UNIT_BYTES = SLAB_ROWS * UNIT_K // 2 + SLAB_ROWS * UNIT_K // 16
# The last step of K may read on past the last slab.
MOST_STAGE_UNITS = 8


def units(rows: int, columns: int) -> int:
    return math.ceil(rows / SLAB_ROWS) * math.ceil(columns / UNIT_K) + MOST_STAGE_UNITS - 1


class ReorderedWeights(matrix.QuantisedMatrix):
    """Only `reordered` is rotated. The checks read the weights as they were quantised."""

    def __init__(self, bench: Bench, rows: int, columns: int, copies: int) -> None:
        super().__init__(bench, BLOCK_SCALED["nvfp4"], rows, columns)
        self.reordered = matrix.Rotated(bench, units(rows, columns) * UNIT_BYTES, copies)

    def quantise(self, tensor_scale: Callable[[float], np.float32]) -> None:
        super().quantise(tensor_scale)
        self.reorder()

    def reorder(self) -> None:
        shape = (self.rows, self.columns)
        arguments = (self.values[0], self.scales[0], *shape, self.reordered[0], units(*shape))
        matrix.run(self.bench, REORDER.file, REORDER.name, *arguments)
        self.reordered.replicate()
