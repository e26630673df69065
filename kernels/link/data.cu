// Gives each rank data of its own, and counts the words that arrived as they should.
// What would fool it: data left from an earlier transfer, so `salt` differs between sizes; and a
// check that never ran, so it counts the right words and not the wrong ones.
#include "common/ptx.cuh"

__device__ __forceinline__ u32 word(i64 rank, i64 index, i64 salt) {
  u64 mixed = (u64(index) + (u64(rank) << 40)) * 0x9E3779B97F4A7C15ull + salt;
  mixed = (mixed ^ mixed >> 31) * 0xD6E8FEB86659FD93ull;
  return mixed >> 32;
}

// A whole number so small that fp32 adds those of all ranks exactly, in any order.
__device__ __forceinline__ u32 addend(i64 rank, i64 ranks, i64 index, i64 salt) {
  return word(rank, index, salt) % u32((1 << 24) / ranks);
}

__device__ __forceinline__ void add_up(u32 own, u64* total) {
  own = __reduce_add_sync(~0u, own);
  if (threadIdx.x % 32 == 0) atomicAdd(total, u64(own));
}

extern "C" __global__ void fill_words(u32* data, i64 count, i64 rank, i64 salt) {
  for (i64 i = grid_thread(); i < count; i += grid_threads()) data[i] = word(rank, i, salt);
}

extern "C" __global__ void fill_addends(float* data, i64 count, i64 rank, i64 ranks, i64 salt) {
  for (i64 i = grid_thread(); i < count; i += grid_threads()) data[i] = addend(rank, ranks, i, salt);
}

// `data` should hold a block from each rank, from `first_rank` on, taken at `offset` in its data.
extern "C" __global__ void count_words(const u32* data, i64 count, i64 block, i64 first_rank,
                                       i64 offset, i64 salt, u64* right) {
  u32 own = 0;
  for (i64 i = grid_thread(); i < count; i += grid_threads())
    own += data[i] == word(first_rank + i / block, offset + i % block, salt);
  add_up(own, right);
}

extern "C" __global__ void count_sums(const float* data, i64 count, i64 ranks, i64 salt, u64* right) {
  u32 own = 0;
  for (i64 i = grid_thread(); i < count; i += grid_threads()) {
    u32 sum = 0;
    for (i64 rank = 0; rank < ranks; ++rank) sum += addend(rank, ranks, i, salt);
    own += data[i] == float(sum);
  }
  add_up(own, right);
}
