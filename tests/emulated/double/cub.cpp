#include "double/cub.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "double/state.hpp"

namespace emulated {
namespace {

/// False when the call only asked for the size.
bool claim_workspace(const CubCall& call) {
  const size_t needed = 256 + call.count;
  if (call.workspace == nullptr) {
    call.bytes = needed;
    return false;
  }
  require(cudaGetLastError() == cudaSuccess, "CUB would report an earlier error as its own");
  require(call.count >= 0 && call.bytes >= needed, "CUB's workspace is too small");
  require_device(call.workspace, call.bytes, "CUB's workspace");
  enqueue_action(call.stream, [data = call.workspace, needed] { std::memset(data, junk, needed); });
  return true;
}

}  // namespace

cudaError_t sort(const CubCall& call, uint64_t* const* buffers, int& selector, int begin_bit,
                 int end_bit) {
  if (fails("cub::DeviceRadixSort")) return cudaErrorUnknown;
  if (!claim_workspace(call)) return cudaSuccess;
  require(0 <= begin_bit && begin_bit < end_bit && end_bit <= 64, "a sort's bits are out of range");
  const size_t bytes = call.count * sizeof(uint64_t);
  require_device(buffers[0], bytes, "a sort's keys");
  require_device(buffers[1], bytes, "a sort's spare keys");
  require(!overlap(buffers[0], bytes, buffers[1], bytes), "a sort's buffers overlap");
  const uint64_t* from = buffers[selector];
  const int passes = (end_bit - begin_bit + 7) / 8;
  selector ^= passes % 2;
  const uint64_t mask = ~uint64_t{0} >> (64 - end_bit) >> begin_bit << begin_bit;
  enqueue_action(call.stream, [=, to = buffers[selector], spare = buffers[1 - selector]] {
    std::vector<uint64_t> keys(from, from + bytes / sizeof *from);
    std::stable_sort(keys.begin(), keys.end(),
                     [&](uint64_t a, uint64_t b) { return (a & mask) < (b & mask); });
    std::copy(keys.begin(), keys.end(), to);
    std::memset(spare, junk, bytes);
  });
  return cudaSuccess;
}

cudaError_t exclusive_sum(const CubCall& call, const uint32_t* input, uint32_t* output) {
  if (fails("cub::DeviceScan")) return cudaErrorUnknown;
  if (!claim_workspace(call)) return cudaSuccess;
  require_device(input, call.count * sizeof *input, "a scan's input");
  require_device(output, call.count * sizeof *output, "a scan's output");
  enqueue_action(call.stream, [=, count = call.count] {
    const std::vector<uint32_t> values(input, input + count);
    std::exclusive_scan(values.begin(), values.end(), output, 0U);
  });
  return cudaSuccess;
}

}  // namespace emulated
