// CUB's two algorithms that the kernels use, with its rules for the workspace.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace emulated {

struct CubCall {
  /// Null asks for `bytes`.
  void* workspace;
  size_t& bytes;
  int count;
  cudaStream_t stream;
};

/// Stable, and by those bits only. It spoils the buffer that `selector` does not then choose.
cudaError_t sort(const CubCall& call, uint64_t* const* buffers, int& selector, int begin_bit,
                 int end_bit);
cudaError_t exclusive_sum(const CubCall& call, const uint32_t* input, uint32_t* output);

}  // namespace emulated
