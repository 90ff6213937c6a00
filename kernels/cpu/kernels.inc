// All inner loops, for the instruction set whose namespace includes this file.

namespace {
#include "cpu/patterns.inc"
#include "cpu/plain.inc"
#include "cpu/training.inc"
}  // namespace

const SimdKernels& kernels() {
  static constexpr SimdKernels table{this_simd,      fill,      first_difference, reduce_halves,
                                     copy_block,     lookup,    update,           update_replica,
                                     initialise,     draw_keys, draw_gradients,   checksum_rows,
                                     checksum_block, plain_bag, predict_rows,     first_wrong_row};
  return table;
}
