#include "collectives/layout.hpp"

namespace hpclaunch::workload {

Layout::Layout(const Options& options, uint64_t bytes, int rank, int ranks)
    : options_(options), collective_(options.collective.collective), rank_(rank), ranks_(ranks) {
  const bool alltoall = collective_ == Collective::alltoall;
  if (alltoall || collective_ == Collective::reduce_scatter) input_blocks_ = ranks;
  if (alltoall || collective_ == Collective::allgather) output_blocks_ = ranks;
  count_ = std::max<uint64_t>(
      1, bytes / size_of(options.type) / std::max(input_blocks_, output_blocks_));
  // As nccl-tests does, since NCCL copies more slowly from a block that is not aligned.
  const uint64_t aligned = 16 / size_of(options.type);
  if (options.backend == Backend::nccl && std::max(input_blocks_, output_blocks_) > 1 &&
      count_ >= aligned) {
    count_ -= count_ % aligned;
  }
}

double Layout::bus_factor() const {
  if (collective_ == Collective::broadcast || collective_ == Collective::sendrecv) return 1;
  return (collective_ == Collective::allreduce ? 2.0 : 1.0) * (ranks_ - 1) / ranks_;
}

bool Layout::has_input() const {
  return collective_ != Collective::broadcast || rank_ == options_.collective.root;
}

Pattern Layout::input_of(int rank, uint64_t round) const {
  if (!reduces(collective_)) return message_pattern(options_.type, options_.seed, round, rank);
  return operand_pattern(options_.type, options_.collective.op, options_.seed, round, rank, ranks_);
}

Span Layout::output_span(int block, uint64_t round) const {
  const uint64_t first = input_blocks_ > 1 ? rank_ * count_ : 0;
  if (reduces(collective_)) return {result_pattern(input_of(rank_, round)), 0, first, -1};
  int source = block;
  if (collective_ == Collective::broadcast) source = options_.collective.root;
  if (collective_ == Collective::sendrecv) source = (rank_ + ranks_ - 1) % ranks_;
  return {input_of(source, round), block * count_, first, source};
}

}  // namespace hpclaunch::workload
