#include "cpu/simd.hpp"

#ifdef __x86_64__
#include <immintrin.h>

HPCLAUNCH_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl")
namespace hpclaunch::workload::avx512 {
namespace {

constexpr Simd this_simd = Simd::avx512;
constexpr uint32_t lanes = 16;
#include "cpu/lanes.inc"

// The masked forms, because g++ 12 warns about the others' undefined operand (GCC bug 105593).
constexpr __mmask16 all_lanes = 0xffff;

Floats load(const Half* from) { return _mm512_maskz_cvtph_ps(all_lanes, _mm256_loadu_epi16(from)); }
Floats load(const BFloat* from) {
  return Floats(Words(_mm512_maskz_cvtepu16_epi32(all_lanes, _mm256_loadu_epi16(from))) << 16);
}
void store(Half* to, Floats values) {
  _mm256_storeu_epi16(to, _mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
}
Floats square_root(Floats values) { return _mm512_maskz_sqrt_ps(all_lanes, values); }
void stream(float* to, Floats values) { _mm512_stream_ps(to, values); }
void finish_streams() { _mm_sfence(); }

}  // namespace
#include "cpu/kernels.inc"
}  // namespace hpclaunch::workload::avx512
HPCLAUNCH_END_TARGET
#endif
