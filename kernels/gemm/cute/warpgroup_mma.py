"""The loops in which one of Hopper's warpgroups multiplies the stages of a tile.

The tensor cores queue few wgmmas, so whatever lies between one stage's last and the next's first
leaves them idle. The loops therefore look at the next stage while wgmmas are still to be issued.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, const_expr, cute, select_
from cutlass.cute.nvgpu import warpgroup

from . import ptx
from .block import Block
from .config import WARP, Config
from .epilogue import STRIP_ROWS
from .pipeline import Cursor

GROUP_WARPS = 4
MMA_M, MMA_K_BYTES = 64, 32
LEAD_BARRIER = 1
# The stages by which the first warpgroup ends early. More would hold up the next tile's loads.
LEAD, LAST_LEAD = 2, 3
# The rest of the instruction's name, and its last operands: no negation, and no transposing.
INSTRUCTIONS = {"bf16": ("k16.f32.bf16.bf16", "1, 1, 0, 0"), "fp8": ("k32.f32.e4m3.e4m3", "1, 1")}
DESCRIPTOR_UNIT = 16  # Bytes.
# Rows are swizzled over 128 bytes, and every eight start 1024 bytes after the last.
DESCRIPTOR_LOW, DESCRIPTOR_HIGH = 1 << 16, 1 << 30 | 1024 // DESCRIPTOR_UNIT

Sums = list[cute.Tensor]  # A thread's accumulators, for each slab.


@dataclass(frozen=True)
class WgmmaConfig(Config):
    promote: bool  # Adds each stage's fp8 products into fp32 registers.
    round_stages: int  # Above 1, this many stages' products take turns in two sets of registers.
    staggered: bool  # The first warpgroup ends a tile early, and stores while the others end it.

    @property
    def warps(self) -> int:
        """That multiply."""
        return min(self.threads // WARP - GROUP_WARPS, self.tile_m // MMA_M * GROUP_WARPS)

    @property
    def slabs(self) -> int:
        """Of 64 rows, that one warpgroup multiplies."""
        return self.tile_m // (self.warps * STRIP_ROWS)


class Stage(NamedTuple):
    """A place in the ring, and the low words of the descriptors of this warpgroup's operands there.

    They are carried from stage to stage, or the assembler would work them out anew before each.
    """

    at: Cursor
    a: Int32
    b: Int32


class Progress(NamedTuple):
    """Until a tile ends, `stage` is known to be full."""

    stage: Stage
    before: Cursor


def first_stage(block: Block[WgmmaConfig], slab: Int32) -> Progress:
    config = block.config
    offsets = (slab * MMA_M * config.row_bytes, config.b_offset)
    a, b = ((block.address(each) & 0x3FFFF) // DESCRIPTOR_UNIT | DESCRIPTOR_LOW for each in offsets)
    return Progress(Stage(Cursor.start(), a, b), Cursor.start())


def after(block: Block[WgmmaConfig], stage: Stage) -> Stage:
    at, size = block.stages.after(stage.at), block.config.stage_bytes // DESCRIPTOR_UNIT
    onward = Int32(select_(at.slot == 0, Int32(size - block.config.stages * size), Int32(size)))
    return Stage(at, stage.a + onward, stage.b + onward)


def new_sums(config: Config) -> cute.Tensor:
    return cute.make_rmem_tensor(config.tile_n // 2, Float32)


def values_of(sums: cute.Tensor) -> list[Float32]:
    return [sums[i] for i in range(cute.size(sums))]


def issue(
    config: Config, sums: cute.Tensor, stage: Stage, slab: int, step: int, onto: Boolean | bool
) -> None:
    """One wgmma, for a step of K within the stage. Unless `onto`, it overwrites `sums`."""
    count, along = cute.size(sums), step * MMA_K_BYTES // DESCRIPTOR_UNIT
    a, b = stage.a + (slab * MMA_M * config.row_bytes // DESCRIPTOR_UNIT + along), stage.b + along
    types, rest = INSTRUCTIONS[config.dtype]
    code = f"""{{
        .reg .b64 %a, %b; .reg .pred %onto;
        mov.b64 %a, {{${count}, {DESCRIPTOR_HIGH}}};
        mov.b64 %b, {{${count + 1}, {DESCRIPTOR_HIGH}}};
        setp.ne.b32 %onto, ${count + 2}, 0;
        wgmma.mma_async.sync.aligned.m{MMA_M}n{config.tile_n}{types}
            {ptx.vector(0, count)}, %a, %b, %onto, {rest};
    }}"""
    held = [] if onto is False else values_of(sums)
    for i, value in enumerate(
        ptx.asm(code, a, b, Int32(onto), gives=[Float32] * count, holding=held)
    ):
        sums[i] = value


@cute.jit
def _await_unless(block: Block[Config], at: Cursor, needless: Boolean) -> None:
    if not needless:
        block.stages.wait_full(at)


def _sum_stage(
    block: Block[WgmmaConfig], sums: Sums, done: Progress, k: Int32, steps: Int32
) -> Progress:
    """It leaves the second half of its wgmmas in flight, and releases the stage before."""
    config, stages, following = block.config, block.stages, after(block, done.stage)
    wgmmas = list(product(range(config.slabs), range(config.row_bytes // MMA_K_BYTES)))

    def issue_all(some: Sequence[tuple[int, int]]) -> None:
        for i, step in some:
            issue(config, sums[i], done.stage, i, step, k > 0 if step == 0 else True)

    warpgroup.fence()
    issue_all(wgmmas[: len(wgmmas) // 2])
    warpgroup.commit_group()
    warpgroup.wait_group(1)
    stages.release(done.before, config.cluster, k > 0)
    ready = stages.is_full(following.at)
    warpgroup.fence()
    issue_all(wgmmas[len(wgmmas) // 2 :])
    warpgroup.commit_group()
    _await_unless(block, following.at, ready | (k + 1 == steps))
    return Progress(following, done.stage.at)


def _promote_stages(
    block: Block[WgmmaConfig], sums: Sums, stage: Stage, count: int, ends: Boolean
) -> Stage:
    """Adds the products of `count` stages. With one set of registers for them, the other
    warpgroup has the tensor cores while this one adds."""
    config, stages = block.config, block.stages
    sets = [new_sums(config) for _ in range(1 if config.round_stages == 1 else 2)]
    in_flight: list[tuple[cute.Tensor, int, Cursor]] = []

    def add_oldest() -> None:
        products, slab, use = in_flight.pop(0)
        warpgroup.wait_group(len(in_flight))
        if slab == config.slabs - 1:
            stages.release(use, config.cluster)
        sums[slab].store(sums[slab].load() + products.load())

    turns = count * config.slabs
    for turn in range(turns):
        products, slab, last = sets[turn % len(sets)], turn % config.slabs, turn == turns - 1
        warpgroup.fence()
        for step in range(config.row_bytes // MMA_K_BYTES):
            issue(config, products, stage, slab, step, step > 0)
        warpgroup.commit_group()
        in_flight.append((products, slab, stage.at))
        if ends_stage := slab == config.slabs - 1:
            stage = after(block, stage)
            ready = stages.is_full(stage.at)
        while len(in_flight) > (0 if last else len(sets) - 1):
            add_oldest()
        if ends_stage:
            _await_unless(block, stage.at, ready | (ends & last))
    return stage


@cute.jit
def multiply(
    block: Block[WgmmaConfig], sums: Sums, done: Progress, start: Int32, stop: Int32, steps: Int32
) -> Progress:
    """Stages `start` to `stop` of a tile of `steps`."""
    config = block.config
    if const_expr(not config.promote):
        for k in cutlass.range(start, stop, unroll=1):
            done = _sum_stage(block, sums, done, k, steps)
    else:
        stage, many = done.stage, config.round_stages
        if const_expr(many > 1):
            for k in cutlass.range(start, stop - many + 1, many, unroll=1):
                stage = _promote_stages(block, sums, stage, many, k + many == steps)
            start = stop - (stop - start) % many
        for k in cutlass.range(start, stop, unroll=1):
            stage = _promote_stages(block, sums, stage, 1, k + 1 == steps)
        done = Progress(stage, stage.at)
    return done


def begin_tile(block: Block[WgmmaConfig], sums: Sums, done: Progress) -> None:
    if block.config.promote:
        for each in sums:
            each.fill(0.0)
    block.stages.wait_full(done.stage.at)


def finish_tile(
    block: Block[WgmmaConfig],
    sums: Sums,
    slab: Int32,
    done: Progress,
    start: Int32,
    steps: Int32,
    is_last: Boolean,
) -> Progress:
    """Multiplies the stages from `start` on. After it, the sums may be read."""
    config = block.config
    if config.staggered:
        # The first needs the stages that are left while the others still hold the one before.
        lead = cutlass.min(config.stages - 1, Int32(select_(is_last, LAST_LEAD, LEAD)))
        # On a tile shorter than the ring, the first could come to the barrier twice in a row.
        apart, together = steps > config.stages, cutlass.max(start, steps - lead)
        done, start = multiply(block, sums, done, start, together, steps), together
        ptx.meet(LEAD_BARRIER, config.warps * WARP, apart & (slab > 0), waits=True)
    done = multiply(block, sums, done, start, steps, steps)
    if config.staggered:
        ptx.meet(LEAD_BARRIER, config.warps * WARP, apart & (slab == 0), waits=False)
    if not config.promote:
        warpgroup.wait_group(0)
        block.stages.release(done.before, config.cluster)
    return done
