#include "embedding/route.hpp"

#include <algorithm>
#include <numeric>

namespace hpclaunch::workload {

Route::Route(const Plan& plan, uint32_t batch, int rank, int ranks,
             const std::function<Range(const Piece&)>& columns_of)
    : rank_(rank),
      batch_{0, batch},
      samples_(batch_.part(rank, ranks)),
      widths_(ranks + 1),
      starts_(ranks + 2) {
  for (const Piece& piece : plan.pieces) {
    const size_t owner = piece.is_replica() ? ranks : piece.rank;
    places_.push_back({owner, widths_[owner], columns_of(piece)});
    widths_[owner] += places_.back().columns.count;
  }
  std::partial_sum(widths_.begin(), widths_.end(), starts_.begin() + 1);
  most_words_ = (batch / ranks + 1) * starts_[ranks];
  for (int other = 0; other < ranks; ++other) {
    owner_counts_.push_back(batch_.part(other, ranks).count * widths_[rank_]);
    holder_counts_.push_back(samples_.count * widths_[other]);
    most_words_ = std::max(most_words_, batch * widths_[other]);
  }
}

uint64_t Route::remote_words() const {
  const uint64_t held = samples_.count * starts_[holder_counts_.size()];
  return owner_words() + held - 2 * holder_counts_[rank_];
}

Block Route::holder_block(size_t piece, void* holder_side) const {
  const Place& place = places_[piece];
  float* matrix = static_cast<float*>(holder_side) + samples_.count * starts_[place.owner];
  return {matrix + place.offset, widths_[place.owner], samples_, place.columns};
}

Block Route::owner_block(size_t piece, void* owner_side, void* holder_side) const {
  const Place& place = places_[piece];
  if (place.owner != rank_) return holder_block(piece, holder_side);
  return {static_cast<float*>(owner_side) + place.offset, widths_[rank_], batch_, place.columns};
}

}  // namespace hpclaunch::workload
