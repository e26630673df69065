"""Adds up the parts of a tile whose K is divided among blocks, in an order that is fixed.

Each warp's outputs have one owner among the parts. The others publish their fp32 sums in global
memory, with the lowest bit of each replaced by a tag that flips from one launch to the next. The
owner reads until every word has this launch's tag. So the sums are their own flags: nothing is
fenced, and nothing is cleared. All blocks of a launch are resident together, so the wait ends.

The memory must start as all ones, and serve launches of one shape and schedule alone.
What would fool it: a sum that an earlier launch left behind.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, Int64, Uint32, cute, select_

from . import ptx
from .config import WARP, Config

WORD_BYTES, VECTOR, LINE_BYTES = 4, 4, 128
ROW_BYTES = WARP * VECTOR * WORD_BYTES  # One vector of each lane.
MOST_PARTS_AT_ONCE = 8
# Seconds' worth. Past this, a wait is taken for a deadlock and traps.
MOST_READS = 10_000_000
MOST_PACING_READS = 200


class Share(NamedTuple):
    """A block's place among those that compute one tile. A tile that is whole has one part."""

    part: Int32
    parts: Int32
    owners: Int32  # The first parts. The tail, if there is one, owns nothing.
    address: Int64  # Of the first part's sums. The others follow.

    def owns(self, warp: Int32) -> Boolean:
        return Int32(Uint32(warp) % Uint32(self.owners)) == self.part


def part_bytes(config: Config) -> int:
    return config.tile_m * config.tile_n * WORD_BYTES


def tag_bytes() -> Int32:
    """The memory starts with a line for each block, where each warp keeps its last tag."""
    return cute.arch.grid_dim()[0] * LINE_BYTES


def _tag_address(memory: Int64) -> Int64:
    warp = cute.arch.thread_idx()[0] // WARP
    return memory + Int64(Uint32(cute.arch.block_idx()[0] * LINE_BYTES + warp * WORD_BYTES))


def last_tag(memory: Int64, divided: Boolean) -> Int32:
    """It is read only where some tile is `divided`."""
    load = "{ .reg .pred %p; setp.ne.b32 %p, $2, 0; mov.b32 $0, 0; @%p ld.global.b32 $0, [$1]; }"
    return ptx.asm(load, _tag_address(memory), Int32(divided), gives=[Int32])[0]


@cute.jit
def new_tag(memory: Int64, divided: Boolean, last: Int32) -> Int32:
    """It is kept for the next launch. Only here does the thread wait for `last` to arrive.

    The warp's lanes must have met since they read `last`, or a late one could read the new tag.
    """
    tag = (ptx.pinned(last) ^ 1) & 1
    if divided:
        ptx.asm("st.global.b32 [$0], $1;", _tag_address(memory), tag)
    return tag


def flip_tag(memory: Int64, divided: Boolean) -> Int32:
    """For a whole warp that has nothing to do while its last tag arrives."""
    last = last_tag(memory, divided)
    cute.arch.sync_warp()
    return new_tag(memory, divided, last)


def meet_other_blocks(memory: Int64) -> None:
    """For one warp of every block. Only speed depends on it, so it soon gives up.

    The first line's last word counts the arrivals of all launches. The word before it, in each
    block's own line, holds the count that the last meeting reached. Both start at -1.
    """
    count, reached = f"[$0+{LINE_BYTES - WORD_BYTES}]", f"[%own+{LINE_BYTES - 2 * WORD_BYTES}]"
    code = f"""{{
        .reg .b64 %own; .reg .b32 %all, %seen, %reads; .reg .pred %again, %first;
        mov.u32 %seen, %laneid; setp.eq.u32 %first, %seen, 0;
        @%first red.relaxed.gpu.global.add.u32 {count}, 1;
        mov.u32 %seen, %ctaid.x; mad.wide.u32 %own, %seen, {LINE_BYTES}, $0;
        ld.global.u32 %all, {reached}; mov.u32 %seen, %nctaid.x; add.u32 %all, %all, %seen;
        bar.warp.sync -1; st.global.u32 {reached}, %all; mov.u32 %reads, 0;
    retry:
        ld.relaxed.gpu.global.u32 %seen, {count}; sub.s32 %seen, %seen, %all;
        add.u32 %reads, %reads, 1; setp.lt.s32 %again, %seen, 0;
        setp.lt.and.u32 %again, %reads, {MOST_PACING_READS}, %again;
        vote.sync.any.pred %again, %again, -1; @%again bra.uni retry;
    }}"""
    ptx.asm(code, memory)


def _address(config: Config, share: Share, part: Int32, first: Int32) -> Int64:
    lane = cute.arch.lane_idx() * VECTOR * WORD_BYTES
    return share.address + Int64(Uint32(part * part_bytes(config) + first * WORD_BYTES + lane))


def publish(
    config: Config, share: Share, tag: Int32, first: Int32, values: Sequence[Float32]
) -> None:
    """For a whole warp. `first` is where its values start among all of the tile's."""
    address = _address(config, share, share.part, first)
    tagging = "".join(
        f"mov.b32 %w{j}, ${2 + j}; and.b32 %w{j}, %w{j}, -2; or.b32 %w{j}, %w{j}, $1; "
        for j in range(VECTOR)
    )
    for i in range(len(values) // VECTOR):
        store = f"st.relaxed.gpu.global.v4.b32 [$0+{i * ROW_BYTES}], {{%w0, %w1, %w2, %w3}};"
        four = values[VECTOR * i : VECTOR * (i + 1)]
        ptx.asm(f"{{ .reg .b32 %w<{VECTOR}>; {tagging}{store} }}", address, tag, *four)


def _take(addresses: Sequence[Int64], wanted: Int32, tag: Int32, count: int) -> list[Float32]:
    """`count` values from each of the first `wanted` addresses, once all have come. The rest are 0.

    It is one block of PTX so that all the loads are in flight together.
    """
    parts, words = len(addresses), range(len(addresses) * count)
    *places, wanted_name, tag_name = (f"${len(words) + i}" for i in range(parts + 2))
    loads = [
        f"@%wanted{i} ld.relaxed.gpu.global.v4.b32 "
        f"{{{', '.join(f'%w{i * count + j + each}' for each in range(VECTOR))}}}, "
        f"[{places[i]}+{j // VECTOR * ROW_BYTES}];"
        for i in range(parts)
        for j in range(0, count, VECTOR)
    ]
    code = [
        f".reg .pred %wanted<{parts}>, %again; .reg .b32 %w<{len(words)}>, %odd, %old, %reads;",
        "setp.eq.b32 %wanted0, 0, 0;",
        *(f"setp.gt.s32 %wanted{i}, {wanted_name}, {i};" for i in range(1, parts)),
        *(f"mov.b32 %w{i}, {tag_name};" for i in words[count:]),
        "mov.b32 %reads, 0;",
        "retry:",
        *loads,
        "mov.b32 %old, 0;",
        *(f"xor.b32 %odd, %w{i}, {tag_name}; or.b32 %old, %old, %odd;" for i in words),
        f"add.u32 %reads, %reads, 1; setp.gt.u32 %again, %reads, {MOST_READS}; @%again trap;",
        "and.b32 %old, %old, 1; setp.ne.b32 %again, %old, 0;",
        "vote.sync.any.pred %again, %again, -1; @%again bra.uni retry;",
        *(f"and.b32 %w{i}, %w{i}, -2; mov.b32 ${i}, %w{i};" for i in words),
    ]
    text = "{\n" + "\n".join(code) + "\n}"
    return ptx.asm(text, *addresses, wanted, tag, gives=[Float32] * len(words))


def _batch(config: Config, values: int) -> tuple[int, int]:
    """How many values of a part are read at once, and of how many parts."""
    registers = 64 if config.threads <= 384 else 32
    count = VECTOR * math.ceil(values / math.ceil(values / registers) / VECTOR)
    return count, min(MOST_PARTS_AT_ONCE, registers // count)


def _add_parts(
    config: Config, share: Share, tag: Int32, first: Int32, sums: cute.Tensor, done: Int32
) -> None:
    values = cute.size(sums)
    most, at_once = _batch(config, values)
    others = [done + i + Int32(select_(done + i < share.part, 0, 1)) for i in range(at_once)]
    for start in range(0, values, most):
        count = min(most, values - start)
        addresses = [_address(config, share, part, first + start * WARP) for part in others]
        for i, value in enumerate(_take(addresses, share.parts - 1 - done, tag, count)):
            sums[start + i % count] += value


@cute.jit
def gather(
    config: cutlass.Constexpr, share: Share, tag: Int32, first: Int32, sums: cute.Tensor
) -> None:
    """For a whole warp that owns its outputs: adds what the other parts published to `sums`."""
    for done in cutlass.range(0, share.parts - 1, _batch(config, cute.size(sums))[1], unroll=1):
        _add_parts(config, share, tag, first, sums, done)
