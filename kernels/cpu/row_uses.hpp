// Brings the uses of each row together, so that a row is updated once.
#pragma once

#include "cpu/simd.hpp"

namespace hpclaunch::workload {

/// Keeps its memory from step to step.
class RowUses {
 public:
  void clear() { count_ = 0; }

  /// Adds those of a sample's keys that lie in `wanted`, as rows counted from `first_row`.
  void add_bag(uint32_t sample, const uint32_t* keys, size_t length, Range wanted,
               uint32_t first_row) {
    if (uses_.size() <= count_ + length + bag_padding)
      uses_.resize(2 * (count_ + length) + bag_padding + 1);
    RowUse* next = uses_.data() + count_;
    // No branch: where rows are split among ranks or threads, the CPU could not predict it.
    for (size_t i = 0; i < length; ++i) {
      *next = row_use(keys[i] - first_row, sample);
      next += keys[i] - wanted.first < wanted.count ? 1 : 0;
    }
    count_ = next - uses_.data();
  }

  [[nodiscard]] size_t count() const { return count_; }

  /// Sorts by row, all of which are below `rows`. The result ends with `no_use`.
  const RowUse* sorted(uint32_t rows);

 private:
  std::vector<RowUse> uses_ = std::vector<RowUse>(bag_padding + 1);
  std::vector<RowUse> spare_;
  size_t count_ = 0;
};

}  // namespace hpclaunch::workload
