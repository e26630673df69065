"""One build of a CuTe DSL kernel: its tile, its shared memory, and what its audit expects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from microbench.compiler.kernel import Kernel
from microbench.core.dtypes import DTYPES
from microbench.core.formats import scale_layout
from microbench.core.units import KIB
from microbench.suites.gemm.model import Gemm

STRIP_ROWS, WIDEST_STORE = 16, 64
BARRIER_BYTES, MOST_STAGES = 512, 24


@dataclass(frozen=True, kw_only=True)
class Tiling(ABC):
    """The kernel's `Config` lays out the same bytes, and refuses to compile if they differ."""

    instruction: ClassVar[str]  # Names the file under kernels/gemm/cute.
    shared_limit: ClassVar[int]

    dtype: str
    m: int  # The outputs of one block.
    n: int
    cluster_m: int = 1
    cluster_n: int = 1
    row_bytes: int = 128
    grouped: bool = False  # For the rows of many experts, in tiles that a list on the GPU names.
    swapped: bool = False  # The weights take the M side of the tile, and the tokens its N side.

    @property
    @abstractmethod
    def threads(self) -> int: ...

    @property
    @abstractmethod
    def staging_bytes(self) -> int:
        """For the epilogue, of all warps together."""

    @property
    @abstractmethod
    def special(self) -> Mapping[str, int]:
        """The defines that only this kernel takes."""

    @property
    @abstractmethod
    def loop(self) -> Mapping[str, int]:
        """What the multiplying loop must hold, for one stage."""

    @property
    def multiply_cycles(self) -> float:
        """That the tensor cores need for one stage."""
        return self.m * self.n * self.row_bytes / 4096

    @property
    def operand_cycles(self) -> float:
        """That shared memory needs to give them one stage, at 128 bytes a cycle."""
        return (self.m + self.b_rows) * self.row_bytes / 128

    @property
    def loop_cycles(self) -> float:
        """The fewest in which the warps get through one stage, however little it holds."""
        return 190

    @property
    def remark(self) -> str:
        return ""

    def sides(self, gemm: Gemm) -> tuple[int, int]:
        """How many rows the kernel's A and B have."""
        return (gemm.n, gemm.m) if self.swapped else (gemm.m, gemm.n)

    def cluster_tiles(self, gemm: Gemm) -> tuple[int, int]:
        """How many a product has, along the kernel's M and N."""
        a, b = self.sides(gemm)
        return math.ceil(a / (self.m * self.cluster_m)), math.ceil(b / (self.n * self.cluster_n))

    @property
    def k(self) -> int:
        return self.row_bytes * 8 // DTYPES[self.dtype].bits

    @property
    def joined_stages(self) -> int:
        """How many are only ever multiplied together, since MMAs run on from one to the next."""
        return 1

    def k_steps(self, k: int) -> int:
        """How many stages a tile of outputs takes. Any past the end of K are all zeros."""
        steps = math.ceil(k / self.k)
        return steps + -steps % self.joined_stages

    @property
    def cluster(self) -> int:
        return self.cluster_m * self.cluster_n

    @property
    def values_per_scale(self) -> int:
        return DTYPES[self.dtype].block

    @property
    def scaled(self) -> bool:
        return self.values_per_scale > 0

    @property
    def paired(self) -> bool:
        """Whether one MMA multiplies the tiles of two blocks."""
        return False

    @property
    def b_rows(self) -> int:
        """That one block keeps in its shared memory."""
        return self.n

    @property
    def box_rows(self) -> tuple[int, int]:
        """Of A and of B. Blocks that need the same rows each fetch a part."""
        return self.m // self.cluster_n, self.n // self.cluster_m

    def scale_bytes(self, rows: int) -> int:
        return scale_layout.tiled_bytes(rows, self.k // self.values_per_scale) if self.scaled else 0

    @property
    def stage_bytes(self) -> int:
        values = (self.m + self.b_rows) * self.row_bytes
        return math.ceil((values + self.scale_bytes(self.m) + self.scale_bytes(self.n)) / KIB) * KIB

    @property
    def stages(self) -> int:
        room = self.shared_limit - self.staging_bytes - BARRIER_BYTES
        return min(MOST_STAGES, room // self.stage_bytes)

    @property
    def store_columns(self) -> int:
        return math.gcd(self.n, WIDEST_STORE)

    @property
    def kernel(self) -> Kernel:
        shared_bytes = self.stages * self.stage_bytes + self.staging_bytes + BARRIER_BYTES
        defines: dict[str, int | str] = {"tile_m": self.m, "tile_n": self.n, **self.special}
        for name in ("dtype", "row_bytes", "stages", "cluster_m", "cluster_n", "threads"):
            defines[name] = getattr(self, name)
        defines |= {
            "staging_bytes": self.staging_bytes,
            "store_columns": self.store_columns,
            "shared_bytes": shared_bytes,
        }
        defines |= {name: True for name in ("grouped", "swapped") if getattr(self, name)}
        # The DSL numbers the kernels that it traces.
        name = f"{'grouped' if self.grouped else 'gemm'}_{self.instruction}_0"
        file = f"gemm/cute/{self.instruction}.py"
        return Kernel(file, name, defines, loop=self.loop, shared_bytes=shared_bytes)

    def __str__(self) -> str:
        parts = (
            self.instruction.replace("_", "."),
            f"tile {self.m}x{self.n}x{self.k}",
            f"cluster {self.cluster_m}x{self.cluster_n}",
            f"{self.stages} stages",
            "A and B swapped" if self.swapped else "",
            self.remark,
        )
        return ", ".join(filter(None, parts))
