// The order in which wgmma.cu reads NVFP4 weights. It is the same for every build and every m.
// It is plain arithmetic, so that the tests can run it on the host.
//
// A slab is 64 rows, and a unit is 64 values of each of them. A slab's units follow one another.
// Thread t of a warpgroup has two adjacent rows, from 2 · (t / 4), and one word for each block of
// 16 values. That word holds the eight codes of its four registers of one wgmma.
#pragma once

constexpr unsigned SLAB_ROWS = 64, UNIT_K = 64, BLOCK_K = 16, UNIT_BLOCKS = UNIT_K / BLOCK_K;

struct alignas(16) Unit {
  unsigned codes[128][UNIT_BLOCKS];
  unsigned char scales[SLAB_ROWS / 2][UNIT_BLOCKS][2];
};

// The row of the slab, and the value of the block, in one half of a thread's register `reg`.
__device__ constexpr unsigned row_in_slab(unsigned thread, int reg) { return thread / 4 * 2 + reg % 2; }

__device__ constexpr unsigned value_in_block(unsigned thread, int reg, int half) {
  return reg / 2 * 8 + thread % 4 * 2 + half;
}

// Two E2M1 codes laid into the fields of two bf16s, which are then 2^-126 of their values.
constexpr unsigned FIELDS = 0x81C081C0;

// Three registers are rotations of the word, by 0, 3 and 6 bits. The bits between theirs are
// those of the fourth, which one product moves to their fields without a carry.
__device__ __forceinline__ unsigned fields_of(unsigned word, int reg) {
  if (reg == 3) return (word & 0x001B001B) * 0x4108 & FIELDS;
  // A shift to the left runs as a product, on another pipe than rotations and masks.
  const unsigned rotated = __funnelshift_r(word, word, 6);
  return (reg == 0 ? word : reg == 1 ? rotated << 3 : rotated) & FIELDS;
}

// The reverse: the bits of a word that hold this code.
__device__ inline unsigned placed(unsigned code, int reg, int half) {
  if (reg == 3) return (code >> 2 | (code & 3) << 3) << 16 * half;
  const unsigned fields = (code >> 3 << 15 | (code & 7) << 6) << 16 * half;
  return reg == 0 ? fields : fields << 3 * reg | fields >> (32 - 3 * reg);
}
