// All inner loops, for the instruction set whose namespace includes this file.

namespace {
#include "cpu/patterns.inc"
#include "cpu/plain.inc"
#include "cpu/training.inc"
}  // namespace

const SimdKernels& kernels() {
  static constexpr SimdKernels table{this_simd,    fill,      first_difference, reduce_halves,
                                     copy_block,   lookup,    update,           update_replica,
                                     initialise,   draw_keys, draw_gradients,   digest_rows,
                                     digest_block, plain_bag, forecast,         first_missed};
  return table;
}
