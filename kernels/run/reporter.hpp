// Gathers the result document, and writes it. Every rank keeps one up to date, since any of them
// may be the one left to report a hang. Safe to call from the watchdog's thread.
#pragma once

#include <cstdio>
#include <map>
#include <mutex>
#include <optional>

#include "flags/options.hpp"
#include "run/gpu_choice.hpp"
#include "run/launch.hpp"
#include "run/outcome.hpp"

namespace hpclaunch::workload {

class Reporter {
 public:
  /// With `--json -`, it keeps standard output for the document, and sends all else that the
  /// process writes there, such as NCCL's log, to standard error.
  Reporter(const Options& options, const Launch& launch);

  /// Adds or replaces a top-level field.
  void set(const std::string& name, Json value);
  /// Metrics are published only by a run that passed.
  void add_metric(const std::string& name, double value);
  void set_hosts(Hosts hosts);
  [[nodiscard]] Hosts hosts() const;
  /// Adds the variables that NCCL has read from its configuration files since the program started.
  void update_settings();
  /// Records and prints something that makes the measurements unreliable, but fails nothing.
  void warn(const std::string& warning);
  void set_gpu(int rank, const GpuName& gpu);
  [[nodiscard]] std::optional<GpuName> gpu_of(int rank) const;
  /// For people: one for each rank that has a GPU.
  [[nodiscard]] std::vector<std::string> gpu_lines() const;

  /// A line for people.
  void print(const std::string& line) const;

  /// Removes an earlier run's document. Returns why this run's could not be written, if so.
  [[nodiscard]] std::optional<std::string> clear_document() const;

  /// From now on this failure is reported in place of any later one.
  void settle(const Outcome& failure);
  [[nodiscard]] bool is_settled() const;

  /// Leaves a failure in the document's file, in case the process is killed before it can write
  /// one.
  void write_provisional(const Outcome& failure) const;

  /// Writes the document and the last line. Returns the exit code.
  int publish(const Outcome& latest);

 private:
  [[nodiscard]] std::string document(const Outcome& outcome) const;
  /// Null when the suspect's GPU is not known, or the evidence is against its whole node.
  [[nodiscard]] const GpuName* suspected_gpu(const Suspect& suspect) const;
  /// The outcome's reason, followed by the first suspect's GPU.
  [[nodiscard]] std::string full_reason(const Outcome& outcome) const;

  const Options& options_;
  mutable std::mutex mutex_;
  Hosts hosts_;
  /// By rank.
  std::map<int, GpuName> gpus_;
  std::map<std::string, std::string> settings_;
  std::vector<std::string> warnings_;
  std::FILE* standard_output_ = stdout;
  Json::Members fields_;
  Json::Members metrics_;
  std::optional<Outcome> settled_;
};

}  // namespace hpclaunch::workload
