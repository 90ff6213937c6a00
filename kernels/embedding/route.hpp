// Where each piece's keys, vectors or gradients lie on the two sides of an all-to-all.
//
// A rank is on both sides. As an owner it has one matrix: a line for every sample of the global
// batch, with its pieces side by side. As a holder of samples it has one matrix per owner, with a
// line for each of its own samples; the replicas' matrix comes last, and is never sent.
#pragma once

#include <functional>

#include "embedding/plan.hpp"

namespace hpclaunch::workload {

class Route {
 public:
  /// `columns_of` gives the columns that travel for a piece.
  Route(const Plan& plan, uint32_t batch, int rank, int ranks,
        const std::function<Range(const Piece&)>& columns_of);

  /// In words, for each rank.
  [[nodiscard]] const std::vector<uint64_t>& owner_counts() const { return owner_counts_; }
  [[nodiscard]] const std::vector<uint64_t>& holder_counts() const { return holder_counts_; }

  [[nodiscard]] uint64_t owner_words() const { return uint64_t{batch_.count} * widths_[rank_]; }
  [[nodiscard]] uint64_t holder_words() const { return samples_.count * starts_.back(); }
  /// A bound on either side of any rank.
  [[nodiscard]] uint64_t most_words() const { return most_words_; }
  /// What this rank sends to and receives from other ranks.
  [[nodiscard]] uint64_t remote_words() const;

  /// For this rank's samples.
  [[nodiscard]] Block holder_block(size_t piece, void* holder_side) const;
  /// For a piece of this rank. A replica serves only this rank's samples, on the holder's side.
  [[nodiscard]] Block owner_block(size_t piece, void* owner_side, void* holder_side) const;

 private:
  struct Place {
    size_t owner;
    uint64_t offset;
    Range columns;
  };

  size_t rank_;
  Range batch_;
  Range samples_;
  std::vector<Place> places_;
  /// By owner, the replicas last: the words in a line, and in the lines of the owners before it.
  std::vector<uint64_t> widths_;
  std::vector<uint64_t> starts_;
  std::vector<uint64_t> owner_counts_;
  std::vector<uint64_t> holder_counts_;
  uint64_t most_words_ = 0;
};

}  // namespace hpclaunch::workload
