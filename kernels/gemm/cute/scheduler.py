"""Which output tiles a persistent block computes, in an order that suits the L2.

A cluster takes every (number of clusters)-th place of a path through the output. The path runs
along bands of `band` rows of clusters, a column at a time, and turns round at the end of each.
The tiles in flight together then form a block that is near square, which reads the fewest operands
from DRAM, and the next wave shares one side of it.
"""

from dataclasses import dataclass

import cutlass
from cutlass import Int32, Uint32, cute

from .config import Config


@dataclass(frozen=True)
class Schedule:
    config: Config
    rows: Int32  # Of cluster tiles.
    columns: Int32
    band: Int32

    @property
    def rank(self) -> Int32:
        """This block's place in its cluster, which counts down M first."""
        return _divide(cute.arch.block_idx()[0], self.config.cluster)[1]

    @property
    def leader(self) -> Int32:
        """The rank of the first block of this block's group."""
        return self.rank & -self.config.group

    @property
    def _cluster(self) -> Int32:
        return _divide(cute.arch.block_idx()[0], self.config.cluster)[0]

    @property
    def _clusters(self) -> Int32:
        return _divide(cute.arch.grid_dim()[0], self.config.cluster)[0]

    @property
    def tiles(self) -> Int32:
        """How many this block computes. No launch has more clusters than cluster tiles."""
        return _divide(self.rows * self.columns - 1 - self._cluster, self._clusters)[0] + 1

    def origin(self, turn: Int32) -> tuple[Int32, Int32]:
        """The first row and column of this block's tile number `turn`."""
        config = self.config
        band, along = _divide(self._cluster + turn * self._clusters, self.band * self.columns)
        column, row = _divide(along, cutlass.min(self.band, self.rows - band * self.band))
        column = Int32(cutlass.select_(band & 1 == 1, self.columns - 1 - column, column))
        across, down = _divide(self.rank, config.cluster_m)
        return (
            ((band * self.band + row) * config.cluster_m + down) * config.tile_m,
            (column * config.cluster_n + across) * config.tile_n,
        )


def _divide(value: Int32, by: Int32 | int) -> tuple[Int32, Int32]:
    """Unsigned, which takes half the instructions."""
    quotient = Int32(Uint32(value) // Uint32(by))
    return quotient, value - quotient * by
