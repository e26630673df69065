"""How a product's tiles are dealt to the clusters of a GPU: see `Divided` in the scheduler."""

import math
from typing import NamedTuple, Self

from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.tilings.tiling import Tiling


class Division(NamedTuple):
    """What is asked for the tiles of the last wave, if they do not fill it."""

    parts: int = 1  # At most this many equal parts of K.
    tail_steps: int = 0  # Stages at the end of K, for the clusters that have no part.


WHOLE = Division()


class Waves(NamedTuple):
    """Counts are of clusters and their tiles."""

    clusters: int
    whole: int  # Tiles that are not divided.
    rest: int
    parts: int
    part_steps: int
    tail_steps: int

    @classmethod
    def of(cls, tiling: Tiling, gemm: Gemm, resident: int, division: Division = WHOLE) -> Self:
        """As much of `division` as this shape and GPU allow."""
        tiles, steps = math.prod(tiling.cluster_tiles(gemm)), tiling.k_steps(gemm.k)
        rest = tiles % resident
        parts = min(division.parts, resident // max(1, rest))
        asked_tail = min(division.tail_steps, steps - 1) if parts * rest < resident else 0
        part_steps = math.ceil((steps - asked_tail) / parts)
        part_steps += -part_steps % tiling.joined_stages
        parts = min(parts, math.ceil(steps / part_steps))
        tail = max(0, steps - parts * part_steps)
        if not rest or (parts == 1 and not tail):
            return cls(min(resident, tiles), tiles, 0, 1, steps, 0)
        clusters = resident if tiles > rest else min(resident, rest * (parts + bool(tail)))
        return cls(clusters, tiles - rest, rest, parts, part_steps, tail)

    @property
    def pieces(self) -> int:
        """The parts and tails of all the divided tiles."""
        return self.rest * (self.parts + bool(self.tail_steps))

    @property
    def tails_each(self) -> int:
        """The most that one cluster takes."""
        spare = self.clusters - self.parts * self.rest
        return math.ceil(self.rest / spare) if self.tail_steps else 0

    def __str__(self) -> str:
        if not self.rest:
            return ""
        parts = f"{self.parts} parts" if self.parts > 1 else "a part"
        tail = " and a tail" if self.tail_steps else ""
        return f"K of {self.rest} of {self.whole + self.rest} tiles in {parts}{tail}"
