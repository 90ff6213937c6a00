// Stands in for CUB's header, whose kernels only nvcc can build.
#pragma once

#include "double/cub.hpp"

namespace cub {

template <typename Key>
struct DoubleBuffer {
  DoubleBuffer(Key* current, Key* alternate) : d_buffers{current, alternate} {}
  Key* Current() { return d_buffers[selector]; }

  Key* d_buffers[2];
  int selector = 0;
};

struct DeviceRadixSort {
  static cudaError_t SortKeys(void* workspace, size_t& bytes, DoubleBuffer<uint64_t>& keys,
                              int count, int begin_bit, int end_bit, cudaStream_t stream) {
    return emulated::sort({workspace, bytes, count, stream}, keys.d_buffers, keys.selector,
                          begin_bit, end_bit);
  }
};

}  // namespace cub
