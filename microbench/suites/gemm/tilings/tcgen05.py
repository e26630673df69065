"""The builds of datacenter Blackwell's kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from microbench.core.dtypes import DTYPES
from microbench.core.formats.scale_layout import TILE_BYTES
from microbench.core.units import KIB
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost
from microbench.suites.gemm.tilings.tiling import Tiling

LANES, MMA_K_BYTES = 128, 32
OPCODES = {
    "bf16": "UTCHMMA",
    "fp8": "UTCQMMA",
    "mxfp8": "UTCQMMA",
    "mxfp4": "UTCOMMA",
    "nvfp4": "UTCOMMA",
}
K96_BYTES, K96_STAGES = 48, 3  # Eight MMAs span that many stages.
# An SM's dense bf16 operations in a cycle. Narrower dtypes take as long for each byte of K.
BF16_OPERATIONS = 8192
# Kernels are built before the GPU is known: so many for a B200, of those whose estimate is within
# this factor of the best. Any other card chooses among these.
B200, MOST_BUILT, WORTH_BUILDING = cost.Card(148, 8000), 2, 1.1


@dataclass(frozen=True, kw_only=True)
class Tcgen05(Tiling):
    """With `cluster_m` 2, the two blocks are a pair, and one MMA multiplies both of their tiles."""

    instruction = "tcgen05"
    threads = 192
    staging_bytes = 32 * KIB
    shared_limit = 227 * KIB

    k96: bool = False

    @property
    def paired(self) -> bool:
        return self.cluster_m == 2

    @property
    def b_rows(self) -> int:
        return self.n // self.cluster_m

    @property
    def special(self) -> Mapping[str, int]:
        return {"k96": True} if self.k96 else {}

    @property
    def joined_stages(self) -> int:
        return K96_STAGES if self.k96 else 1

    @property
    def loop(self) -> Mapping[str, int]:
        copies = (self.scale_bytes(self.m) + self.scale_bytes(self.n)) // TILE_BYTES
        mma = OPCODES[self.dtype] + ".2CTA" * self.paired
        stages, each = self.joined_stages, K96_BYTES if self.k96 else MMA_K_BYTES
        return {mma: stages * self.row_bytes // each, "UTCCP": stages * copies, "UTCBAR": stages}

    @property
    def multiply_cycles(self) -> float:
        faster = K96_BYTES / MMA_K_BYTES if self.k96 else 1
        return LANES * self.n * self.row_bytes / BF16_OPERATIONS / faster

    @property
    def remark(self) -> str:
        remarks = {"blocks in pairs": self.paired, "K=96": self.k96}
        return ", ".join(remark for remark, holds in remarks.items() if holds)


def builds(dtype: str, has_k96: bool) -> list[Tiling]:
    """All of them. An MMA has 128 lanes for A however few its rows, so few tokens go into B."""
    build = partial(Tcgen05, dtype=dtype, m=LANES)
    wide = [
        build(n=256, cluster_m=2),
        build(n=256, cluster_m=2, cluster_n=2),
        build(n=128, cluster_m=2),
        build(n=128, cluster_m=2, swapped=True),
    ]
    if has_k96 and DTYPES[dtype].bits == 4:
        # K=96 pads K to a multiple of 768, so on a short K the usual instruction may still win.
        wide = [*(replace(each, k96=True) for each in wide), wide[0]]
    # The kernel finds B's scales only for whole and half tiles of 128 rows.
    narrow = (64,) if DTYPES[dtype].block else (64, 16)
    return [*wide, *(build(n=n, swapped=True) for n in narrow)]


def tilings(gemm: Gemm, has_k96: bool, cold: bool) -> list[Tiling]:
    """Those to build. There is no fast accumulation to choose: tcgen05 keeps every sum in fp32."""
    ways = cost.best_ways(cost.ranked(builds(gemm.dtype, has_k96), gemm, B200, cold))
    slowest = WORTH_BUILDING * ways[0].microseconds
    return [each.tiling for each in ways[:MOST_BUILT] if each.microseconds <= slowest]
