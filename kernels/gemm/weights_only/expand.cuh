// Expands a thread's part of a Unit to bf16, exactly, in 14 instructions for each eight weights.
// Their count is what limits the kernel where memory does not.
#pragma once
#include "common/ptx.cuh"
#include "gemm/weights_only/layout.cuh"

// Codes are 2^-126 of their values and scales 2^112 times theirs, so weights are this much too small.
constexpr float SHORTFALL = 1 << 14;

// Written so, a half costs no instruction: it becomes a modifier of the one that uses it.
__device__ __forceinline__ u16 half_of(u32 word, int half) {
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
  return halves[half];
}

// Every E4M3 scale but zero is a normal fp16, whose fields need only move to make a bf16.
__device__ __forceinline__ u32 expand_scales(u16 two_codes) {
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(two_codes));
  return (halves >> 3) + 0x70007000;
}

struct Packed {
  uint4 codes;
  uint2 scales;

  // From these addresses of shared memory.
  __device__ __forceinline__ Packed(u32 codes_at, u32 scales_at) {
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%6]; ld.shared.v2.u32 {%4, %5}, [%7];"
                 : "=r"(codes.x), "=r"(codes.y), "=r"(codes.z), "=r"(codes.w), "=r"(scales.x),
                   "=r"(scales.y)
                 : "r"(codes_at), "r"(scales_at)
                 : "memory");
  }

  __device__ __forceinline__ void expand(u32 (&weights)[UNIT_BLOCKS][4]) const {
    const u32 words[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
    for (int block = 0; block < UNIT_BLOCKS; ++block) {
      const u32 of_rows = expand_scales(half_of(block < 2 ? scales.x : scales.y, block % 2));
#pragma unroll
      for (int reg = 0; reg < 4; ++reg)
        // It is volatile so that it stays ahead of the fence that wgmma needs.
        asm volatile("{ .reg .b32 both; mov.b32 both, {%2, %2}; mul.rn.bf16x2 %0, %1, both; }"
                     : "=r"(weights[block][reg])
                     : "r"(fields_of(words[block], reg)), "h"(half_of(of_rows, reg % 2)));
    }
  }
};
