"""What a kernel is compiled for, and how that divides its shared memory."""

import math
from dataclasses import dataclass, field

BITS = {"bf16": 16, "fp8": 8, "mxfp8": 8, "mxfp4": 4, "nvfp4": 4}
VALUES_PER_SCALE = {"mxfp8": 32, "mxfp4": 32, "nvfp4": 16}
WARP = 32
# Scales come in tiles of 128 rows by 4 scales.
SCALE_TILE_ROWS, SCALE_TILE_COLUMNS, SCALE_TILE_BYTES = 128, 4, 512
SWIZZLE_ALIGNMENT = 1024
BARRIER_BYTES = 512


@dataclass(frozen=True)
class Config:
    """Shared memory holds the stages, each A, B and their scales; then staging; then barriers."""

    dtype: str
    tile_m: int  # The outputs of one block.
    tile_n: int
    row_bytes: int  # Of A or B, in one stage. It is also the span of their swizzle.
    stages: int
    cluster_m: int
    cluster_n: int
    threads: int
    staging_bytes: int  # For the epilogue, of all warps together.
    store_columns: int  # The width of a box of D.
    shared_bytes: int
    grouped: bool = field(default=False, kw_only=True)
    # A holds the weights and B the tokens, so what is computed is the transpose of D.
    swapped: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        needed = self.barriers_offset + BARRIER_BYTES
        assert self.shared_bytes == needed, f"the host allows {self.shared_bytes}, not {needed}"
        assert not self.grouped or self.cluster_n == 1, "grouped builds share B alone"

    @property
    def scaled(self) -> bool:
        return self.dtype in VALUES_PER_SCALE

    @property
    def tile_k(self) -> int:
        return self.row_bytes * 8 // BITS[self.dtype]

    @property
    def cluster(self) -> int:
        return self.cluster_m * self.cluster_n

    @property
    def group(self) -> int:
        """How many blocks, along M, one MMA runs on. Each keeps only its share of B."""
        return 1

    @property
    def b_rows(self) -> int:
        return self.tile_n // self.group

    def scale_bytes(self, rows: int) -> int:
        if not self.scaled:
            return 0
        across, rest = divmod(self.tile_k, SCALE_TILE_COLUMNS * VALUES_PER_SCALE[self.dtype])
        assert not rest, "a stage must hold whole tiles of scales"
        return math.ceil(rows / SCALE_TILE_ROWS) * across * SCALE_TILE_BYTES

    @property
    def b_offset(self) -> int:
        return self.tile_m * self.row_bytes

    @property
    def a_scales_offset(self) -> int:
        return self.b_offset + self.b_rows * self.row_bytes

    @property
    def b_scales_offset(self) -> int:
        return self.a_scales_offset + self.scale_bytes(self.tile_m)

    @property
    def loaded_bytes(self) -> int:
        return self.b_scales_offset + self.scale_bytes(self.tile_n)

    @property
    def stage_bytes(self) -> int:
        return math.ceil(self.loaded_bytes / SWIZZLE_ALIGNMENT) * SWIZZLE_ALIGNMENT

    @property
    def staging_offset(self) -> int:
        return self.stages * self.stage_bytes

    @property
    def barriers_offset(self) -> int:
        return self.staging_offset + self.staging_bytes
