// The values of one metric, reduced in bounded memory.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "hpclaunch/job.hpp"

namespace hpclaunch::metrics {

class Series {
 public:
  /// A median needs every value; past `most_in_memory` they go to a temporary file.
  explicit Series(Metric::Reduce reduce, std::size_t most_in_memory = 1 << 20)
      : reduce_(reduce), most_in_memory_(most_in_memory) {}

  void add(double value);
  [[nodiscard]] bool empty() const { return count_ == 0; }
  /// Not for an empty series. Throws `Error` when the temporary file fails.
  [[nodiscard]] double result() const;

 private:
  [[nodiscard]] double value_at_rank(std::uint64_t rank) const;

  Metric::Reduce reduce_;
  std::size_t most_in_memory_;
  std::uint64_t count_ = 0;
  long double kept_ = 0;
  std::vector<std::uint64_t> keys_;
  std::shared_ptr<std::FILE> spilled_;
};

}  // namespace hpclaunch::metrics
