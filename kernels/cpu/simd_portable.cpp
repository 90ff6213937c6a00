// 128-bit vectors, which the compiler maps to SSE2, NEON or whatever every CPU of the target has.
#include "cpu/simd.hpp"

namespace hpclaunch::workload::portable {
namespace {

constexpr Simd this_simd = Simd::portable;
constexpr uint32_t lanes = 4;
#include "cpu/lanes.inc"

Words load_halves(const void* from) {
  HalfWords halves;
  memcpy(&halves, from, sizeof halves);
  return __builtin_convertvector(halves, Words);
}
Floats load(const Half* from) {
  const Words bits = load_halves(from);
  const Words magnitude = bits & 0x7fffU;
  const Words infinite = Words(magnitude >= 0x7c00U) & 0x7f800000U;
  return Floats(Words(Floats(magnitude << 13) * 0x1p112F) | infinite | (bits & 0x8000U) << 16);
}
Floats load(const BFloat* from) { return Floats(load_halves(from) << 16); }
void store(Half* to, Floats values) {
  for (uint32_t i = 0; i < lanes; ++i) to[i] = narrow<Half>(values[i]);
}
Floats square_root(Floats values) {
  return Floats{sqrtf(values[0]), sqrtf(values[1]), sqrtf(values[2]), sqrtf(values[3])};
}
void stream(float* to, Floats values) { store(to, values); }
void finish_streams() {}

}  // namespace
#include "cpu/kernels.inc"
}  // namespace hpclaunch::workload::portable
