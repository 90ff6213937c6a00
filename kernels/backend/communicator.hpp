// How ranks talk. A Communicator carries the traffic that is measured, between devices. A Team
// carries the program's own small messages, between hosts. Every rank makes the same calls in the
// same order.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "flags/kinds.hpp"

namespace hpclaunch::workload {

/// Where the library says that an error lies.
enum class ErrorOrigin {
  local,   ///< In this rank, unless another rank's death caused it.
  remote,  ///< In another rank, or on the way to it. This rank only noticed it.
  setup,   ///< In how the job was set up, and in no rank.
};

struct CommunicationError : std::runtime_error {
  explicit CommunicationError(const std::string& text, ErrorOrigin where = ErrorOrigin::local)
      : std::runtime_error(text), origin(where) {}

  ErrorOrigin origin;
};

/// Runs on rank 0: from every rank's text to an answer for each. None of either is empty.
using Answerer = std::function<std::vector<std::string>(const std::vector<std::string>& texts)>;

struct CollectiveCall {
  Collective collective = Collective::allreduce;
  DataType type = DataType::f32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  /// In elements. For alltoall, allgather and reduce-scatter, those of one rank's block.
  uint64_t count = 0;
  /// In place, both point into one buffer: see `Communicator::in_place_block`.
  const void* input = nullptr;
  void* output = nullptr;
  bool in_place = false;
};

class Communicator {
 public:
  virtual ~Communicator() = default;

  /// sendrecv sends to the next rank and receives from the previous one. Like a device's calls,
  /// this and `exchange` may return before they have run.
  virtual void run(const CollectiveCall& call) = 0;

  /// An all-to-all of four-byte words, with a count for each rank. The parts lie end to end.
  /// `most_words` is the same on all ranks, and no rank's input or output is longer.
  virtual void exchange(const void* input, const std::vector<uint64_t>& input_counts, void* output,
                        const std::vector<uint64_t>& output_counts, uint64_t most_words) = 0;

  /// Call it before timing `calls` calls on a GPU. All ranks' GPUs then start them at the same
  /// moment, and not before all are queued.
  virtual void line_up(int /*calls*/) {}

  /// Has a library that connects ranks on first use do so now, and take its memory for that.
  virtual void connect(Collective /*collective*/) {}

  /// Device memory that is registered with the library, or null where there is no such thing. All
  /// ranks ask for the same size. It lasts until `free_registered`.
  virtual std::byte* allocate_registered(size_t /*bytes*/, Registration /*how*/) { return nullptr; }
  virtual void free_registered() {}

  /// Returns a function that replays so many `calls` from a graph, or an empty one where there are
  /// no graphs. It spoils the call's output, and the function must go before `close`.
  virtual std::function<void()> record(const CollectiveCall& /*call*/, int /*calls*/) { return {}; }

  /// In place, the block of the buffer that is allgather's input or reduce-scatter's output.
  [[nodiscard]] virtual int in_place_block(Collective collective) const = 0;

  /// An estimate of the memory that the library takes for itself, after `connect`, in a call on
  /// `bytes`.
  [[nodiscard]] virtual uint64_t scratch_bytes(Collective collective, bool in_place,
                                               uint64_t bytes) const = 0;

  /// Joins the ranks that give the same group.
  virtual std::unique_ptr<Communicator> split(int group) = 0;

  /// The last call, made by all its ranks. Do not call it after a failure.
  virtual void close() {}
};

class Team {
 public:
  virtual ~Team() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  virtual void barrier() = 0;
  /// Element by element, over the ranks.
  virtual void sum(double* values, size_t count) = 0;
  /// Every rank's text, on every rank.
  virtual std::vector<std::string> gather(const std::string& text) = 0;
  /// An all-to-all: sends one word to each rank, and returns one from each.
  virtual std::vector<uint64_t> trade(const std::vector<uint64_t>& words) = 0;
  /// The last call. A team that is destroyed without it does not wait for the other ranks.
  virtual void leave() = 0;
};

}  // namespace hpclaunch::workload
