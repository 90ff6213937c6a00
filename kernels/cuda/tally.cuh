// All that a check sends back to the host.
#pragma once

#include "cuda/grid.cuh"

namespace hpclaunch::workload {

struct Tally {
  unsigned long long count;
  /// Inverted, so that a tally starts as zeros.
  unsigned long long not_first;
  ShardChecksum checksum;
  uint32_t expected_bits;
  uint32_t actual_bits;

  [[nodiscard]] HPCLAUNCH_SHARED uint64_t first() const { return ~not_first; }
};
static_assert(sizeof(Tally) <= Gpu::result_bytes);

/// The wrong values that one thread has seen, which it adds to the tally once.
class Misses {
 public:
  __device__ void note(uint64_t position) {
    ++count_;
    first_ = position < first_ ? position : first_;
  }
  __device__ void add_to(Tally* tally) const {
    if (count_ == 0) return;
    atomicAdd(&tally->count, count_);
    atomicMax(&tally->not_first, ~first_);
  }

 private:
  unsigned long long count_ = 0;
  unsigned long long first_ = ~0ULL;
};

__device__ inline void add_checksum(Checksum* total, const Group& group, Checksum mine) {
  const Checksum sum = group.sum(mine);
  if (group.lane != 0 || sum.word() == 0) return;
  atomicAdd(&total->hashes, sum.hashes);
  atomicAdd(&total->bits, sum.bits);
}

__device__ inline void add_checksum(ShardChecksum* total, const Group& group,
                                    const ShardChecksum& mine) {
  add_checksum(&total->weights, group, mine.weights);
  add_checksum(&total->state, group, mine.state);
}

/// Runs a kernel whose first parameter is the tally, and reads that back.
template <typename Kernel, typename... Arguments>
Tally tally_of(Gpu& gpu, const char* name, Kernel kernel, uint32_t blocks,
               const Arguments&... arguments) {
  auto* on_device = static_cast<Tally*>(gpu.result());
  gpu.set(on_device, 0, sizeof(Tally));
  launch(gpu, name, kernel, blocks, on_device, arguments...);
  Tally tally{};
  gpu.read(&tally, on_device, sizeof tally);
  return tally;
}

}  // namespace hpclaunch::workload
