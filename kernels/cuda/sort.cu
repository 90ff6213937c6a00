// The only user of CUB, which is slow to compile.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/kernels.hpp"

namespace hpclaunch::workload {
namespace {

/// CUB says how much memory it needs when it is given none.
template <typename Call>
void with_workspace(const char* name, Scratch& workspace, const Call& call) {
  size_t bytes = 0;
  require_cuda(call(nullptr, bytes), name);
  // Reserves extra: the count varies from step to step, and growing would stall a timed step.
  size_t ample = size_t{1} << 20;
  while (ample < bytes) ample *= 2;
  require_cuda(call(workspace.reserve<std::byte>(ample), bytes), name);
}

}  // namespace

const Use* sort_uses(Gpu& gpu, Scratch& workspace, Use* uses, Use* spare, uint32_t count,
                     uint64_t last_row) {
  if (count == 0) return uses;
  int row_bits = 1;
  while (last_row >> row_bits != 0) ++row_bits;
  cub::DoubleBuffer<Use> buffers(uses, spare);
  with_workspace("cub::DeviceRadixSort", workspace, [&](void* memory, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(memory, bytes, buffers, static_cast<int>(count),
                                          sample_bits, sample_bits + row_bits, gpu.stream());
  });
  return buffers.Current();
}

void sum_prefixes(Gpu& gpu, Scratch& workspace, uint32_t* values, uint32_t count) {
  with_workspace("cub::DeviceScan", workspace, [&](void* memory, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, values, values, static_cast<int>(count),
                                         gpu.stream());
  });
}

}  // namespace hpclaunch::workload
