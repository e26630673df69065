"""The builds of sm_12x's kernel. Hopper's have the same tiles and stages, to prove them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from microbench.core.units import KIB
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost
from microbench.suites.gemm.tilings.tiling import WIDEST_STORE, Tiling

MMA_M, MMA_N, MMA_K_BYTES, WARPS = 16, 8, 32, 8
OPCODES = {
    "bf16": "HMMA.16816.F32.BF16",
    "fp8": "QMMA.SF.16832.F32.E4M3.E4M3.E8",
    "mxfp8": "QMMA.SF.16832.F32.E4M3.E4M3.E8",
    "mxfp4": "OMMA.SF.16864.F32.E2M1.E2M1.E8",
    "nvfp4": "OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X",
}
# An SM's dense bf16 operations in a cycle. Narrower dtypes take as long for each byte of K, and so
# does the emulation, whose four instructions for one run on Hopper's four times faster units.
BF16_OPERATIONS = 1024
# The emulation takes this many times as long to expand its operands as to copy them, on an H100.
EXPANSION = 7
HOPPER = cost.Card(132, cost.USUAL_DRAM_GB_S)


@dataclass(frozen=True, kw_only=True)
class MmaSync(Tiling):
    instruction = "mma_sync"
    threads = 384
    staging_bytes = 16 * KIB
    shared_limit = 99 * KIB

    warp_m: int
    emulated: bool = False

    @property
    def warp_n(self) -> int:
        return self.m * self.n // WARPS // self.warp_m

    @property
    def store_columns(self) -> int:
        return min(self.warp_n, WIDEST_STORE)

    @property
    def special(self) -> Mapping[str, int]:
        return {"warp_m": self.warp_m, "warp_n": self.warp_n, "emulated": self.emulated}

    @property
    def loop(self) -> Mapping[str, int]:
        steps = self.row_bytes // MMA_K_BYTES
        multiplies = steps * (self.warp_m // MMA_M) * (self.warp_n // MMA_N)
        loads = {"LDSM": steps * (self.warp_m + self.warp_n) // MMA_M}
        if self.emulated:
            return {OPCODES["bf16"]: 4 * multiplies, **loads}
        return {OPCODES[self.dtype]: multiplies, **loads}

    @property
    def multiply_cycles(self) -> float:
        return self.m * self.n * self.row_bytes / BF16_OPERATIONS

    @property
    def operand_cycles(self) -> float:
        """Each warp copies its own rows of A and B."""
        return WARPS * (self.warp_m + self.warp_n) * self.row_bytes / 128

    @property
    def loop_cycles(self) -> float:
        if self.emulated:  # The same warps expand and multiply, so the two add up.
            return EXPANSION * self.operand_cycles + self.multiply_cycles
        return super().loop_cycles

    @property
    def remark(self) -> str:
        return "expanded to bf16" if self.emulated else ""


def builds(dtype: str, emulated: bool) -> list[Tiling]:
    """All of them, the largest first."""
    build = partial(MmaSync, dtype=dtype, emulated=emulated)
    if dtype == "mxfp8":  # A tile of its scales spans rows of 128 bytes.
        return [build(m=128, n=128, warp_m=32), build(m=64, n=64, warp_m=16)]
    return [
        # Rows of 128 bytes would leave these one stage or two.
        build(m=256, n=128, warp_m=64, row_bytes=64),
        build(m=192, n=128, warp_m=48, row_bytes=64),
        build(m=128, n=128, warp_m=32, row_bytes=64),
        build(m=64, n=64, warp_m=16),
    ]


def tilings(gemm: Gemm, emulated: bool, cold: bool) -> list[Tiling]:
    """Those to build, which happens before the number of SMs is known."""
    every = builds(gemm.dtype, emulated)
    # A tile is of no use where a lower one holds all the rows.
    useful = [each for each, lower in pairwise(every) if gemm.m > lower.m] + every[-1:]
    if not emulated:
        return useful
    # The emulation is slow to compile, and its rate says nothing of any card. So a case builds one.
    return [cost.ranked(useful, gemm, HOPPER, cold)[0].tiling]
