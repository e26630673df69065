// NVFP4 weights times bf16 activations on Hopper: D[m, n] = alpha · A[m, k] · B[n, k]ᵀ.
// Weights reach shared memory still packed, are expanded in registers, and take the 64-row side of
// wgmma. Tokens take the other side, which can be as narrow as 8. Blocks are persistent.
// What would fool it: weights that stay in the L2, or that were expanded beforehand. They are only
// reordered beforehand, as layout.cuh says.
//
// A block's tile is SLABS slabs of weight rows by TOKENS tokens. Each slab has LAYERS warpgroups,
// which each multiply UNITS units of K from every stage. One more thread loads the STAGES stages.
#include "common/barrier.cuh"
#include "common/wgmma.cuh"
#include "copy/async.cuh"
#include "gemm/weights_only/expand.cuh"
#include "gemm/weights_only/output.cuh"
#include "mma/bank.cuh"

constexpr u32 STAGE_UNITS = LAYERS * UNITS;
constexpr u32 LAYER_THREADS = 128 * SLABS, MULTIPLIERS = LAYER_THREADS * LAYERS;
// The multipliers take the registers that the loader's warpgroup gives up.
constexpr u32 LOADER_REGISTERS = 32;
constexpr u32 MULTIPLIER_REGISTERS = MULTIPLIERS == 512 ? 112 : MULTIPLIERS == 384 ? 160 : 232;
// Four warpgroups hide one another's expansion. Fewer must each expand during their own MMAs.
constexpr bool OVERLAPS = MULTIPLIERS < 512;

union alignas(1024) Stage {
  struct {
    u16 activations[STAGE_UNITS][TOKENS][UNIT_K];  // In the 128-byte swizzle.
    Unit weights[SLABS][STAGE_UNITS];
  };
  Quad of_layers[LAYERS > 1 ? (LAYERS - 1) * TILE_QUADS : 1];  // After a piece's last step.
};

struct Shared {
  union {
    Stage stages[STAGES];
    Quad kept[TILE_QUADS];  // After the block's last step.
  };
  u64 full[STAGES], empty[STAGES];
  Piece pieces[MULTIPLIERS / 32];
  Adding adding;
};
static_assert(sizeof(Shared) == SHARED_BYTES);

extern __shared__ Shared shared[];

struct Ring {
  u32 index = 0, parity = 0;

  __device__ Stage& stage() const { return shared->stages[index]; }
  __device__ u32 full() const { return shared_address(&shared->full[index]); }
  __device__ u32 empty() const { return shared_address(&shared->empty[index]); }

  __device__ void advance() {
    if (++index == STAGES) index = 0, parity ^= 1;
  }
};

// TMA is slow to fill rows past m with zeros, so the last tile of tokens has a shorter box.
struct Inputs {
  TensorMap tokens, last_tokens;
  const Unit* weights;
  u32 units_per_slab;
  // Between the first loads. Asked for all at once, a block's first stage would queue in DRAM
  // behind the later stages of every other block.
  u32 pause_cycles;
};

// A step that passes the end of K loads the start of the next slab, against activations of zero.
// Rows past n and tokens past m hold other data, which reaches no stored output.
__device__ __forceinline__ void load(const Inputs& inputs, const Schedule& schedule, u32 m, u32 n) {
  constexpr u32 SLAB_BYTES = STAGE_UNITS * sizeof(Unit);
  Ring ring, latest;
  bool is_first_lap = true;
  u32 started;
  for (u32 turn = 0;; ++turn) {
    const Piece piece = piece_of(schedule, blockIdx.x, gridDim.x, turn);
    const u32 token = piece.token_tile * TOKENS;
    const TensorMap& map = token + TOKENS < m ? inputs.tokens : inputs.last_tokens;
    const u32 bytes = SLABS * SLAB_BYTES + STAGE_UNITS * min(TOKENS, m - token) * UNIT_K * sizeof(u16);
    u32 first_units[SLABS];
#pragma unroll
    for (u32 slab = 0; slab < SLABS; ++slab)
      first_units[slab] = min(piece.row_tile * SLABS + slab, (n - 1) / SLAB_ROWS) * inputs.units_per_slab;
    if (turn == 0) {
      wait_for_earlier_kernel();
      started = clock();
    }
#pragma unroll 1
    for (u32 step = 0; step < piece.steps; ++step) {
      if (is_first_lap) {
        while (u32(clock()) - started < ring.index * inputs.pause_cycles) continue;
      } else {
        barrier_wait(ring.empty(), ring.parity ^ 1);
      }
      const u32 unit = (piece.first_step + step) * STAGE_UNITS;
      barrier_arrive_expecting(ring.full(), bytes);
#pragma unroll
      for (u32 slab = 0; slab < SLABS; ++slab) {
        const u8* source = reinterpret_cast<const u8*>(inputs.weights + (first_units[slab] + unit));
        bulk_load(shared_address(ring.stage().weights[slab]), source, SLAB_BYTES, ring.full());
      }
#pragma unroll
      for (u32 i = 0; i < STAGE_UNITS; ++i)
        box_load(shared_address(ring.stage().activations[i]), map, (unit + i) * UNIT_K, token, ring.full());
      latest = ring;
      ring.advance();
      is_first_lap &= !ring.parity;
    }
    if (piece.is_last) break;
  }
  // This traps if the multipliers are stuck. Their own waits have no limit.
  barrier_wait(latest.empty(), latest.parity);
}

__device__ __forceinline__ void wgmma(const u32 (&weights)[4], u32 activations) {
  // The 128-byte swizzle, with 1024 bytes from eight tokens to the next eight.
  const u64 descriptor = u64(1 << 30 | 1024 / 16) << 32 | activations;
  asm volatile("wgmma.mma_async.sync.aligned.m64n%6k16.f32.bf16.bf16 {%0}, {%1, %2, %3, %4}, %5, "
               "1, 1, 1, 0;" ::"C"(BankList<TOKENS / 2>::text), "r"(weights[0]), "r"(weights[1]),
               "r"(weights[2]), "r"(weights[3]), "l"(descriptor), "n"(TOKENS));
}

// Once for the warp. With a branch among them, the compiler would wait for every wgmma.
__device__ __forceinline__ void release_if(const Ring& ring, bool wanted) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::
                   "r"(ring.empty()), "r"(u32(wanted & (threadIdx.x % 32 == 0)))
               : "memory");
}

// Where a thread's operands lie in the first stage.
struct Places {
  u32 codes, scales, activations;

  // Out of the shuffles' results, the compiler cannot work these out afresh at every step.
  __device__ __forceinline__ Places(u32 slab, u32 layer) {
    const Unit& unit = shared->stages[0].weights[slab][layer * UNITS];
    const u32 thread = threadIdx.x % 128, lane = thread % 32;
    codes = __shfl_sync(~0u, shared_address(unit.codes[thread]), lane);
    scales = __shfl_sync(~0u, shared_address(unit.scales[thread / 4]), lane);
    activations = __shfl_sync(~0u, shared_address(shared->stages[0].activations[layer * UNITS]) / 16, 0);
  }
};

// Adds a piece's steps to the bank's sums. It releases every stage but the last, which it returns.
__device__ __forceinline__ Ring multiply_steps(Ring& ring, u32 steps, const Places& places) {
  Ring previous = {STAGES};
#pragma unroll 1
  do {
    // A trap here would keep the compiler from using the registers that the loader gave up.
    while (!barrier_try_wait(ring.full(), ring.parity)) continue;
    const u32 activations = places.activations + ring.index * u32(sizeof(Stage) / 16);
    const auto read = [&](int unit) {
      const u32 offset = ring.index * u32(sizeof(Stage)) + unit * u32(sizeof(Unit));
      return Packed(places.codes + offset, places.scales + offset);
    };
    Packed packed = read(0);
#pragma unroll
    for (int unit = 0; unit < UNITS; ++unit) {
      u32 weights[UNIT_BLOCKS][4];
      packed.expand(weights);
      if (unit + 1 < UNITS) packed = read(unit + 1);
      wgmma_fence();
#pragma unroll
      for (int block = 0; block < UNIT_BLOCKS; ++block)
        wgmma(weights[block], activations + (unit * TOKENS * UNIT_K + block * BLOCK_K) / 8);
      wgmma_commit();
      wgmma_wait<OVERLAPS>();
      if (OVERLAPS && unit == 0) release_if(previous, previous.index != STAGES);
    }
    if (!OVERLAPS) release_if(ring, steps > 1);
    previous = ring;
    ring.advance();
  } while (--steps);
  wgmma_wait<0>();
  return previous;
}

template <u32 THREADS>
__device__ __forceinline__ void sync_first() {
  asm volatile("bar.sync %0, %1;" ::"n"(THREADS / 128), "n"(THREADS) : "memory");
}

// Leaves the total of the layers in the first.
__device__ __forceinline__ void add_layers(Quad* sums, Stage& spent, u32 layer) {
  Quad* mine = spent.of_layers + threadIdx.x % LAYER_THREADS;
  sync_first<MULTIPLIERS>();
#pragma unroll
  for (int i = 0; i < THREAD_QUADS; ++i)
    if (layer > 0) mine[(layer - 1) * TILE_QUADS + i * LAYER_THREADS] = sums[i];
  sync_first<MULTIPLIERS>();
#pragma unroll
  for (int i = 0; i < (LAYERS - 1) * THREAD_QUADS; ++i)
    if (layer == 0) add(sums[i % THREAD_QUADS], mine[i * LAYER_THREADS]);
}

// Sends the sums of a split tile to its adders. What the block adds itself stays in shared memory.
__device__ __forceinline__ void hand_over(const Quad* sums, const Piece& piece, const Output& output) {
  constexpr u32 STRIDE = 4 * ROW_PAIRS;
  const u32 quad = threadIdx.x % 4 * ROW_PAIRS + threadIdx.x / 4;
  const u32 token = piece.token_tile * TOKENS + threadIdx.x % 4 * 2;
  const u32 first = shared->adding.first, count = piece.is_last ? shared->adding.end - first : 0;
  const auto is_kept = [&](int i) { return quad + i * STRIDE - first < count; };
  Quad* const slot = output.workspace + piece.slot * TILE_QUADS + quad;
#pragma unroll
  for (int i = 0; i < THREAD_QUADS; ++i)
    if (!is_kept(i) && token + 8 * i < output.m) send(slot + i * STRIDE, sums[i]);
  if (!piece.is_last) return;
  sync_first<LAYER_THREADS>();
#pragma unroll
  for (int i = 0; i < THREAD_QUADS; ++i)
    if (is_kept(i)) shared->kept[quad + i * STRIDE] = sums[i];
}

__device__ __forceinline__ void multiply(u32 warp, const Schedule& schedule, const Output& output) {
  const u32 layer = warp / 4 / SLABS;
  const Places places(warp / 4 % SLABS, layer);
  declare_bank();
  if (threadIdx.x == 0) shared->adding = adding_of(schedule, output.m);
  sync_first<MULTIPLIERS>();
  wait_for_earlier_kernel();
  Ring ring;
  for (u32 turn = 0;; ++turn) {
    // The piece waits in shared memory, which leaves registers for the weights.
    const Piece found = piece_of(schedule, blockIdx.x, gridDim.x, turn);
    if (elected()) shared->pieces[warp] = found;
    __syncwarp();
    union {
      u32 words[4 * THREAD_QUADS];
      Quad quads[THREAD_QUADS];
    } sums = {};
    write_bank<4 * THREAD_QUADS>(sums.words);
    const Ring spent = multiply_steps(ring, found.steps, places);
    read_bank<4 * THREAD_QUADS>(sums.words);

    const Piece& piece = shared->pieces[warp];
    if constexpr (LAYERS > 1) {
      add_layers(sums.quads, spent.stage(), layer);
      if (!piece.is_last) fence_async_proxy();
      __syncwarp();
    }
    release_if(spent, true);
    if (layer == 0 && piece.steps == schedule.steps.value) {
      const u32 token = piece.token_tile * TOKENS + threadIdx.x % 4 * 2;
      output.store<THREAD_QUADS>(token, piece.row_tile * ROWS + threadIdx.x / 4 * 2, sums.quads);
    } else if (layer == 0) {
      hand_over(sums.quads, piece, output);
    }
    // The vote tells the compiler that a warp's lanes agree.
    if (__any_sync(~0u, piece.is_last)) break;
  }

  if (shared->adding.others == 0) return;
  sync_first<MULTIPLIERS>();
  // Half a tile is the most that an adder usually has.
  constexpr int QUADS = TILE_QUADS / 2 <= MULTIPLIERS ? 1 : TILE_QUADS / 2 <= 2 * MULTIPLIERS ? 2 : 4;
  add_up<MULTIPLIERS, QUADS, QUADS == 1 ? 6 : QUADS == 2 ? 4 : 3>(output, shared->adding, shared->kept);
}

extern "C" __global__ void __launch_bounds__(MULTIPLIERS + 128, 1)
    gemm_weights_only(const __grid_constant__ Inputs inputs, const __grid_constant__ Schedule schedule,
                      u16* d, Quad* workspace, u32 m, u32 n, float alpha) {
  const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x < STAGES) {
    const Ring ring = {threadIdx.x};
    barrier_init(ring.full(), 1);
    barrier_init(ring.empty(), MULTIPLIERS / 32);
    fence_async_proxy();
  }
  if (threadIdx.x == MULTIPLIERS)
    asm volatile("prefetch.tensormap [%0];" ::"l"(m > TOKENS ? &inputs.tokens : &inputs.last_tokens));
  __syncthreads();

  if (warp >= MULTIPLIERS / 32) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(LOADER_REGISTERS));
    if (warp == MULTIPLIERS / 32 && elected()) load(inputs, schedule, m, n);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(MULTIPLIER_REGISTERS));
    multiply(warp, schedule, {d, workspace, m, n, alpha * SHORTFALL});
  }
}
