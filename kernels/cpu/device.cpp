#include "cpu/device.hpp"

#include <chrono>

#include "cpu/embedding.hpp"
#include "cpu/memory.hpp"
#include "cpu/simd.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

template <typename Stored>
Stored stored_at(const void* data, uint64_t index) {
  Stored value{};
  std::memcpy(&value, static_cast<const char*>(data) + index * sizeof value, sizeof value);
  return value;
}

class CpuDevice final : public Device {
 public:
  CpuDevice(Simd simd, int threads)
      : simd_(simd_kernels(simd)), embedding_(cpu_embedding_kernels(simd_, threads)) {}

  [[nodiscard]] std::string description() const override {
    const std::string model = line_after(read_text("/proc/cpuinfo"), "model name\t: ");
    return (model.empty() ? "CPU" : model) + ", " + name_of(simd_.name);
  }
  [[nodiscard]] std::vector<MemoryPool> memory_pools() const override {
    return host_memory_pools();
  }
  // Small enough for a core's own cache, so that neighbours matter little.
  [[nodiscard]] uint64_t probe_elements() const override { return 100'000; }
  Buffer allocate(size_t bytes) override { return allocate_host(bytes); }
  void set(void* data, uint8_t byte, size_t bytes) override { std::memset(data, byte, bytes); }
  void read(void* host, const void* data, size_t bytes) override { std::memcpy(host, data, bytes); }
  void write(void* data, const void* host, size_t bytes) override {
    std::memcpy(data, host, bytes);
  }

  void mark(int slot) override { marks_[slot] = std::chrono::steady_clock::now(); }
  double seconds_between(int from_slot, int to_slot) override {
    return std::chrono::duration<double>(marks_[to_slot] - marks_[from_slot]).count();
  }
  void wait() override {}

  void fill(const Pattern& pattern, uint64_t first, uint64_t count, void* data) override {
    simd_.fill(pattern, first, count, data);
  }

  Mismatch compare(const Pattern& pattern, uint64_t first, uint64_t count,
                   const void* data) override {
    Mismatch mismatch;
    mismatch.index = simd_.first_difference(pattern, first, count, data);
    if (mismatch.index == count) return {};
    mismatch.expected = value_at(pattern, first + mismatch.index);
    mismatch.actual = value_at(pattern.type, data, mismatch.index);
    // The first difference is not read again, since a flaky bit may then be right.
    mismatch.count = 1 + count_differences(pattern, first, {mismatch.index + 1, count}, data);
    return mismatch;
  }

  EmbeddingKernels& embedding() override { return *embedding_; }

 private:
  uint64_t count_differences(const Pattern& pattern, uint64_t first,
                             std::pair<uint64_t, uint64_t> span, const void* data) const {
    constexpr uint64_t tile = 1024;
    const size_t size = size_of(pattern.type);
    std::array<char, tile * sizeof(double)> expected{};
    uint64_t differences = 0;
    for (uint64_t start = span.first; start < span.second; start += tile) {
      const size_t bytes = std::min(tile, span.second - start) * size;
      const char* actual = static_cast<const char*>(data) + start * size;
      simd_.fill(pattern, first + start, bytes / size, expected.data());
      if (std::memcmp(expected.data(), actual, bytes) == 0) continue;
      for (size_t byte = 0; byte < bytes; byte += size) {
        differences += std::memcmp(&expected[byte], actual + byte, size) != 0 ? 1 : 0;
      }
    }
    return differences;
  }

  const SimdKernels& simd_;
  std::unique_ptr<EmbeddingKernels> embedding_;
  std::array<std::chrono::steady_clock::time_point, mark_count> marks_{};
};

}  // namespace

std::unique_ptr<Device> cpu_device(Simd simd, int threads) {
  return std::make_unique<CpuDevice>(simd, threads);
}

long double value_at(DataType type, const void* data, uint64_t index) {
  switch (type) {
    case DataType::f64:
      return stored_at<double>(data, index);
    case DataType::f32:
      return stored_at<float>(data, index);
    case DataType::f16:
      return widen(stored_at<Half>(data, index));
    case DataType::bf16:
      return widen(stored_at<BFloat>(data, index));
    case DataType::i32:
      return stored_at<int32_t>(data, index);
    case DataType::i64:
      break;
  }
  return static_cast<long double>(stored_at<int64_t>(data, index));
}

long double value_at(const Pattern& pattern, uint64_t index) {
  alignas(double) std::array<char, sizeof(double)> element{};
  portable::kernels().fill(pattern, index, 1, element.data());
  return value_at(pattern.type, element.data(), 0);
}

}  // namespace hpclaunch::workload
