"""The builds of Hopper's kernel."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product

from microbench.core.dtypes import DTYPES
from microbench.core.units import KIB
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings import cost
from microbench.suites.gemm.tilings.tiling import BARRIER_BYTES, MOST_STAGES, Tiling

MMA_M, MMA_K_BYTES, GROUP_THREADS = 64, 32, 128
OPCODES = {"bf16": "HGMMA.{}.F32.BF16", "fp8": "QGMMA.{}.F32.E4M3.E4M3"}
# The widest tile of each height that registers allow, without promoting and with.
WIDEST = {64: (208, 192), 128: (256, 192), 192: (192, 112), 256: (160, 128)}
# Clusters leave SMs unused, so large ones pay only on tiles this low, which load the most.
TALLEST = {(1, 1): 256, (2, 1): 256, (1, 2): 256, (4, 1): 128, (4, 2): 64}
STAGGERED_FROM = 128 * 80  # Outputs. Fewer are stored too soon to be worth hiding.
# Kernels are built before the GPU is known: so many for each of the H200 and H100 SXM, and of the
# H100 PCIe and H20. Any other card chooses among these.
BUILT_FOR = {
    cost.Card(132, 4800): 5,
    cost.Card(132, 3350): 4,
    cost.Card(114, 2000): 1,
    cost.Card(78, 4000): 1,
}
SHORTLIST = 48  # Of the first card's builds, that are tried on the others.


@dataclass(frozen=True, kw_only=True)
class Wgmma(Tiling):
    instruction = "wgmma"
    shared_limit = 227 * KIB

    promote: bool = False

    @property
    def warpgroups(self) -> int:
        """That multiply."""
        return 2 if self.m == 4 * MMA_M else self.m // MMA_M

    @property
    def slabs(self) -> int:
        """Of 64 rows, that one warpgroup multiplies."""
        return self.m // MMA_M // self.warpgroups

    @property
    def threads(self) -> int:
        return (1 + max(2, self.warpgroups)) * GROUP_THREADS

    @property
    def store_columns(self) -> int:
        """A swapped box has a row of D for each column, so it has no width to prefer."""
        if self.n % 32 == 0 and not self.swapped:
            return super().store_columns
        # A box of each warp must fit the room that the stages leave.
        widest = {192: 80, 256: 128 if self.n <= 128 else 64}.get(self.m, 128)
        return math.ceil(self.n / math.ceil(self.n / widest) / 8) * 8

    @property
    def staging_bytes(self) -> int:
        """What the stages leave, up to a whole tile. It holds at least a box of each warp."""
        boxes = 2 * self.warpgroups * MMA_M * self.store_columns
        tile = boxes * self.slabs * math.ceil(self.n / self.store_columns)
        room = self.shared_limit - BARRIER_BYTES
        least = min(tile, 32 * KIB // boxes * boxes) if self.m * self.n <= 128 * 256 else boxes
        left = room - min(MOST_STAGES, (room - least) // self.stage_bytes) * self.stage_bytes
        return min(tile, left - left % boxes)

    @property
    def round_stages(self) -> int:
        """That one turn of the loop takes. A lone warpgroup that promotes has no other to keep the
        tensor cores busy, so it overlaps its own stages where registers allow."""
        return 4 if self.promote and self.warpgroups == 1 and self.n <= 128 else 1

    @property
    def special(self) -> Mapping[str, int]:
        # Warpgroups that promote take turns at the tensor cores as it is.
        together = self.promote or self.grouped or self.warpgroups == 1
        staggered = not together and self.m * self.n >= STAGGERED_FROM
        return {"promote": self.promote, "round_stages": self.round_stages, "staggered": staggered}

    @property
    def loop(self) -> Mapping[str, int]:
        slabs = self.slabs * self.round_stages
        opcode = OPCODES[self.dtype].format(
            f"{MMA_M}x{self.n}x{MMA_K_BYTES * 8 // DTYPES[self.dtype].bits}"
        )
        # More waits than these would mean that the assembler has serialised the wgmmas.
        counts = {opcode: slabs * self.row_bytes // MMA_K_BYTES, "WARPGROUP.DEPBAR": 1}
        if self.promote:
            counts |= {"WARPGROUP.DEPBAR": slabs, "FADD": slabs * self.n // 2}
        return counts

    @property
    def operand_cycles(self) -> float:
        """Every 64 rows read all of B."""
        return self.m // MMA_M * (MMA_M + self.n) * self.row_bytes / 128

    @property
    def loop_cycles(self) -> float:
        """Promoting adds to a warpgroup's own time what its wgmmas and additions do not overlap."""
        per_column = 0.4 if self.round_stages > 1 else 1 if self.warpgroups > 1 else 2.5
        return super().loop_cycles + self.promote * per_column * self.slabs * self.n


def _widths(rows: int, sharers: int, step: int, widest: int) -> set[int]:
    """For each number of tiles that can cover `rows`, the narrowest that does."""
    counts = {math.ceil(rows / sharers / width) for width in range(step, widest + 1, step)}
    return {math.ceil(rows / sharers / count / step) * step for count in counts}


def _clusters(rows: int, m: int, swapped: bool) -> Iterator[tuple[int, int]]:
    """Those in which no block or warpgroup is always idle. Four share only the tokens."""
    for (down, across), tallest in TALLEST.items():
        if rows > max(m * (down - 1), m - MMA_M) and m <= tallest and (down <= 2 or swapped):
            yield down, across


def shapes(gemm: Gemm, promote: bool) -> Iterator[Wgmma]:
    """Every build that could be the best for this product."""
    # Unless swapped, a narrower step would store parts of sectors.
    sides = ((False, gemm.m, gemm.n, 16), (True, gemm.n, gemm.m, 8))
    for (swapped, a, b, step), (m, widest) in product(sides, WIDEST.items()):
        build = partial(Wgmma, dtype=gemm.dtype, promote=promote, m=m, swapped=swapped)
        for down, across in _clusters(a, m, swapped):
            for n in sorted(_widths(b, across, step, widest[promote])):
                wasteful = b <= n * (across - 1) or (n < 24 and b > 2 * n)
                spills = promote and (m, n, down * across) == (256, 112, 1)
                if not (wasteful or spills):
                    yield build(n=n, cluster_m=down, cluster_n=across)


@lru_cache(maxsize=4096)
def tilings(gemm: Gemm, fast_accumulate: bool, cold: bool) -> list[Tiling]:
    """Those to build."""
    every: list[Tiling] = [*shapes(gemm, gemm.dtype == "fp8" and not fast_accumulate)]
    likely = every
    chosen: list[Tiling] = []
    for card, most in BUILT_FOR.items():
        ways = cost.best_ways(cost.ranked(likely, gemm, card, cold))
        chosen += [each.tiling for each in cost.varied(ways, most)]
        likely = [each.tiling for each in ways[:SHORTLIST]]
    # Which operand a pair should share can decide by a tenth, and the estimate cannot tell.
    best = chosen[0]
    turned = replace(best, cluster_m=best.cluster_n, cluster_n=best.cluster_m)
    return list(dict.fromkeys([*chosen, turned] if turned in every else chosen))
