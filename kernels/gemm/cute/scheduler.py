"""Which output tiles a persistent block computes, in an order that suits the L2."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import cutlass
from cutlass import Int32, Int64, Uint32, cute, select_

from . import ptx
from .config import Config
from .partials import Share, part_bytes, tag_bytes

WORD_BYTES, TILE_BYTES = 4, 32


class Tile(NamedTuple):
    """One block's outputs. It is laid out as `Tile` in kernels/moe/tiles.cuh."""

    row: Int32  # The first, in A and D.
    column: Int32
    a_scale_row: Int32  # Each expert's scales start on a multiple of 128 rows.
    b_scale_row: Int32
    # The rest are for grouped builds.
    expert: Int32 = None
    rows: Int32 = None  # How many of its rows are this expert's.
    loaded_rows: Int32 = None  # Of A, in whole boxes.
    shares_b: Int32 = None  # 1 if the other block of the cluster needs the same rows of B.


class Span(NamedTuple):
    """The stages of K that a block multiplies for a tile."""

    first: Int32
    steps: Int32


@dataclass(frozen=True)
class Schedule(ABC):
    config: Config
    k_steps: Int32

    @property
    def rank(self) -> Int32:
        """This block's place in its cluster, which counts down M first."""
        return _divide(cute.arch.block_idx()[0], self.config.cluster)[1]

    @property
    def leader(self) -> Int32:
        """The rank of the first block of this block's group."""
        return self.rank & -self.config.group

    @property
    @abstractmethod
    def tiles(self) -> Int32:
        """How many this block computes. All blocks of a cluster compute as many."""

    @abstractmethod
    def tile(self, turn: Int32) -> Tile:
        """This block's tile number `turn`."""

    def span(self, turn: Int32) -> Span:
        return Span(Int32(0), self.k_steps)


@dataclass(frozen=True)
class Dense(Schedule):
    """A cluster takes every (number of clusters)-th place of a path through the output.

    The path runs along bands of `band` rows of clusters, a column at a time, and turns round at the
    end of each. The tiles in flight together then form a block that is near square, which reads the
    fewest operands from DRAM, and the next wave shares one side of it.
    """

    rows: Int32  # Of cluster tiles.
    columns: Int32
    band: Int32

    @property
    def _cluster(self) -> Int32:
        return _divide(cute.arch.block_idx()[0], self.config.cluster)[0]

    @property
    def _clusters(self) -> Int32:
        return _divide(cute.arch.grid_dim()[0], self.config.cluster)[0]

    @property
    def tiles(self) -> Int32:
        """No launch has more clusters than cluster tiles."""
        return _divide(self.rows * self.columns - 1 - self._cluster, self._clusters)[0] + 1

    def _place(self, turn: Int32) -> Int32:
        return self._cluster + turn * self._clusters

    def tile(self, turn: Int32) -> Tile:
        config = self.config
        band, along = _divide(self._place(turn), self.band * self.columns)
        column, row = _divide(along, cutlass.min(self.band, self.rows - band * self.band))
        column = _choose(band & 1 == 1, self.columns - 1 - column, column)
        across, down = _divide(self.rank, config.cluster_m)
        row = ((band * self.band + row) * config.cluster_m + down) * config.tile_m
        column = (column * config.cluster_n + across) * config.tile_n
        return Tile(row, column, row, column)


@dataclass(frozen=True)
class Divided(Dense):
    """The first `whole` places of the path are taken as in `Dense`. The rest are too few for a
    wave, so each is divided along K into `parts` of `part_steps`, and a cluster takes one part.

    If these do not reach the end of K, the clusters that have no part take the tails that are left,
    several each. Unlike stream-K's, equal parts keep in step, so they share what the L2 holds.
    """

    whole: Int32
    parts: Int32
    part_steps: Int32
    partials: Int64  # The address of the sums that parts hand to each other.

    @property
    def _rest(self) -> Int32:
        return self.rows * self.columns - self.whole

    @property
    def divides(self) -> cutlass.Boolean:
        return self._rest > 0

    @property
    def _whole_turns(self) -> Int32:
        return _divide(self.whole + self._clusters - 1 - self._cluster, self._clusters)[0]

    @property
    def _has_tails(self) -> cutlass.Boolean:
        return self.parts * self.part_steps < self.k_steps

    @property
    def _spare(self) -> tuple[Int32, Int32]:
        """This cluster's number among those with no part, or less than 0; and how many they are."""
        taken = self.parts * self._rest
        return self._cluster - taken, cutlass.max(1, self._clusters - taken)

    @property
    def tiles(self) -> Int32:
        spare, spares = self._spare
        tails = _choose(self._has_tails, _divide(self._rest + spares - 1 - spare, spares)[0], 0)
        return self._whole_turns + _choose(spare < 0, 1, tails)

    def is_common(self, turn: Int32) -> cutlass.Boolean:
        """Whether every cluster has a whole tile in this turn."""
        return (turn + 1) * self._clusters <= self.whole

    def _piece(self, turn: Int32) -> tuple[cutlass.Boolean, Int32, Int32]:
        """Whether this turn's tile is divided; if so, which of the rest it is, and which part."""
        (spare, spares), later = self._spare, turn - self._whole_turns
        part, index = _divide(self._cluster, cutlass.max(1, self._rest))
        index = _choose(spare < 0, index, spare + later * spares)
        return later >= 0, index, cutlass.min(part, self.parts)

    def _place(self, turn: Int32) -> Int32:
        divided, index, _ = self._piece(turn)
        return _choose(divided, self.whole + index, super()._place(turn))

    def span(self, turn: Int32) -> Span:
        divided, _, part = self._piece(turn)
        first = _choose(divided, part * self.part_steps, 0)
        most = _choose(divided & (part < self.parts), self.part_steps, self.k_steps)
        return Span(first, cutlass.min(most, self.k_steps - first))

    def share(self, turn: Int32) -> Share:
        divided, index, part = self._piece(turn)
        parts = self.parts + _choose(self._has_tails, 1, 0)
        offset = (index * self.config.cluster + self.rank) * parts * part_bytes(self.config)
        return Share(
            _choose(divided, part, 0),
            _choose(divided, parts, 1),
            _choose(divided, self.parts, 1),
            self.partials + Int64(Uint32(tag_bytes() + offset)),
        )


@dataclass(frozen=True)
class Listed(Schedule):
    """A block takes every (number of blocks)-th tile of a list in GPU memory.

    The kernel before this one writes the list from the sizes of the groups, so it may be read only
    after the wait for that kernel. The host does not know its length, and a block may get no tile.
    """

    address: Int64  # Of the length, which takes the room of one tile. The tiles follow.

    @property
    def tiles(self) -> Int32:
        block, blocks = cute.arch.block_idx()[0], cute.arch.grid_dim()[0]
        return _divide(ptx.load_global(self.address, 0) + blocks - 1 - block, blocks)[0]

    def tile(self, turn: Int32) -> Tile:
        place = cute.arch.block_idx()[0] + turn * cute.arch.grid_dim()[0]
        entry = self.address + Int64(Uint32(place + 1)) * TILE_BYTES
        return Tile(*(ptx.load_global(entry, at) for at in range(0, TILE_BYTES, WORD_BYTES)))


def _choose(condition: cutlass.Boolean, if_so: Int32 | int, if_not: Int32 | int) -> Int32:
    return Int32(select_(condition, Int32(if_so), Int32(if_not)))


def _divide(value: Int32, by: Int32 | int) -> tuple[Int32, Int32]:
    """Unsigned, which takes half the instructions."""
    quotient = Int32(Uint32(value) // Uint32(by))
    return quotient, value - quotient * by
