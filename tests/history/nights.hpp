// Runs that are created and judged as usual, but whose jobs are made up, so that a test can have
// many nights without waiting for Slurm.
#pragma once

#include <map>

#include "history/run_record.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {

/// Counts the commands that it runs on this machine, and the bytes that they answer.
class CountingHost : public Host {
 public:
  CommandResult run(const Command& command) override;

  /// Put before each command.
  std::vector<std::string> prefix;
  int trips = 0;
  std::size_t bytes = 0;
};

/// What a job does on one night.
struct Deed {
  std::map<std::string, double> metrics{};
  int exit_code = 0;
  std::string nodes = "n1";
  /// Slurm's word on it.
  std::string state = "COMPLETED";
  /// A workload's.
  std::optional<std::string> result{};
};

class Nights : public Files {
 protected:
  Nights();

  /// Creates run `nN` with `options`, whose commit is `cN` by default.
  hpclaunch::Run begin();
  /// Jobs that are not named stay unfinished.
  Report finish(const std::string& run, const std::map<std::string, Deed>& deeds);
  Report night(const std::map<std::string, Deed>& deeds) { return finish(begin().name(), deeds); }
  /// A night for each rate of the job `train`. Gives the last outcome.
  Outcome rates(const std::vector<double>& values);

  [[nodiscard]] hpclaunch::Run open(const std::string& run) const {
    return hpclaunch::Run::open({site}, run);
  }
  [[nodiscard]] JobHistory history_of(const std::string& job) const {
    return job_history({site}, job).front();
  }
  void remove_caches() const;
  /// What `sinfo` says from now on. With an empty name, it fails.
  void set_default_partition(const std::string& name) const;

  const std::filesystem::path root = folder / "runs with a space";
  const std::shared_ptr<CountingHost> host = std::make_shared<CountingHost>();
  Cluster site;
  OpenOptions options;
  std::string suite =
      "name: nightly\njobs: {train: {command: x, metrics: {rate: {regex: '(.*)', kind: speed}}, "
      "expect: {rate: {baseline: history}}}}";
  const std::vector<double> steady{100, 100.2, 99.8, 100.1, 99.9};
  int nights = 0;
};

}  // namespace hpclaunch::test
