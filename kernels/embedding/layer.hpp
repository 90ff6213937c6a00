// One rank's part of a model-parallel embedding layer: its memory, and the timed halves of a step.
#pragma once

#include "embedding/route.hpp"
#include "run/session.hpp"

namespace hpclaunch::workload {

enum class Phase { key_exchange, lookup, vector_exchange, gradient_exchange, update, allreduce };

constexpr Names<6> names_of(Phase /*kind*/) {
  return {"key_exchange", "lookup", "vector_exchange", "gradient_exchange", "update", "allreduce"};
}

/// In seconds, by Phase.
using PhaseTimes = std::array<double, 6>;

class Layer {
 public:
  /// Takes no device memory yet.
  Layer(const Session& session, const Plan& plan);

  [[nodiscard]] uint64_t bytes_needed() const;
  void allocate();
  /// Frees the device memory. Call nothing after it.
  void release() { memory_.reset(); }

  /// These two stand in for the data loader and the dense network, and are not timed. Gradients
  /// take the place of the outputs.
  void draw_keys(int step);
  void draw_gradients(int step);

  /// The `slow` drill delays only a `timed` step.
  void forward(bool timed, PhaseTimes& times);
  void backward(PhaseTimes& times);

  /// This rank's pieces, in the plan's order.
  [[nodiscard]] const std::vector<Shard>& shards() const { return shards_; }
  /// A table's pooled vectors, for this rank's samples.
  [[nodiscard]] const Block& output(size_t table) const { return outputs_[table]; }
  /// What the piece's owner sent towards that output.
  [[nodiscard]] Block received(size_t piece) const;

  /// Rows read plus vectors written, in the last lookup.
  [[nodiscard]] uint64_t lookup_bytes() const;
  /// Sent to other ranks in the three all-to-alls of a step: half of what is sent and received.
  [[nodiscard]] uint64_t exchange_bytes() const;

 private:
  /// Gives out addresses from `base`, and returns the bytes taken. With null it only counts.
  uint64_t lay_out(std::byte* base);
  void send_to_owners(const char* name, const Route& route, void* holder_side, void* owner_side);
  /// The time from `mark` to the next mark. On a GPU, this is where the host waits for other ranks.
  [[nodiscard]] double seconds_in(const char* exchange, int mark) const;

  const Session& session_;
  const Plan& plan_;
  Range batch_;
  Range samples_;
  Route key_route_;
  Route vector_route_;
  Route gradient_route_;
  std::vector<size_t> own_pieces_;

  uint64_t arena_bytes_ = 0;
  Buffer memory_;
  void* holder_keys_ = nullptr;
  void* owner_keys_ = nullptr;
  /// Vectors on the way forward, and gradients on the way back.
  void* holder_floats_ = nullptr;
  void* owner_floats_ = nullptr;
  float* dense_gradients_ = nullptr;
  uint64_t dense_count_ = 0;
  std::vector<Block> inputs_;
  std::vector<Block> outputs_;
  std::vector<Shard> shards_;
  std::vector<BlockCopy> key_copies_;
  std::vector<BlockCopy> vector_copies_;
  std::vector<BlockCopy> gradient_copies_;
};

}  // namespace hpclaunch::workload
