"""How a product's tiles are shared among blocks: the host's side of schedule.cuh."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BAND_WIDTH = 8  # Token tiles.


class Schedule(NamedTuple):
    """Blocks take whole tiles for `waves`, and `sharers` of them share the steps of the rest."""

    row_tiles: int
    token_tiles: int
    steps: int  # Of K, in one tile.
    sm_count: int
    sharers: int = 0

    @property
    def waves(self) -> int:
        return self.row_tiles * self.token_tiles // self.sm_count

    @property
    def shared_tiles(self) -> int:
        return self.row_tiles * self.token_tiles % self.sm_count

    @property
    def blocks(self) -> int:
        return self.sm_count if self.waves else self.sharers

    @property
    def slots(self) -> int:
        """Of the workspace. Each holds the sums of one tile."""
        return self.sharers + self.shared_tiles - 1 if self.sharers > self.shared_tiles else 0

    @property
    def is_stream_k(self) -> bool:
        """Whether a block's share may lie across two tiles."""
        return self.slots > 0 and self.sharers % self.shared_tiles != 0

    @property
    def sent_pieces(self) -> int:
        """About how many tiles' worth of sums go through the workspace."""
        return self.sharers if self.is_stream_k else self.sharers - self.shared_tiles

    def sharings(self) -> list["Schedule"]:
        """With no split, with each split-K that the SMs have room for, and with stream-K."""
        if not (tiles := self.shared_tiles):
            return [self]
        most = min(self.sm_count, tiles * self.steps)
        return [self._replace(sharers=each) for each in (*range(tiles, most, tiles), most)]

    def argument(self) -> NDArray[np.uint64]:
        """The kernel's `Schedule`."""
        width = min(BAND_WIDTH, self.token_tiles)
        last_band = math.ceil(self.token_tiles / width) - 1
        divisors = (
            *(self.steps, self.sharers, self.shared_tiles * self.steps),
            *(width * self.row_tiles, width, self.token_tiles - last_band * width),
        )
        words = [word for each in divisors for word in (each, (2**64 - 1) // max(1, each))]
        return np.array([*words, last_band | self.waves << 32], np.uint64)

    def __str__(self) -> str:
        if not self.slots:
            return "whole tiles"
        evenly = f"K split {self.sharers // self.shared_tiles} ways"
        split = f"stream-K over {self.sharers} blocks" if self.is_stream_k else evenly
        return f"{split} in the last wave" if self.waves else split
