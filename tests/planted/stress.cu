// Flips bits of one word, in one of its launches alone, also when a graph replays it.
#include "common/ptx.cuh"

extern "C" __global__ void flip_once(u64* words, i64 index, i64 bits, u64* launches, i64 when) {
  if (++*launches == when) words[index] ^= bits;
}
