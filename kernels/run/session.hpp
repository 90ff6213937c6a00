// What a workload's driver works with. Every wait for other ranks goes through here or through a
// `Waiting`, so that the watchdog knows of it.
#pragma once

#include <cstring>

#include "backend/communicator.hpp"
#include "backend/device.hpp"
#include "faults/drill.hpp"
#include "faults/progress.hpp"
#include "flags/quantiles.hpp"
#include "run/nccl_log.hpp"
#include "run/reporter.hpp"

namespace hpclaunch::workload {

struct Session {
  const Options& options;
  Team& team;
  Device& device;
  Communicator& communicator;
  Progress& progress;
  Reporter& reporter;
  const Drill& drill;
  Hosts hosts;
  int rank;
  int ranks;
  /// Null on CPUs.
  NcclLog* nccl_log = nullptr;
  /// Where the kernel lists the node's devices.
  std::string sysfs{};
  bool is_short_of_cpus = false;

  /// Waits for this rank's device first, so that a stuck GPU is not mistaken for a wait for others.
  void barrier(const char* name) const;
  /// See `Communicator::line_up`.
  void line_up(const char* name, int calls = 1) const;
  /// See `Communicator::connect`.
  void connect(Communicator& among, Collective collective) const;
  [[nodiscard]] bool any(bool mine) const;
  /// Element by element, over the ranks.
  void average(std::vector<double>& values) const;
  [[nodiscard]] std::vector<std::string> gather(const std::string& text) const;

  template <typename Plain>
  [[nodiscard]] std::vector<Plain> gather_values(const Plain& mine) const {
    static_assert(std::is_trivially_copyable_v<Plain>);
    const auto texts = gather(std::string(reinterpret_cast<const char*>(&mine), sizeof mine));
    std::vector<Plain> values(texts.size());
    for (size_t i = 0; i < texts.size(); ++i) std::memcpy(&values[i], texts[i].data(), sizeof mine);
    return values;
  }

  /// Prints on rank 0, and does nothing on other ranks.
  void print(const std::string& line) const;

  /// Whether an iteration is checked. Warm-up iterations are the negative ones.
  [[nodiscard]] bool checks(int iteration, int iterations) const;
  /// The iteration in which a drill injects its fault. It is always a checked one.
  [[nodiscard]] int drill_iteration(int iterations) const;

  /// The failure, when some node's ranks together need more memory than there is.
  [[nodiscard]] std::optional<Outcome> lacks_memory(uint64_t bytes, const std::string& fix) const;

  /// Reports the path that NCCL has taken so far, and returns the failure when the job may not pass
  /// on it. Call it after the first calls, and with `is_final` after the timed ones.
  [[nodiscard]] std::optional<Outcome> check_path(bool is_final) const;

  /// A pass. `checked` says what `--check all` has verified.
  [[nodiscard]] Outcome pass(const std::string& checked, std::vector<Suspect> stragglers) const;
};

double mean(const std::vector<double>& values);

}  // namespace hpclaunch::workload
