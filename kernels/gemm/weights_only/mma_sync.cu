// NVFP4 weights times bf16 activations, on any GPU: D[m, n] = alpha · A[m, k] · B[n, k]ᵀ.
// It takes any m, but is made for a few tokens, where reading the weights is the limit. So they go
// from DRAM straight to registers, are expanded there, and take the 16-row side of mma.sync. The
// warps of a block split K, and add up at the end.
// What would fool it: weights that stay in the L2, or that were expanded or reordered beforehand.
//
// SLABS of 16 weight rows and GROUPS of 8 tokens make a block's tile. Each of its WARPS keeps
// DEPTH steps in flight.
#include "common/minifloat.cuh"
#include "common/ptx.cuh"
#include "copy/async.cuh"

// A product is a sum, so its terms may come in any order. Each of the four lanes that share a row
// takes 32 values that lie together: one 16-byte load, under two scales.
constexpr u32 LANE_K = 32, STEP_K = 4 * LANE_K, BLOCK = 16;
constexpr u32 ROWS = 16 * SLABS, TOKENS = 8 * GROUPS;
// A block's rows lie 32 apart, as the tiled layout keeps those rows' scales together.
constexpr u32 SLAB_STRIDE = 32, BLOCKS_PER_SCALE_TILE = 128 / ROWS;

struct alignas(4 * SLABS) Scales {
  u32 of_slab[SLABS];
};

struct Step {
  uint4 weights[SLABS][2];
  Scales scales[2];
};

// Activations wait in shared memory, which leaves registers for more warps.
using Activations = uint4[TOKENS][STEP_K / 8];

union OfWarp {
  Activations activations[DEPTH];
  float sums[TOKENS][ROWS + 4];  // The padding spreads a warp's stores over all the banks.
};

// Where a token's 16-byte chunk lies, so that neither copying nor reading meets a bank conflict.
__device__ __forceinline__ u32 swizzled(u32 token, u32 chunk) { return chunk ^ chunk / 8 * 2 ^ token % 2; }

__device__ __forceinline__ uint4 load_once(const u8* address) {
  uint4 v;
  asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address));
  return v;
}

__device__ __forceinline__ u32 multiply_bf16x2(u32 a, u32 b) {
  u32 product;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000));
  return product;
}

__device__ __forceinline__ void mma(float (&sums)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Codes laid into a bf16's fields are off only by the biases: E2M1 by 2^-126 and E4M3 by 2^-120.
// Scales are raised as far as 448 allows, which leaves the weights exact and this much too small.
constexpr float SHORTFALL = 256;
constexpr u32 TWO_TO_119 = 0x7B007B00;

__device__ __forceinline__ u32 expand_scales(u32 codes, u32 selector) {
  const u32 tiny = __byte_perm(codes, 0, selector) << 4;
  return multiply_bf16x2(multiply_bf16x2(tiny, TWO_TO_119), TWO_TO_119);
}

// Values `i` and `i` + 4 of a word. One product makes two copies of each code: the upper gives the
// sign, and the lower the magnitude.
__device__ __forceinline__ u32 expand_weights(u32 word, int i, u32 scale) {
  const u32 codes = word >> i / 2 * 8 & 0x000F000F << i % 2 * 4;
  return multiply_bf16x2(codes * (0x1040 >> i % 2 * 4) & 0x81C081C0, scale);
}

__device__ __forceinline__ u32 word_of(const uint4& v, int i) {
  return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w;
}

__device__ __forceinline__ void multiply(const Step& step, const Activations& activations,
                                         float (&sums)[SLABS][GROUPS][4]) {
  const u32 row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
  const u32 selector = quarter % 2 ? 0x4342 : 0x4140;
  u32 scales[SLABS][2];
#pragma unroll
  for (int i = 0; i < 2 * SLABS; ++i)
    scales[i / 2][i % 2] = expand_scales(step.scales[i % 2].of_slab[i / 2], selector);
#pragma unroll
  for (int word = 0; word < 4; ++word)
#pragma unroll
    for (int half = 0; half < 2; ++half)
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) {
        u32 a[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const u32 scale = __byte_perm(scales[slab][i % 2], 0, word < 2 ? 0x1010 : 0x3232);
          a[i] = expand_weights(word_of(step.weights[slab][i % 2], word), 2 * half + i / 2, scale);
        }
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
          const uint4 eight = activations[8 * group + row][swizzled(row, 4 * quarter + word)];
          const u32 low = word_of(eight, half), high = word_of(eight, half + 2);
          mma(sums[slab][group], a[0], a[1], a[2], a[3], __byte_perm(low, high, 0x5410),
              __byte_perm(low, high, 0x7632));
        }
      }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
    gemm_weights_only(const u16* a, const u8* b, const u8* b_scales, u16* d, u32 m, u32 n, u32 k,
                      float alpha) {
  const u32 warp = threadIdx.x / 32, row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
  const u32 token_tiles = (m + TOKENS - 1) / TOKENS, tile = blockIdx.x / token_tiles;
  const u32 first_token = blockIdx.x % token_tiles * TOKENS, part = tile % BLOCKS_PER_SCALE_TILE;
  const u32 first_row = tile / BLOCKS_PER_SCALE_TILE * 128 + part / 2 * SLABS * SLAB_STRIDE + part % 2 * 16;

  extern __shared__ OfWarp of_warp[];
  Step steps[DEPTH];

  // Past an edge, the last row, token or values are read again, and then dropped or scaled by zero.
  const auto load = [&](int slot, u32 first) {
    Step& step = steps[slot];
    const u32 wanted = first + quarter * LANE_K, at = min(wanted, k - LANE_K);
#pragma unroll
    for (int i = 0; i < 2 * SLABS; ++i) {
      const u32 source = min(first_row + i / 2 * SLAB_STRIDE + i % 2 * 8 + row, n - 1);
      step.weights[i / 2][i % 2] = load_once(b + u64(source) * (k / 2) + at / 2);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const i64 offset = scale_offset(first_row + 8 * i + row, at / BLOCK & ~3, k / BLOCK);
      step.scales[i] = wanted < k ? *reinterpret_cast<const Scales*>(b_scales + offset) : Scales{};
    }
#pragma unroll
    for (int i = 0; i < TOKENS / 2; ++i) {
      const u32 token = 2 * i + threadIdx.x % 32 / 16, chunk = threadIdx.x % 16;
      const u16* source = a + u64(min(first_token + token, m - 1)) * k + min(first + 8 * chunk, k - 8);
      copy_async<16>(shared_address(&of_warp[warp].activations[slot][token][swizzled(token, chunk)]),
                     reinterpret_cast<const u8*>(source));
    }
  };

  wait_for_earlier_kernel();
  constexpr u32 STRIDE = WARPS * STEP_K;
  float sums[SLABS][GROUPS][4] = {};
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    load(i, warp * STEP_K + i * STRIDE);
    commit_copies();
  }
#pragma unroll 1
  for (u32 first = warp * STEP_K; first < k; first += DEPTH * STRIDE)
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      CopiesArrived<DEPTH - 1>::wait();
      __syncwarp();
      multiply(steps[i], of_warp[warp].activations[i], sums);
      __syncwarp();
      if (first + DEPTH * STRIDE < k) load(i, first + (DEPTH + i) * STRIDE);
      commit_copies();
    }
  CopiesArrived<0>::wait();
  __syncwarp();

#pragma unroll
  for (int i = 0; i < 4 * SLABS * GROUPS; ++i) {
    const int slab = i / 4 / GROUPS, group = i / 4 % GROUPS;
    of_warp[warp].sums[8 * group + 2 * quarter + i % 2][16 * slab + i % 4 / 2 * 8 + row] = sums[slab][group][i % 4];
  }
  __syncthreads();
  for (u32 i = threadIdx.x; i < TOKENS * ROWS; i += 32 * WARPS) {
    float sum = 0;
#pragma unroll
    for (int each = 0; each < WARPS; ++each) sum += of_warp[each].sums[i / ROWS][i % ROWS];
    const u32 token = first_token + i / ROWS, column = first_row + i % ROWS / 16 * SLAB_STRIDE + i % 16;
    if (token < m && column < n) d[u64(token) * n + column] = BF16::encode(sum * SHORTFALL * alpha);
  }
}
