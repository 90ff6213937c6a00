// Writes and compares the collectives' data, and holds the stream.
#include "cuda/tally.cuh"

namespace hpclaunch::workload {
namespace {

constexpr long long cycles_per_millisecond = 2'000'000;

/// Spins until the host opens the gate. `most_cycles` prevents a deadlock when the host waits for
/// the GPU first, as NCCL does to make a connection.
__global__ void gate_kernel(const volatile uint32_t* gate, uint32_t ticket, long long most_cycles) {
  if (threadIdx.x != 0) return;
  const long long start = clock64();
  while (static_cast<int32_t>(*gate - ticket) < 0 && clock64() - start < most_cycles) {
  }
}

__device__ int32_t integer_of(const Pattern& pattern, uint64_t index) {
  const uint32_t key = page_key(pattern, index);
  const auto offset = static_cast<uint32_t>(index);
  switch (pattern.formula) {
    case Formula::message:
      return integer_at<Formula::message>(pattern, key, offset);
    case Formula::addend:
      return integer_at<Formula::addend>(pattern, key, offset);
    case Formula::sparse_addend:
      return integer_at<Formula::sparse_addend>(pattern, key, offset);
    case Formula::sum:
      return integer_at<Formula::sum>(pattern, key, offset);
    case Formula::candidate:
      return integer_at<Formula::candidate>(pattern, key, offset);
    case Formula::extreme:
      break;
  }
  return integer_at<Formula::extreme>(pattern, key, offset);
}

/// `Bits` is the unsigned integer of the type's size.
template <typename Bits>
__device__ Bits bits_at(const Pattern& pattern, uint64_t index) {
  const int32_t integer = integer_of(pattern, index);
  const double factor = pattern.factor;
  if constexpr (sizeof(Bits) == 2) {
    return pattern.type == DataType::f16 ? encode<Half>(integer, factor).bits
                                         : encode<BFloat>(integer, factor).bits;
  } else if constexpr (sizeof(Bits) == 4) {
    return pattern.type == DataType::f32 ? bits_of(encode<float>(integer, factor))
                                         : static_cast<Bits>(encode<int32_t>(integer, factor));
  } else {
    if (pattern.type == DataType::i64) return static_cast<Bits>(encode<int64_t>(integer, factor));
    const auto value = encode<double>(integer, factor);
    Bits bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
  }
}

template <typename Bits>
__global__ void fill_kernel(Pattern pattern, uint64_t first, uint64_t count, void* data) {
  for (uint64_t i = thread_index(); i < count; i += thread_count()) {
    static_cast<Bits*>(data)[i] = bits_at<Bits>(pattern, first + i);
  }
}

template <typename Bits>
__global__ void compare_kernel(Tally* tally, Pattern pattern, uint64_t first, uint64_t count,
                               uint64_t total, const void* data) {
  const uint32_t first_rank = pattern.rank;
  Misses misses;
  for (uint64_t i = thread_index(); i < total; i += thread_count()) {
    const uint64_t block = i < count ? 0 : i / count;
    pattern.rank = first_rank + static_cast<uint32_t>(block);
    const Bits expected = bits_at<Bits>(pattern, first + i - block * count);
    if (static_cast<const Bits*>(data)[i] != expected) misses.note(i);
  }
  misses.add_to(tally);
}

template <typename Kernel>
Kernel for_size(DataType type, Kernel for_two, Kernel for_four, Kernel for_eight) {
  if (size_of(type) == 2) return for_two;
  return size_of(type) == 4 ? for_four : for_eight;
}

}  // namespace

bool kernels_are_emulated() {
#ifdef __CUDACC__
  return false;
#else
  return true;
#endif
}

void wait_at_gate(Gpu& gpu, const uint32_t* gate, uint32_t ticket, int milliseconds) {
  launch(gpu, "the gate kernel", gate_kernel, 1, gate, ticket,
         milliseconds * cycles_per_millisecond);
}

void fill_pattern(Gpu& gpu, const Pattern& pattern, uint64_t first, uint64_t count, void* data) {
  const auto kernel =
      for_size(pattern.type, fill_kernel<uint16_t>, fill_kernel<uint32_t>, fill_kernel<uint64_t>);
  launch(gpu, "the fill kernel", kernel, resident_blocks(gpu, count), pattern, first, count, data);
}

Mismatch compare_pattern(Gpu& gpu, const Pattern& pattern, uint64_t first, uint64_t count,
                         int blocks, const void* data) {
  const uint64_t total = count * blocks;
  const auto kernel = for_size(pattern.type, compare_kernel<uint16_t>, compare_kernel<uint32_t>,
                               compare_kernel<uint64_t>);
  const Tally tally = tally_of(gpu, "the compare kernel", kernel, resident_blocks(gpu, total),
                               pattern, first, count, total, data);
  return tally.count == 0 ? Mismatch{} : Mismatch{tally.count, tally.first()};
}

}  // namespace hpclaunch::workload
