// The job that runs a batch of tests. Pure.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "hpclaunch/plan.hpp"
#include "nodes/scope.hpp"
#include "nodes/test_settings.hpp"

namespace hpclaunch::nodes {

/// The format of the records that a check stores.
inline constexpr int record_schema = 3;

/// The tests of one job, all in one pool. Pairs that share a node run one after another.
using Batch = std::vector<TestTarget>;

/// `n1`, `n1+n2`, or `n1.gemm`: the start of the names of its files.
std::string label_of(const Fleet& fleet, const TestTarget& target);

/// The workload of a pair's step.
inline std::string workload_of(const TestTarget& pair) {
  return pair.is_one_way ? one_way_workload : node_tests[pair_metric].workload;
}

/// Under `topology/block`: the pair's nodes are in different blocks, so its job needs
/// `--segment=1`.
bool crosses_blocks(const Scope& scope, const TestTarget& target);

/// The nodes of the batch, in Slurm's order.
std::vector<int> nodes_in(const Batch& batch);

class RoundBuilder {
 public:
  /// Throws `InputError` for bad options and drills. A check whose records began under an earlier
  /// `schema` goes on measuring as it did then, so that all its rounds compare.
  RoundBuilder(const Scope& scope, const Cluster& cluster, const NodeCheckOptions& options,
               int schema = record_schema);

  [[nodiscard]] const TestSettings& test_settings_of(int type) const {
    return test_settings_[type];
  }
  /// The walltime of a job in this pool that has each node in at most one pair, and in every part
  /// test.
  [[nodiscard]] std::chrono::seconds walltime_in(int pool) const;
  [[nodiscard]] std::chrono::seconds walltime_of(const Batch& batch) const;

  /// A job for each batch. `token` ties the jobs to one check. Throws `InputError`.
  [[nodiscard]] Plan plan_for(const std::vector<Batch>& batches, const std::string& token) const;

 private:
  struct Drill {
    enum class Target { node, link, uplink };

    Target target;
    /// A node, or for `uplink` a switch.
    int place;
    std::string kind;
    std::string settings;
  };

  [[nodiscard]] Drill read_drill(const std::string& text) const;
  /// The workload's `--inject` for this test; empty for none.
  [[nodiscard]] std::string drill_for(const TestTarget& target) const;
  /// What one step may take, unless it is given a time to run for.
  [[nodiscard]] std::chrono::seconds step_time_in(int pool) const;
  [[nodiscard]] std::chrono::seconds walltime_for(int pool, int steps,
                                                  const Batch& tests = {}) const;
  [[nodiscard]] std::optional<std::chrono::seconds> longest_job_of(int type) const;
  [[nodiscard]] Job job_for(const Batch& batch, const std::string& token) const;
  [[nodiscard]] std::string command_for(const Batch& batch, const Pool& pool) const;

  const Scope& scope_;
  /// The cluster without its defaults. Those that apply are in `job_keys_`.
  Cluster cluster_;
  Job job_keys_;
  std::vector<TestSettings> test_settings_;
  std::vector<Drill> drills_;
};

}  // namespace hpclaunch::nodes
