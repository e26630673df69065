"""Chooses the tiles of Hopper's kernel from the shape, and ranks their schedules for a GPU."""

import math

from microbench.core.records import Device
from microbench.suites.gemm.model import Gemm
from microbench.suites.gemm.weights_only.schedule import Schedule
from microbench.suites.gemm.weights_only.wgmma import Tile, dram_bytes_per_cycle

# At most this many race, and none that should take over this much longer than the likeliest.
MOST_RACED, RACED_MARGIN = 6, 1.2
# The rest were fitted to timings on an H200. They only rank the candidates.
EXPANSION_CYCLES = 25  # Of one MMA's weights. The MMA itself adds a quarter of its tokens.
START_CYCLES, PIECE_CYCLES, STEP_CYCLES, HAND_OVER_CYCLES = 4300, 1100, 90, 1500
# Bytes a cycle: into one SM, and through the workspace from all SMs together.
LOADING_RATE, HAND_OVER_RATE = 50, 1000


def _width(m: int, most: int) -> int:
    """The narrowest that needs no more tiles than `most` would."""
    return 8 * math.ceil(m / math.ceil(m / most) / 8)


def tiles(gemm: Gemm) -> list[Tile]:
    """Tall tiles load the activations less often, and short ones need less splitting."""
    m, tokens = gemm.m, _width(gemm.m, 256)
    # The widths are the most whose sums fit in the registers.
    tall, wide = Tile(3, 1, 2, _width(m, 192)), Tile(2, 1, 2, tokens)
    if m <= 32:
        return [Tile(2, 2, 2, tokens), Tile(2, 2, 4, tokens), Tile(1, 4, 2, tokens), tall]
    if m <= 56:
        return [wide, Tile(2, 2, 2, tokens), Tile(1, 4, 1, tokens), tall]
    if m <= 96:
        return [wide, Tile(1, 4, 1, tokens), tall]
    narrow = Tile(2, 2, 2, _width(m, 64)) if m <= 128 else Tile(2, 1, 2, _width(m, 128))
    return list(dict.fromkeys([wide, narrow, tall]))


def cycles(tile: Tile, schedule: Schedule, gemm: Gemm, device: Device) -> float:
    """Roughly, for the busiest block."""
    mma = max(tile.tokens / 2, EXPANSION_CYCLES + tile.tokens / 4)
    step = max(tile.warpgroups * tile.step_mmas * mma + STEP_CYCLES, tile.step_bytes / LOADING_RATE)
    shared_steps = math.ceil(schedule.shared_tiles * schedule.steps / max(1, schedule.sharers))
    multiplying = (schedule.waves * schedule.steps + shared_steps) * step
    pieces = schedule.waves + (schedule.sharers > 0) + schedule.is_stream_k
    dram = dram_bytes_per_cycle(device)
    reading = gemm.weight_bytes / dram if dram else 0
    sent = schedule.sent_pieces * tile.sums_bytes * gemm.m / (schedule.token_tiles * tile.tokens)
    adding = HAND_OVER_CYCLES + sent / HAND_OVER_RATE if sent else 0
    # The first step's data must arrive before any work, and the last step's work follows all data.
    fixed = START_CYCLES + step / 2 + pieces * PIECE_CYCLES
    # Where the two are close, each stalls the other at times.
    return fixed + math.pow(multiplying**8 + reading**8, 1 / 8) + adding


def likeliest(gemm: Gemm, device: Device) -> list[tuple[Tile, Schedule]]:
    costs = {
        (tile, schedule): cycles(tile, schedule, gemm, device)
        for tile in tiles(gemm)
        for schedule in tile.schedules(gemm, device.sm_count)
    }
    ranked = sorted(costs, key=costs.__getitem__)
    close = [each for each in ranked if costs[each] <= RACED_MARGIN * costs[ranked[0]]]
    # Each tile's best schedule races, so that one tile's many splits do not crowd out the others.
    leaders = {tile: (tile, schedule) for tile, schedule in reversed(close)}.values()
    raced = list(dict.fromkeys([*leaders, *close]))[:MOST_RACED]
    return sorted(raced, key=costs.__getitem__)
