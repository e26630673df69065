"""The operands and output of one GEMM, and the checks that any backend must pass on them."""

import math

import numpy as np
from numpy.typing import NDArray

from microbench.core.formats.block_scaled import BLOCK_SCALED, relative_error
from microbench.core.formats.minifloat import Floats
from microbench.core.outcomes import Skip
from microbench.core.units import size
from microbench.harness.bench import Bench
from microbench.harness.context import POISON
from microbench.harness.stopwatch import Launch
from microbench.harness.timing import LONGEST_BATCH
from microbench.suites.gemm.matrix import Matrix, QuantisedMatrix, Rows
from microbench.suites.gemm.model import WEIGHTS_ONLY, Gemm
from microbench.suites.gemm.weights_only.reordered import ReorderedWeights

# Relative error on random data. It comes from rounding the output, or for tf32 the inputs.
TOLERANCES = {"fp64": 1e-12, "fp32": 4e-3, "fp16": 1e-3, "bf16": 5e-3, "int32": 0.0}
FAST_ACCUMULATE_TOLERANCE = 2e-2
# Tensor cores truncate as they accumulate, so past this K the error grows with it.
TOLERATED_K = 16384
# Primes, so that a tile of any usual size in the wrong place holds other values.
PERIODS = (61, 67)
SAMPLED_ROWS = 16
COLD_L2_MULTIPLE = 4


def cold_copies(weight_bytes: float, l2_bytes: int) -> int:
    """How many copies of the weights it takes for each to come from DRAM."""
    copies = math.ceil(COLD_L2_MULTIPLE * l2_bytes / weight_bytes)
    if copies > LONGEST_BATCH:
        least = size(COLD_L2_MULTIPLE * l2_bytes / LONGEST_BATCH)
        raise Skip(f"cold weights must be at least {least}; these are {size(weight_bytes)}")
    return copies


def element_types(dtype: str) -> tuple[str, str]:
    """Of the activations and of the weights."""
    stored = "fp32" if dtype == "tf32" else dtype
    return ("bf16", "nvfp4") if dtype == WEIGHTS_ONLY else (stored, stored)


def memory_need(gemm: Gemm, copies: int) -> float:
    operands = zip(element_types(gemm.dtype), (gemm.m, gemm.n), strict=True)
    unquantised = sum(2 * rows * gemm.k for element, rows in operands if element in BLOCK_SCALED)
    return gemm.least_bytes + (copies - 1) * gemm.weight_bytes + unquantised


def new_operand(
    bench: Bench, element: str, rows: int, k: int, copies: int
) -> Matrix | QuantisedMatrix:
    if element in BLOCK_SCALED:
        return QuantisedMatrix(bench, BLOCK_SCALED[element], rows, k, copies)
    return Matrix(bench, element, rows, k, copies)


def small_integers(operand: Matrix | QuantisedMatrix, period: int) -> NDArray[np.int8]:
    """One period of rows that the operand holds exactly, and whose products sum exactly."""
    rng, rows, k = operand.bench.rng, min(operand.rows, period), operand.columns
    pattern = rng.integers(-1, 2, (rows, k), dtype=np.int8)
    if isinstance(operand, QuantisedMatrix):
        format = operand.format
        # Each block then has one of two power-of-two scales, so a misplaced scale shows.
        factors = 3 * rng.integers(1, 3, (rows, k // format.block), dtype=np.int8)
        pattern *= np.repeat(factors, format.block, axis=1)
    return pattern


def product_error(got: Floats, a: Floats, b: Floats) -> float:
    """How far `got` is from a · bᵀ, as a share of its size."""
    exact = a @ b.T
    # A few outputs can all be near zero by chance, which their typical size cannot.
    typical = math.sqrt((a**2).sum(axis=0) @ (b**2).sum(axis=0))
    return float(np.linalg.norm(got - exact)) / (max(float(np.linalg.norm(exact)), typical) or 1)


class Operands:
    """With `reordered`, NVFP4 weights are also kept in the order that Hopper's kernel reads."""

    def __init__(self, bench: Bench, gemm: Gemm, copies: int = 1, reordered: bool = False) -> None:
        self.bench, self.gemm, self.copies = bench, gemm, copies
        activations, weights = element_types(gemm.dtype)
        self.a = new_operand(bench, activations, gemm.m, gemm.k, 1)
        self.b = (
            ReorderedWeights(bench, gemm.n, gemm.k, copies)
            if reordered
            else new_operand(bench, weights, gemm.n, gemm.k, copies)
        )
        self.d = Matrix(bench, gemm.product, gemm.m, gemm.n)
        self._seeds = [int(seed) for seed in bench.rng.integers(2**62, size=2)]
        self._a_rows, self._b_rows = self._sample(gemm.m), self._sample(gemm.n)

    def _sample(self, rows: int) -> Rows:
        return np.unique([0, rows - 1, *self.bench.rng.integers(rows, size=SAMPLED_ROWS - 2)])

    @property
    def alpha(self) -> float:
        return float(self.a.tensor_scale) * float(self.b.tensor_scale)

    def poison_output(self) -> None:
        self.bench.gpu.fill(self.d.values[0], POISON)

    def fill(self, fill: str) -> None:
        for operand, seed in zip((self.a, self.b), self._seeds, strict=True):
            if fill == "zeros":
                operand.fill_periodic(np.zeros((1, self.gemm.k), np.int8))
            else:
                operand.fill_normal(seed)

    def check_exact(self, launch: Launch) -> None:
        """Proves the count: on small integers, one lost term or tile changes the answer.

        The operands' rows repeat, so the CPU multiplies one period and every output is compared.
        """
        m, n = self.gemm.m, self.gemm.n
        a, b = small_integers(self.a, PERIODS[0]), small_integers(self.b, PERIODS[1])
        self.a.fill_periodic(a)
        self.b.fill_periodic(b)
        self.poison_output()
        launch(self.copies - 1)
        matches = self.d.count_matches(a.astype(np.float32) @ b.astype(np.float32).T)
        self.bench.check_equal("every output equals the CPU's on small integers", matches, m * n)

    def check_sampled(self, when: str, fast_accumulate: bool) -> float:
        """Compares sampled outputs with a float64 product of the operands as they are stored."""
        a, b = self.a.read(self._a_rows), self.b.read(self._b_rows)
        got = self.d.read(self._a_rows)[:, self._b_rows]
        error = product_error(got, a, b)
        tolerance = FAST_ACCUMULATE_TOLERANCE if fast_accumulate else TOLERANCES[self.d.element]
        self.bench.check_within(
            f"{got.size} outputs against float64, {when}",
            error,
            tolerance * max(1, self.gemm.k / TOLERATED_K),
        )
        return error

    def quantisation_error(self) -> float | None:
        """Of the product, against that of the operands before they were quantised."""
        if isinstance(self.b, Matrix):
            return None
        a = self.a if isinstance(self.a, Matrix) else self.a.source
        exact = a.read(self._a_rows) @ self.b.source.read(self._b_rows).T
        return relative_error(self.d.read(self._a_rows)[:, self._b_rows], exact)
