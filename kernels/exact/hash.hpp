// All data is a hash of where it belongs, so any rank can say what any value should be.
//
// This folder is compiled for the host and for GPUs. It must give the same bits on both, so it uses
// only integers and IEEE operations, and is built with contraction into FMA turned off.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define HPCLAUNCH_SHARED __host__ __device__ inline
#define HPCLAUNCH_UNROLL
#else
#define HPCLAUNCH_SHARED __attribute__((always_inline)) inline
#define HPCLAUNCH_UNROLL _Pragma("GCC unroll 16")
#endif

namespace hpclaunch::workload {

/// A bijection, cheap in SIMD (Wellons's lowbias32).
HPCLAUNCH_SHARED uint32_t mix32(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

/// Output number `index` of the SplitMix64 generator that starts at `seed`.
HPCLAUNCH_SHARED uint64_t derive(uint64_t seed, uint64_t index) {
  uint64_t x = seed + (index + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

HPCLAUNCH_SHARED uint32_t hash_at(uint32_t key, uint32_t index) {
  return mix32(key + index * 0x9e3779b9U);
}

/// Maps a hash to [0, bound).
HPCLAUNCH_SHARED uint32_t below(uint32_t hash, uint32_t bound) {
  return static_cast<uint32_t>((uint64_t{hash} * bound) >> 32);
}

}  // namespace hpclaunch::workload
