#include "cpu/row_uses.hpp"

#include <algorithm>
#include <numeric>

namespace hpclaunch::workload {

// A radix sort, over only the bits that rows have.
const RowUse* RowUses::sorted(uint32_t rows) {
  constexpr int widest_digit = 11;
  int bits = 0;
  while (uint64_t{1} << bits < rows) ++bits;
  const int passes = (bits + widest_digit - 1) / widest_digit;
  const size_t count = count_;
  if (spare_.size() <= count + bag_padding) spare_.resize(uses_.size());
  RowUse* from = uses_.data();
  RowUse* to = spare_.data();
  for (int pass = 0; pass < passes; ++pass) {
    const int digit_bits = (bits + passes - 1) / passes;
    const int shift = 32 + pass * digit_bits;
    const size_t mask = (size_t{1} << digit_bits) - 1;
    std::array<uint32_t, (1 << widest_digit) + 1> starts{};
    for (size_t i = 0; i < count; ++i) ++starts[((from[i] >> shift) & mask) + 1];
    std::partial_sum(starts.begin(), starts.begin() + static_cast<ptrdiff_t>(mask) + 1,
                     starts.begin());
    for (size_t i = 0; i < count; ++i) to[starts[(from[i] >> shift) & mask]++] = from[i];
    std::swap(from, to);
  }
  std::fill_n(from + count, bag_padding + 1, no_use);
  return from;
}

}  // namespace hpclaunch::workload
