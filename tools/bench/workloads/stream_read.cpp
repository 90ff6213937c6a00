// Prints one core's best rate, in GB/s, for reading 2 GiB on huge pages from start to end.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

using Line = uint64_t __attribute__((vector_size(64)));

constexpr size_t buffer_bytes = size_t{2} << 30;

/// Several streams at once can keep more reads in flight than one.
template <size_t Streams>
double read_rate(const Line* lines) {
  constexpr size_t length = buffer_bytes / sizeof(Line) / Streams;
  const auto start = std::chrono::steady_clock::now();
  Line sum{};
  for (size_t i = 0; i < length; ++i) {
    for (size_t stream = 0; stream < Streams; ++stream) sum += lines[stream * length + i];
  }
  asm volatile("" : : "m"(sum) : "memory");
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return buffer_bytes / elapsed.count() * 1e-9;
}

}  // namespace

int main() {
  auto* lines = static_cast<Line*>(std::aligned_alloc(size_t{2} << 20, buffer_bytes));
  if (lines == nullptr) return 1;
  madvise(lines, buffer_bytes, MADV_HUGEPAGE);
  std::memset(lines, 1, buffer_bytes);
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    best = std::max({best, read_rate<1>(lines), read_rate<2>(lines), read_rate<4>(lines)});
  }
  std::printf("%f\n", best);
  std::free(lines);
}
