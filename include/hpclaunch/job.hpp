// One cluster job. Members match the keys of a suite file (docs/suite.md). Text is final here: a
// `$` is a dollar sign. What is left unset comes from the cluster's defaults, in `make_plan`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "hpclaunch/error.hpp"
#include "hpclaunch/resources.hpp"

namespace hpclaunch {

/// A workload of `hpclaunch-workload`, such as `allreduce`.
struct Workload {
  std::string name{};
};

/// Bash text, run once per task by one srun step, under `-e -o pipefail`.
struct ShellCommand {
  std::string text{};
};

/// The whole text of an existing batch script.
struct Script {
  std::string text{};
};

/// Limits on a metric. At least one is needed.
struct Expectation {
  std::optional<double> min{};
  std::optional<double> max{};
};

/// A variable that reaches the job's environment, is stored nowhere, and is masked in the log.
struct Secret {
  std::string name{};
  /// No value: read from the launcher's environment when the job is submitted.
  std::optional<std::string> value{};
};

struct Job {
  std::string name{};
  std::variant<std::monostate, Workload, ShellCommand, Script> body{};
  /// The workload's flags, without their dashes.
  std::map<std::string, std::string> options{};
  std::map<std::string, Expectation> expect{};

  std::optional<int> nodes{};
  std::optional<int> tasks_per_node{};
  std::optional<int> gpus_per_node{};
  std::optional<int> cpus_per_task{};
  std::optional<Memory> memory{};
  std::optional<Walltime> walltime{};
  std::optional<bool> exclusive{};

  std::string account{};
  std::string partition{};
  std::string qos{};
  std::string reservation{};
  std::string constraint{};
  std::string comment{};
  HostList nodelist{};
  HostList exclude{};

  std::optional<Container> container{};
  std::vector<Mount> mounts{};
  std::string workdir{};
  std::string workload_dir{};
  std::map<std::string, std::string> variables{};
  std::vector<Secret> secrets{};

  /// More options, passed on as they are.
  std::vector<std::string> sbatch{};
  std::vector<std::string> srun{};

  /// How often to try again after a fault of the cluster.
  std::optional<int> retries{};
  std::optional<bool> allow_failure{};
  std::vector<std::string> tags{};

  /// Where each key was written (`nodes`, `options.sizes`, and `` for the job itself). A key that
  /// is listed here counts as set even when it is empty.
  std::map<std::string, Location> origins{};
};

}  // namespace hpclaunch
