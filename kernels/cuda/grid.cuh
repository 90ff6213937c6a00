// How the kernels are launched, and how their threads share out the work. They use neither shared
// memory nor block-wide barriers.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "cuda/kernels.hpp"

namespace hpclaunch::workload {

constexpr uint32_t block_threads = 256;
constexpr uint32_t warp_lanes = 32;

inline uint32_t blocks_for(uint64_t threads) {
  return static_cast<uint32_t>((threads + block_threads - 1) / block_threads);
}

/// For a kernel that strides over its work: no more blocks than can run at once.
inline uint32_t resident_blocks(const Gpu& gpu, uint64_t threads) {
  return blocks_for(std::min<uint64_t>(threads, gpu.resident_threads()));
}

inline uint32_t blocks_for_lines(const Gpu& gpu, uint64_t lines, uint32_t loads_per_line) {
  return resident_blocks(gpu, lines << log_lanes_for(loads_per_line));
}

template <typename... Parameters, typename... Arguments>
void launch(const Gpu& gpu, const char* name, void (*kernel)(Parameters...), dim3 grid,
            const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(block_threads);
  config.stream = gpu.stream();
  require_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

/// Along x. A grid's y is the table.
__device__ inline uint32_t thread_index() { return blockIdx.x * block_threads + threadIdx.x; }
__device__ inline uint32_t thread_count() { return gridDim.x * block_threads; }

/// The threads of a warp that work on one line, side by side. All of them must call `sum` and
/// `from_first` together.
struct Group {
  uint32_t lanes;
  uint32_t lane;
  uint32_t index;
  uint32_t count;

  __device__ explicit Group(uint32_t loads_per_line) {
    const uint32_t log_lanes = log_lanes_for(loads_per_line);
    lanes = 1U << log_lanes;
    lane = threadIdx.x & (lanes - 1);
    index = thread_index() >> log_lanes;
    count = thread_count() >> log_lanes;
  }

  [[nodiscard]] __device__ uint32_t mask() const {
    return (~0U >> (warp_lanes - lanes)) << (threadIdx.x % warp_lanes - lane);
  }

  template <typename Number>
  [[nodiscard]] __device__ Number sum(Number value) const {
    for (int distance = static_cast<int>(lanes) / 2; distance > 0; distance /= 2) {
      value += __shfl_xor_sync(mask(), value, distance);
    }
    return value;
  }
  [[nodiscard]] __device__ Checksum sum(Checksum checksum) const {
    return {sum(checksum.hashes), sum(checksum.bits)};
  }
  [[nodiscard]] __device__ ShardChecksum sum(const ShardChecksum& checksum) const {
    return {sum(checksum.weights), sum(checksum.state)};
  }

  [[nodiscard]] __device__ float from_first(float value) const {
    return __shfl_sync(mask(), value, static_cast<int>(threadIdx.x % warp_lanes - lane));
  }
};

__device__ inline Use use_of(uint64_t row, uint32_t sample) { return row << sample_bits | sample; }
__device__ inline uint64_t used_row(Use use) { return use >> sample_bits; }
__device__ inline uint32_t using_sample(Use use) {
  return static_cast<uint32_t>(use) & ((1U << sample_bits) - 1);
}

__device__ inline bool starts_run(const Use* sorted, uint32_t at) {
  return at == 0 || used_row(sorted[at - 1]) != used_row(sorted[at]);
}

/// The first use after `at` of another row, or `limit`. A short run costs few loads.
__device__ inline uint32_t run_end(const Use* sorted, uint32_t at, uint32_t limit) {
  const uint64_t row = used_row(sorted[at]);
  uint32_t stride = 1;
  for (; stride < limit - at && used_row(sorted[at + stride]) == row; stride *= 2) at += stride;
  uint32_t end = stride < limit - at ? at + stride : limit;
  while (end - at > 1) {
    const uint32_t middle = at + (end - at) / 2;
    if (used_row(sorted[middle]) == row) {
      at = middle;
    } else {
      end = middle;
    }
  }
  return end;
}

}  // namespace hpclaunch::workload
