// The layout and the schedule of Hopper's kernel for NVFP4 weights, run on the CPU.
#include "one_thread.h"

#include "gemm/weights_only/reorder.cu"
#include "gemm/weights_only/schedule.cuh"

// As [unit][thread][block][register].
extern "C" void fields(const Unit* units, long count, u32* out) {
  for (long unit = 0; unit < count; ++unit)
    for (const auto& words : units[unit].codes)
      for (u32 word : words)
        for (int reg = 0; reg < 4; ++reg) *out++ = fields_of(word, reg);
}

// A row for each piece: its block, the fields of Piece, and for a split last piece those of Split.
extern "C" void pieces(const Schedule* schedule, long blocks, long* out) {
  for (unsigned block = 0; block < blocks; ++block)
    for (unsigned turn = 0;; ++turn) {
      const Piece p = piece_of(*schedule, block, blocks, turn);
      const Split s = p.is_last && p.steps < schedule->steps.value ? split_of(*schedule, block, p) : Split{};
      const long row[] = {block, p.row_tile, p.token_tile, p.first_step, p.steps, p.slot, p.is_last,
                          s.first_slot, s.slots, s.adder, s.adders};
      for (long field : row) *out++ = field;
      if (p.is_last) break;
    }
}
