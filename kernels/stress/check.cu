// Writes and checks memory patterns, and compares a product with its reference, word by word.
// What would fool a check: a word that is never looked at, or one left over from an earlier pass.
// So the words are counted as they are compared, and every pass leaves other values behind.
#include "common/memory.cuh"

// All zero at the start. The host reads this as `Tally` in suites/stress/tally.py.
struct Tally {
  u64 checked, wrong;
  u64 bits;                   // Each that was ever wrong.
  u64 inverted_lowest, highest;  // Of the indices of the wrong words.

  __device__ void compare(u64 index, u64 got, u64 expected) {
    ++checked;
    if (got == expected) return;
    ++wrong;
    bits |= got ^ expected;
    inverted_lowest = max(inverted_lowest, ~index);
    highest = max(highest, index);
  }

  __device__ void add_to(Tally* total) const {
    const u64 by_warp = warp_sum(checked);
    if (threadIdx.x % 32 == 0) atomicAdd(&total->checked, by_warp);
    if (!wrong) return;
    atomicAdd(&total->wrong, wrong);
    atomicOr(&total->bits, bits);
    atomicMax(&total->inverted_lowest, inverted_lowest);
    atomicMax(&total->highest, highest);
  }
};

// Word i of the whole region is (first + i × step) ^ flip. With an odd step, no two are equal.
// It lies in memory, so that a graph can be replayed with another.
struct Pattern {
  u64 first, step, flip;

  __device__ u64 at(u64 index) const { return (first + index * step) ^ flip; }
};

constexpr int IN_FLIGHT = 4;

// Calls `use` with the place and the value of each pair of words. `pairs` is a multiple of
// IN_FLIGHT × the threads of a block.
template <class Use>
__device__ __forceinline__ void for_each_pair(const ulonglong2* words, i64 pairs, Use use) {
  const i64 tile = IN_FLIGHT * blockDim.x;
#pragma unroll 1
  for (i64 start = blockIdx.x * tile + threadIdx.x; start < pairs; start += gridDim.x * tile) {
    ulonglong2 loaded[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) loaded[i] = load_past_l1(words + start + i * blockDim.x);
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) use(start + i * blockDim.x, loaded[i]);
  }
}

// `origin` is the index in the whole region of this chunk's first word.
extern "C" __global__ void write_pattern(ulonglong2* words, i64 pairs, i64 origin,
                                         const Pattern* given) {
  const Pattern pattern = *given;
  for (i64 pair = grid_thread(); pair < pairs; pair += grid_threads()) {
    const u64 index = origin + 2 * pair;
    store_past_l1(words + pair, make_ulonglong2(pattern.at(index), pattern.at(index + 1)));
  }
}

template <bool INVERT>
__device__ __forceinline__ void check(ulonglong2* words, i64 pairs, i64 origin, Pattern pattern,
                                      Tally* total) {
  Tally mine = {};
  for_each_pair(words, pairs, [&](i64 pair, ulonglong2 got) {
    const u64 index = origin + 2 * pair, x = pattern.at(index), y = pattern.at(index + 1);
    mine.compare(index, got.x, x);
    mine.compare(index + 1, got.y, y);
    if (INVERT) store_past_l1(words + pair, make_ulonglong2(~x, ~y));
  });
  mine.add_to(total);
}

extern "C" __global__ void check_pattern(ulonglong2* words, i64 pairs, i64 origin,
                                         const Pattern* pattern, Tally* total) {
  check<false>(words, pairs, origin, *pattern, total);
}

extern "C" __global__ void check_and_invert(ulonglong2* words, i64 pairs, i64 origin,
                                            const Pattern* pattern, Tally* total) {
  check<true>(words, pairs, origin, *pattern, total);
}

// It leaves every bit of the output wrong, so that a tile which the next product omits shows.
extern "C" __global__ void check_and_spoil(ulonglong2* output, i64 pairs,
                                           const ulonglong2* __restrict__ reference, Tally* total) {
  Tally mine = {};
  for_each_pair(reference, pairs, [&](i64 pair, ulonglong2 expected) {
    const ulonglong2 got = output[pair];
    mine.compare(2 * pair, got.x, expected.x);
    mine.compare(2 * pair + 1, got.y, expected.y);
    output[pair] = make_ulonglong2(~expected.x, ~expected.y);
  });
  mine.add_to(total);
}
