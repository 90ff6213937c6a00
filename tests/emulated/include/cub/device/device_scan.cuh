// Stands in for CUB's header, whose kernels only nvcc can build.
#pragma once

#include "double/cub.hpp"

namespace cub {

struct DeviceScan {
  static cudaError_t ExclusiveSum(void* workspace, size_t& bytes, const uint32_t* input,
                                  uint32_t* output, int count, cudaStream_t stream) {
    return emulated::exclusive_sum({workspace, bytes, count, stream}, input, output);
  }
};

}  // namespace cub
