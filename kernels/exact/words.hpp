// The data of the memory and copy workloads: 64-bit words that each tell their own place.
#pragma once

#include "exact/hash.hpp"

namespace hpclaunch::workload {

/// Word `i` is `first + i * step`, which costs one addition. The step is odd, so no two words are
/// equal, and two addresses that reach the same cell cannot both read right.
struct Words {
  uint64_t first = 0;
  uint64_t step = 0x9e3779b97f4a7c15ULL;

  [[nodiscard]] HPCLAUNCH_SHARED uint64_t at(uint64_t index) const { return first + index * step; }
  [[nodiscard]] Words from(uint64_t index) const { return {at(index), step}; }
  /// Every bit of every word the other way.
  [[nodiscard]] Words inverse() const { return {~first, 0 - step}; }

  /// The one index at which `word` belongs.
  [[nodiscard]] uint64_t index_of(uint64_t word) const {
    // An odd number is its own reciprocal to 3 bits, and each round of Newton's method doubles
    // that.
    uint64_t reciprocal = step;
    for (int round = 0; round < 5; ++round) reciprocal *= 2 - step * reciprocal;
    return (word - first) * reciprocal;
  }
};

}  // namespace hpclaunch::workload
