// Times wgmma: each warpgroup accumulates one 64 x N tile, with B in shared memory and A there (ss)
// or in registers (rs). A serial kernel waits for each result, and a pipelined one does not.
// What would fool it: the compiler adding waits of its own, which the audit counts; or stopping
// the clock with instructions still in flight.
#include "common/wgmma.cuh"
#include "mma/bank.cuh"
#include "mma/tiles.cuh"

constexpr int ACCUMULATORS = N / 2;
using Sums = BankList<ACCUMULATORS>;

__device__ __forceinline__ void wgmma(u64 a, u64 b) {
  asm volatile(OPCODE " {%0}, %1, %2, " SS_FLAGS ";" ::"C"(Sums::text), "l"(a), "l"(b));
}

__device__ __forceinline__ void wgmma(uint4 a, u64 b) {
  asm volatile(OPCODE " {%0}, {%1, %2, %3, %4}, %5, " RS_FLAGS ";" ::"C"(Sums::text),
               "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b));
}

template <bool A_IN_REGISTERS, bool SERIAL>
__device__ __forceinline__ void run(Span* spans, u32* results, i64 rounds, const uint4* image,
                                    i64 vectors, Descriptors descriptors, const uint4* fragments) {
  declare_bank();
  fill_tiles(image, vectors);
  locate(descriptors);
  uint4 a[STEPS];
#pragma unroll
  for (int step = 0; step < STEPS; ++step) a[step] = fragments[step * 128 + threadIdx.x % 128];
  u32 sums[ACCUMULATORS] = {};
  write_bank<ACCUMULATORS>(sums);

  time_block(spans, [&] {
    int left = rounds;
#pragma unroll 1
    do {
#pragma unroll
      for (int turn = 0; turn < (SERIAL ? STEPS : TURNS); ++turn) {
        const int step = turn % STEPS;
        if (SERIAL || turn == 0) wgmma_fence();
        if constexpr (A_IN_REGISTERS) wgmma(a[step], descriptors.b[step]);
        else wgmma(descriptors.a[step], descriptors.b[step]);
        if (SERIAL || turn == TURNS - 1) {
          wgmma_commit();
          wgmma_wait<SERIAL ? 0 : 1>();
        }
      }
    } while (--left > 0);
    if (!SERIAL) wgmma_wait<0>();
  });

  if (!results) return;
  read_bank<ACCUMULATORS>(sums);
  uint4* mine = reinterpret_cast<uint4*>(results + grid_thread() * ACCUMULATORS);
#pragma unroll
  for (int i = 0; i < ACCUMULATORS; i += 4)
    mine[i / 4] = {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
}

#define ENTRY(NAME, A_IN_REGISTERS, SERIAL)                                                    \
  extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)                                \
      NAME(Span* spans, u32* results, i64 rounds, const uint4* image, i64 vectors,             \
           Descriptors descriptors, const uint4* fragments) {                                  \
    run<A_IN_REGISTERS, SERIAL>(spans, results, rounds, image, vectors, descriptors, fragments); \
  }

ENTRY(ss_serial, false, true)
ENTRY(ss_pipelined, false, false)
ENTRY(rs_serial, true, true)
ENTRY(rs_pipelined, true, false)
