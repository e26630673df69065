// Our own device code, run on the CPU as a grid of one thread.
#include "one_thread.h"

#include "gemm/dequantise.cu"
#include "gemm/quantise.cu"
#include "moe/operands.cu"
#include "moe/tiles.cuh"

#define CODEC(name, Format)                                                \
  extern "C" void encode_##name(const float* in, long count, u8* out) {    \
    for (long i = 0; i < count; ++i) out[i] = Format::encode(in[i]);       \
  }                                                                        \
  extern "C" void decode_##name(const u8* in, long count, float* out) {    \
    for (long i = 0; i < count; ++i) out[i] = Format::decode(in[i]);       \
  }
CODEC(e2m1, E2M1)
CODEC(e4m3, E4M3)
CODEC(ue8m0, UE8M0)

extern "C" void dequantise_rows(const u32* values, const u8* scales, long rows, long columns, uint4* out) {
  for (blockIdx.x = 0; blockIdx.x < rows; ++blockIdx.x) dequantise_nvfp4(values, scales, columns, out);
  blockIdx.x = 0;
}

// What list_tiles writes, with a plain loop in place of its scan and its search.
extern "C" void list_tiles(const u32* sizes, long experts, const Division* division, Tile* list, long room) {
  Extent before{};
  for (u32 expert = 0; expert < experts; ++expert) {
    const Extent own = division->extent(sizes[expert]);
    for (u32 i = 0; i < own.tiles && before.tiles + i < room; ++i)
      list[1 + before.tiles + i] = division->tile(expert, sizes[expert], before, i);
    before = {before.rows + own.rows, before.scale_rows + own.scale_rows, before.tiles + own.tiles};
  }
  list[0].row = before.tiles;
}
