// Chooses the back end, and brings the ranks together on it.
#pragma once

#include "backend/communicator.hpp"
#include "backend/device.hpp"
#include "faults/watchdog.hpp"

namespace hpclaunch::workload {

/// What `--backend auto` means here.
Backend automatic_backend(const Launch& launch);

/// What is bound to fail, on every rank alike.
std::optional<Outcome> refusal(const Options& options, const Launch& launch);

/// For a failure that every rank finds alike, before they can talk. Rank 0 speaks. The others hold
/// back so that srun does not kill it first, and speak only if nothing has killed them by then.
[[noreturn]] void fail_before_meeting(const Outcome& outcome, const Launch& launch,
                                      Reporter& reporter);

/// In the order in which they depend on each other.
struct Connection {
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;
  std::unique_ptr<Team> team;
  /// The library that carries the measured traffic, with its version.
  std::string library;
  bool is_short_of_cpus = false;
};

/// Sets the variables that CUDA and NCCL read as they start. Call it before any thread.
void prepare_for_gpus(const Options& options);

/// Returns when every rank has its device and has joined. If any cannot, all exit.
Connection connect(const Options& options, const Launch& launch, Progress& progress,
                   Reporter& reporter, const Board& board);

}  // namespace hpclaunch::workload
