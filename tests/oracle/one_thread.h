// CUDA's built-ins, for device code that runs on the CPU as a grid of one thread.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>

#define __device__
#define __global__
#define __forceinline__ inline
using std::max;
using std::min;
struct uint4 { unsigned x, y, z, w; };
struct { unsigned x; } threadIdx{0}, blockIdx{0}, blockDim{1}, gridDim{1};

inline float __uint_as_float(unsigned bits) { float value; std::memcpy(&value, &bits, 4); return value; }
inline unsigned __float_as_uint(float value) { unsigned bits; std::memcpy(&bits, &value, 4); return bits; }
inline unsigned __reduce_max_sync(unsigned, unsigned value) { return value; }
inline void atomicMax(unsigned* held, unsigned value) { *held = max(*held, value); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  const unsigned long bytes = (unsigned long)high << 32 | low;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (picks >> 4 * i & 7) & 0xFF) << 8 * i;
  return picked;
}
inline void atomicAdd(unsigned long long* held, unsigned long long value) { *held += value; }
unsigned long __cvta_generic_to_shared(const void*);
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return ((unsigned long)high << 32 | low) >> by; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
