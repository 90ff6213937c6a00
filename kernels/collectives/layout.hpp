// What a collective's buffers hold on one rank, before and after the call.
#pragma once

#include <vector>

#include "exact/pattern.hpp"
#include "flags/options.hpp"

namespace hpclaunch::workload {

/// Consecutive elements of a buffer that hold consecutive elements of a pattern.
struct Span {
  Pattern pattern;
  uint64_t offset;  ///< In the buffer.
  uint64_t first;   ///< In the pattern.
  int source;       ///< The rank that sent them, or -1 for a reduction.
};

class Layout {
 public:
  /// `bytes` is rounded down to whole elements and equal blocks, but never to nothing. On GPUs,
  /// blocks of 16 bytes or more are whole multiples of 16.
  Layout(const Options& options, uint64_t bytes, int rank, int ranks);

  /// The elements in each span: one rank's block, where the collective has blocks.
  [[nodiscard]] uint64_t count() const { return count_; }
  [[nodiscard]] uint64_t input_bytes() const { return input_blocks_ * block_bytes(); }
  [[nodiscard]] uint64_t output_bytes() const { return output_blocks_ * block_bytes(); }
  [[nodiscard]] uint64_t block_bytes() const { return count_ * size_of(options_.type); }
  /// The size as nccl-tests reports it: the larger buffer.
  [[nodiscard]] uint64_t bytes() const { return std::max(input_bytes(), output_bytes()); }
  /// Bus bandwidth over algorithm bandwidth, as in nccl-tests.
  [[nodiscard]] double bus_factor() const;

  /// False for the ranks that only receive a broadcast.
  [[nodiscard]] bool has_input() const;
  [[nodiscard]] Pattern input_of(int rank, uint64_t round) const;
  [[nodiscard]] int output_blocks() const { return output_blocks_; }
  [[nodiscard]] Span output_span(int block, uint64_t round) const;

 private:
  const Options& options_;
  Collective collective_;
  int rank_;
  int ranks_;
  int input_blocks_ = 1;
  int output_blocks_ = 1;
  uint64_t count_ = 0;
};

}  // namespace hpclaunch::workload
