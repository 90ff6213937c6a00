#include "cpu/simd.hpp"

#ifdef __x86_64__
#include <immintrin.h>

HPCLAUNCH_BEGIN_TARGET("avx2,f16c")
namespace hpclaunch::workload::avx2 {
namespace {

constexpr Simd this_simd = Simd::avx2;
constexpr uint32_t lanes = 8;
#include "cpu/lanes.inc"

Floats load(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
Floats load(const BFloat* from) {
  const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return Floats(Words(_mm256_cvtepu16_epi32(halves)) << 16);
}
void store(Half* to, Floats values) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                   _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
Floats square_root(Floats values) { return _mm256_sqrt_ps(values); }
void stream(float* to, Floats values) { _mm256_stream_ps(to, values); }
void finish_streams() { _mm_sfence(); }

}  // namespace
#include "cpu/kernels.inc"
}  // namespace hpclaunch::workload::avx2
HPCLAUNCH_END_TARGET
#endif
