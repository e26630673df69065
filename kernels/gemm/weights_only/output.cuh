// Stores a tile's sums to D, and adds up those of a tile whose K was split among blocks.
//
// A block writes the sums of its piece to a slot of the workspace, where every word is all ones
// until then. An adder polls the sums themselves, so there is no flag and no fence. It adds them in
// a fixed order, whichever came first, and leaves all ones again for the next launch. No sum has
// those bits: the NaN that the GPU makes has a clear sign.
#pragma once
#include "common/barrier.cuh"
#include "gemm/weights_only/layout.cuh"
#include "gemm/weights_only/schedule.cuh"

// A quad is four sums: two adjacent tokens of one weight row, then those of the next row. A tile's
// quads run along the rows first. A thread has one quad for each eight tokens.
using Quad = float4;
constexpr u32 ROWS = SLABS * SLAB_ROWS, ROW_PAIRS = ROWS / 2;
constexpr u32 THREAD_QUADS = TOKENS / 8, TILE_QUADS = ROW_PAIRS * TOKENS / 2, LINE_QUADS = 8;
constexpr u32 UNWRITTEN = ~0u;

__device__ __forceinline__ void add(Quad& sum, Quad more) {
  sum.x += more.x, sum.y += more.y, sum.z += more.z, sum.w += more.w;
}

__device__ __forceinline__ void send(Quad* target, Quad quad) {
  asm volatile("st.relaxed.gpu.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target), "f"(quad.x),
               "f"(quad.y), "f"(quad.z), "f"(quad.w));
}

__device__ __forceinline__ Quad receive(const Quad* source) {
  Quad quad;
  asm volatile("ld.relaxed.gpu.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(quad.x), "=f"(quad.y), "=f"(quad.z), "=f"(quad.w)
               : "l"(source));
  return quad;
}

__device__ __forceinline__ bool is_written(Quad quad) {
  return max(max(__float_as_uint(quad.x), __float_as_uint(quad.y)),
             max(__float_as_uint(quad.z), __float_as_uint(quad.w))) != UNWRITTEN;
}

// The quads that a block adds up, from `first` up to `end`, in the tile at `token` and `row`.
struct Adding {
  u32 first, end, token, row;
  u32 first_slot, others, own;  // Its own piece is number `own` of `others` + 1.
};

// It has no `others` if the block's last piece is a whole tile.
__device__ __forceinline__ Adding adding_of(const Schedule& schedule, u32 m) {
  if (blockIdx.x >= schedule.sharers.value) return {};
  Piece last = piece_of(schedule, blockIdx.x, gridDim.x, schedule.waves);
  if (!last.is_last) last = piece_of(schedule, blockIdx.x, gridDim.x, schedule.waves + 1);
  if (last.steps == schedule.steps.value) return {};
  const Split split = split_of(schedule, blockIdx.x, last);
  const u32 token = last.token_tile * TOKENS;
  const u32 lines = (min(TOKENS, m - token) + 1) / 2 * (ROW_PAIRS / LINE_QUADS);
  const u32 first = split.adder * lines / split.adders * LINE_QUADS;
  const u32 end = (split.adder + 1) * lines / split.adders * LINE_QUADS;
  return {first, end, token, last.row_tile * ROWS, split.first_slot, split.slots - 1, split.adder};
}

struct Output {
  u16* d;
  Quad* workspace;
  u32 m, n;
  float factor;

  __device__ __forceinline__ u32 rounded(float low, float high) const {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high * factor), "f"(low * factor));
    return pair;
  }

  // With an odd n, every second token's row of D is not aligned for a pair.
  template <bool ALIGNED>
  __device__ __forceinline__ void store_pair(u16* target, u32 row, u32 pair) const {
    if constexpr (ALIGNED) {
      *reinterpret_cast<u32*>(target) = pair;
    } else {
      target[0] = pair;
      if (row + 1 < n) target[1] = pair >> 16;
    }
  }

  template <int COUNT, bool ALIGNED>
  __device__ __forceinline__ void store_as(u32 token, u32 row, const Quad* quads) const {
    const int tokens = row < n ? int(m - token) : 0;
    u16* target = d + u64(token) * n + row;
#pragma unroll
    for (int i = 0; i < COUNT; ++i, target += 8 * n) {
      if (8 * i < tokens) store_pair<ALIGNED>(target, row, rounded(quads[i].x, quads[i].z));
      if (8 * i + 1 < tokens) store_pair<ALIGNED>(target + n, row, rounded(quads[i].y, quads[i].w));
    }
  }

  // COUNT quads that are eight tokens apart, the first at `token` and `row`.
  template <int COUNT>
  __device__ __forceinline__ void store(u32 token, u32 row, const Quad* quads) const {
    if (n % 2 == 0) store_as<COUNT, true>(token, row, quads);
    else store_as<COUNT, false>(token, row, quads);
  }
};

// `kept` holds the block's own sums. Each of THREADS threads has the loads of QUADS quads from SLOTS
// slots in flight together, since each round of loads costs a trip to the L2.
template <u32 THREADS, int QUADS, int SLOTS>
__device__ __forceinline__ void add_up(const Output& output, const Adding adding, const Quad* kept) {
  const float ones = __uint_as_float(UNWRITTEN);
  const Quad unwritten = {ones, ones, ones, ones};
  const u64 started = cycles();
#pragma unroll 1
  for (u32 quad = adding.first + threadIdx.x; quad < adding.end; quad += QUADS * THREADS) {
    const auto is_mine = [&](int i) { return quad + i % QUADS * THREADS < adding.end; };
    Quad totals[QUADS] = {};
#pragma unroll
    for (int i = 0; i < QUADS; ++i)
      if (is_mine(i)) totals[i] = kept[quad + i * THREADS];
#pragma unroll 1
    for (u32 other = 0; other < adding.others; other += SLOTS) {
      Quad* const first = output.workspace + (adding.first_slot + other) * TILE_QUADS + quad;
      const auto is_wanted = [&](int i) { return other + i / QUADS < adding.others && is_mine(i); };
      const auto source = [&](int i) {
        const u32 past_own = other + i / QUADS >= adding.own ? TILE_QUADS : 0;
        return first + past_own + (i / QUADS * TILE_QUADS + i % QUADS * THREADS);
      };
      Quad parts[SLOTS * QUADS];
#pragma unroll
      for (int i = 0; i < SLOTS * QUADS; ++i) parts[i] = is_wanted(i) ? unwritten : Quad{};
      for (bool complete = false; !complete;) {
#pragma unroll
        for (int i = 0; i < SLOTS * QUADS; ++i)
          if (!is_written(parts[i])) parts[i] = receive(source(i));
        complete = true;
#pragma unroll
        for (int i = 0; i < SLOTS * QUADS; ++i) complete &= is_written(parts[i]);
        if (!complete && cycles() - started > LONGEST_WAIT_CYCLES) __trap();
      }
#pragma unroll
      for (int i = 0; i < SLOTS * QUADS; ++i) {
        add(totals[i % QUADS], parts[i]);
        if (is_wanted(i)) send(source(i), unwritten);
      }
    }
#pragma unroll
    for (int i = 0; i < QUADS; ++i) {
      const u32 place = quad + i * THREADS;
      const u32 token = adding.token + place / ROW_PAIRS * 2, row = adding.row + place % ROW_PAIRS * 2;
      if (is_mine(i)) output.store<1>(token, row, &totals[i]);
    }
  }
}
