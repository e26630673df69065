"""Hopper: bf16 and fp8 through wgmma, with both operands in shared memory.

One warpgroup loads and gives its registers to the two that multiply. These either split each tile
by rows, or take whole tiles in turn, so that one's epilogue hides behind the other's multiplies.
What would fool it: fp8 sums that are left in the tensor cores' short accumulator.
"""

from dataclasses import dataclass
from typing import Any

import cutlass
from cutlass import BFloat16, Float8E4M3FN, Float32, Int32, Uint32, const_expr, cute
from cutlass.cute.nvgpu import OperandMajorMode, warpgroup

from .block import Block, entry
from .config import BITS, Config
from .epilogue import STRIP_ROWS, Strip, finish_stores, store_strips
from .loader import load_tiles, prefetch_maps
from .pipeline import Ring, sync_blocks

GROUP_WARPS, GROUPS = 4, 2
MMA_M, MMA_K_BYTES = 64, 32
LOADER_REGISTERS, MULTIPLIER_REGISTERS = 24, 240
ELEMENTS = {"bf16": BFloat16, "fp8": Float8E4M3FN}


@dataclass(frozen=True)
class WgmmaConfig(Config):
    take_turns: bool
    promote: bool  # Adds each stage's fp8 products into fp32 registers.

    @property
    def groups_per_tile(self) -> int:
        return 1 if self.take_turns else GROUPS

    @property
    def slabs(self) -> int:
        """Of 64 rows, that one warpgroup multiplies."""
        return self.tile_m // MMA_M // self.groups_per_tile


def tiled_mma(config: Config) -> cute.TiledMma:
    element, k_major = ELEMENTS[config.dtype], OperandMajorMode.K
    shape = (MMA_M, config.tile_n, MMA_K_BYTES * 8 // BITS[config.dtype])
    rest = (Float32, shape, warpgroup.OperandSource.SMEM, k_major, k_major)
    if config.dtype == "fp8":
        return cute.make_tiled_mma(warpgroup.MmaF8Op(element, element, *rest))
    return cute.make_tiled_mma(warpgroup.MmaF16BF16Op(element, *rest))


def staged(block: Block[WgmmaConfig], offset: int, rows: int, slabs: int) -> cute.Tensor:
    """An operand as TMA leaves it: (row, k, slab, stage), swizzled over 128 bytes."""
    config, element = block.config, ELEMENTS[block.config.dtype]
    start = cute.recast_ptr(block.shared + offset, cute.make_swizzle(3, 4, 3), element)
    shape = (rows, config.tile_k, slabs, config.stages)
    stride = (config.tile_k, 1, rows * config.tile_k, config.stage_bytes * 8 // element.width)
    return cute.make_tensor(start, cute.make_layout(shape, stride=stride))


def multiply_stage(
    block: Block[WgmmaConfig],
    sums: cute.Tensor,
    slab: Int32,
    step: Uint32,
    onto: cutlass.Boolean | bool,
) -> None:
    """Issues one slab's wgmmas. Unless `onto`, the first overwrites `sums`."""
    config, mma = block.config, tiled_mma(block.config)
    # Every thread holds the same descriptors, so any thread's slice will do.
    thread, slot = mma.get_slice(0), block.stages.slot(step)
    a = mma.make_fragment_A(thread.partition_A(staged(block, 0, MMA_M, config.tile_m // MMA_M)))
    b = mma.make_fragment_B(thread.partition_B(staged(block, config.b_offset, config.tile_n, 1)))
    for k in range(config.row_bytes // MMA_K_BYTES):
        mma.set(warpgroup.Field.ACCUMULATE, onto if k == 0 else True)
        cute.gemm(mma, sums, a[None, None, k, slab, slot], b[None, None, k, 0, slot], sums)


def new_sums(config: Config) -> cute.Tensor:
    shape = tiled_mma(config).partition_shape_C((MMA_M, config.tile_n))
    return cute.make_rmem_tensor(shape, Float32)


@cute.jit
def accumulate(
    block: Block[WgmmaConfig], sums: list[cute.Tensor], slab: Int32, first: Uint32
) -> None:
    """Keeps one stage's wgmmas in flight while it issues the next's, and leaves the last's so."""
    config, stages = block.config, block.stages
    for k in cutlass.range(block.k_steps, unroll=1):
        stages.wait_full(first + k)
        warpgroup.fence()
        for i in cutlass.range_constexpr(config.slabs):
            multiply_stage(block, sums[i], slab + i, first + k, k > 0)
        warpgroup.commit_group()
        warpgroup.wait_group(1)
        if k > 0:
            stages.release(first + k - 1, config.cluster)


@cute.jit
def accumulate_promoting(
    block: Block[WgmmaConfig], sums: list[cute.Tensor], slab: Int32, first: Uint32
) -> None:
    """While this warpgroup adds, the other has the tensor cores."""
    config, stages, products = block.config, block.stages, new_sums(block.config)
    for i in cutlass.range_constexpr(config.slabs):
        sums[i].fill(0.0)
    for k in cutlass.range(block.k_steps, unroll=1):
        stages.wait_full(first + k)
        for i in cutlass.range_constexpr(config.slabs):
            warpgroup.fence()
            multiply_stage(block, products, slab + i, first + k, False)
            warpgroup.commit_group()
            warpgroup.wait_group(0)
            if const_expr(i == config.slabs - 1):
                stages.release(first + k, config.cluster)
            add_into(sums[i], products)


def add_into(sums: cute.Tensor, products: cute.Tensor) -> None:
    sums.store(sums.load() + products.load())


def strips(sums: list[cute.Tensor], row: Int32, column: Int32) -> list[Strip]:
    return [
        Strip(row + i * MMA_M, column, [slab[j] for j in range(cute.size(slab))])
        for i, slab in enumerate(sums)
    ]


@cute.jit
def multiply_tiles(block: Block[WgmmaConfig], turns: Ring, warp: Int32) -> None:
    config, group = block.config, warp // GROUP_WARPS
    sums = [new_sums(config) for _ in range(config.slabs)]
    start, slab = (group, 0) if const_expr(config.take_turns) else (0, group * config.slabs)
    for turn in cutlass.range(
        start, block.schedule.tiles, GROUPS // config.groups_per_tile, unroll=1
    ):
        first = Uint32(turn * block.k_steps)
        if const_expr(config.take_turns):
            turns.wait_empty(turn + 1)
        if const_expr(config.promote):
            accumulate_promoting(block, sums, slab, first)
        else:
            accumulate(block, sums, slab, first)
        if const_expr(config.take_turns):
            turns.release(turn)
        if const_expr(not config.promote):
            warpgroup.wait_group(0)
            block.stages.release(first + block.k_steps - 1, config.cluster)
        row, column = block.schedule.origin(turn)
        row += slab * MMA_M + warp % GROUP_WARPS * STRIP_ROWS
        store_strips(block, warp, GROUPS * GROUP_WARPS, strips(sums, row, column))
    finish_stores()


@cute.jit
def run_block(block: Block[WgmmaConfig]) -> None:
    config, warp = block.config, cute.arch.make_warp_uniform(cute.arch.warp_idx())
    # A warpgroup may begin a tile when the other has issued the last wgmma of the tile before.
    turns = Ring(block.stages.end, GROUPS)
    if warp == 0:
        with cute.arch.elect_one():
            prefetch_maps(block)
            block.stages.init(1, config.groups_per_tile * GROUP_WARPS * config.cluster)
            turns.init(1, GROUP_WARPS)
        cute.arch.mbarrier_init_fence()
    sync_blocks(config.cluster)
    cute.arch.griddepcontrol_wait()
    cute.arch.griddepcontrol_launch_dependents()

    if warp < GROUP_WARPS:
        cute.arch.setmaxregister_decrease(LOADER_REGISTERS)
        if warp == 0:
            load_tiles(block)
    else:
        cute.arch.setmaxregister_increase(MULTIPLIER_REGISTERS)
        multiply_tiles(block, turns, warp - GROUP_WARPS)
    sync_blocks(config.cluster)


def define(**defines: Any) -> Any:
    return entry(run_block, WgmmaConfig(**defines), "gemm_wgmma")
