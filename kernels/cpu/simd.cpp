#include "cpu/simd.hpp"

#include <stdexcept>

namespace hpclaunch::workload {

bool cpu_supports(Simd simd) {
#ifdef __x86_64__
  // Every CPU with AVX2 has F16C.
  if (simd == Simd::avx2) return __builtin_cpu_supports("avx2");
  if (simd == Simd::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  }
#endif
  return simd == Simd::automatic || simd == Simd::portable;
}

const SimdKernels& simd_kernels(Simd simd) {
  if (!cpu_supports(simd)) {
    throw std::runtime_error(std::string("this CPU has no ") + name_of(simd) + "; use --simd auto");
  }
#ifdef __x86_64__
  const bool any = simd == Simd::automatic;
  if (simd == Simd::avx512 || (any && cpu_supports(Simd::avx512))) return avx512::kernels();
  if (simd == Simd::avx2 || (any && cpu_supports(Simd::avx2))) return avx2::kernels();
#endif
  return portable::kernels();
}

}  // namespace hpclaunch::workload
