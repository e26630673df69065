// Puts NVFP4 weights and their scales in the order of layout.cuh, as a server does once when it
// loads a model. It is not timed. Every code stays 4 bits, and every scale the same E4M3 byte.
#include "common/minifloat.cuh"
#include "common/ptx.cuh"
#include "gemm/weights_only/layout.cuh"

// What lies past the last row or the last value is zero, in as many units as there are.
extern "C" __global__ void reorder_weights(const u8* values, const u8* scales, i64 n, i64 k,
                                           Unit* units, i64 count) {
  const i64 units_per_slab = (k + UNIT_K - 1) / UNIT_K, blocks_per_row = k / BLOCK_K;
  for (i64 i = grid_thread(); i < count * 128 * UNIT_BLOCKS; i += grid_threads()) {
    const u32 unit = i / (128 * UNIT_BLOCKS), thread = i / UNIT_BLOCKS % 128, place = i % UNIT_BLOCKS;
    const u32 slab = unit / u32(units_per_slab);
    const u32 block = unit % u32(units_per_slab) * UNIT_BLOCKS + place;
    u32 word = 0;
    for (int reg = 0; reg < 4; ++reg) {
      const i64 row = i64(slab) * SLAB_ROWS + row_in_slab(thread, reg);
      const bool inside = row < n && block < blocks_per_row;
      const u8 scale = inside ? scales[scale_offset(row, block, blocks_per_row)] : 0;
      if (thread % 4 == 0 && reg < 2) units[unit].scales[thread / 4][place][reg] = scale;
      // The kernel takes a scale of zero for a small one, so the values under it must be zero.
      if (scale == 0) continue;
      const u8 pair = values[(row * k + block * BLOCK_K + value_in_block(thread, reg, 0)) / 2];
      word |= placed(pair & 15, reg, 0) | placed(pair >> 4, reg, 1);
    }
    units[unit].codes[thread][place] = word;
  }
}
