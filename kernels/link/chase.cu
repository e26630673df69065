// One thread follows a chain in another GPU's memory, in which each load gives the next place.
// What would fool it: this GPU's caches, which volatile loads pass by.
#include "common/ptx.cuh"

extern "C" __global__ void chase(const volatile u32* chain, i64 hops, u64* place_and_ns) {
  u32 place = 0;
  const u64 started = nanoseconds();
#pragma unroll 1
  for (i64 hop = 0; hop < hops; ++hop) place = chain[place];
  place_and_ns[0] = place;  // It waits for the last load.
  place_and_ns[1] = nanoseconds() - started;
}
