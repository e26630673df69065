// Which steps of K, of which output tiles, each persistent block takes. It is plain arithmetic, so
// that the tests can run it on the host.
//
// Blocks first take whole tiles, in as many full waves as there are. The steps of the remaining
// tiles are then laid end to end, and cut evenly among `sharers` blocks. With one sharer for each
// tile nothing is split, with a few for each it is split-K, and with every block it is stream-K.
#pragma once

// A true division would delay a block's first load.
struct Divisor {
  unsigned long long value, inverse;  // The inverse is (2^64 - 1) / value.

  __device__ unsigned into(unsigned number) const { return __umul64hi(number + 1, inverse); }
};

// Tiles are taken in bands of a few token tiles, so that both operands of a wave stay in the L2.
struct Schedule {
  Divisor steps;  // Of one tile.
  Divisor sharers, shared_steps;  // There is a sharer for each remaining tile, and a step for each sharer.
  Divisor band_tiles, band_width, last_band_width;
  unsigned last_band, waves;

  __device__ unsigned first_step_of(unsigned sharer) const {
    return sharers.into(sharer * unsigned(shared_steps.value));
  }

  __device__ unsigned sharer_of(unsigned step) const {
    return shared_steps.into((step + 1) * unsigned(sharers.value) - 1);
  }
};

// Some steps of one tile.
struct Piece {
  unsigned row_tile, token_tile, first_step, steps;
  unsigned slot;  // Of the workspace, for its sums, if it is not the whole tile.
  bool is_last;  // Of its block.
};

// A block's share has no more steps than a tile, so it makes at most two pieces. They follow the
// block's whole tiles. Every block has a piece.
__device__ inline Piece piece_of(const Schedule& schedule, unsigned block, unsigned blocks, unsigned turn) {
  const unsigned steps = schedule.steps.value;
  unsigned tile = turn * blocks + block;
  Piece piece = {0, 0, 0, steps, 0, turn + 1 == schedule.waves && block >= schedule.sharers.value};
  if (turn >= schedule.waves) {
    const unsigned start = schedule.first_step_of(block), end = schedule.first_step_of(block + 1);
    const unsigned shared = schedule.steps.into(start) + turn - schedule.waves;
    const unsigned from = max(start, shared * steps), to = min(end, (shared + 1) * steps);
    piece.first_step = from - shared * steps;
    piece.steps = to - from;
    piece.is_last = to == end;
    piece.slot = block + shared;
    tile = schedule.waves * blocks + shared;
  }
  const unsigned band = schedule.band_tiles.into(tile);
  const unsigned along = tile - band * unsigned(schedule.band_tiles.value);
  const Divisor width = band == schedule.last_band ? schedule.last_band_width : schedule.band_width;
  piece.row_tile = width.into(along);
  const unsigned across = along - piece.row_tile * unsigned(width.value);
  piece.token_tile = band * unsigned(schedule.band_width.value) + across;
  return piece;
}

// The blocks whose last piece is of a tile are its adders: each adds up a part of all its pieces.
struct Split {
  unsigned first_slot, slots, adder, adders;
};

__device__ inline Split split_of(const Schedule& schedule, unsigned block, const Piece& last_piece) {
  const unsigned shared = last_piece.slot - block, start = shared * unsigned(schedule.steps.value);
  const unsigned end = start + schedule.steps.value;
  const unsigned first = schedule.sharer_of(start), last = schedule.sharer_of(end - 1);
  const bool goes_on = schedule.first_step_of(last + 1) > end;
  return {first + shared, last - first + 1, block - first, last - first + 1 - goes_on};
}
