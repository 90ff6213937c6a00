// Runs one round of a check on the cluster, as a run of its own.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/check_store.hpp"

namespace hpclaunch::nodes {

/// The name of the run that holds a round's jobs.
std::string run_of_round(const std::string& check, int round);

/// What all rounds of a check share.
struct CheckContext {
  const Cluster& cluster;
  const NodeCheckOptions& options;
  const Scope& scope;
  const RoundBuilder& builder;
  shell::Remote& remote;
  CheckStore& store;
  std::string name;
  std::string token;
  /// `stop` ends the tests. `reading_stop` comes later, and ends the reading of those that
  /// finished.
  std::stop_token stop;
  std::stop_token reading_stop;

  [[nodiscard]] std::string run_of(int round) const;
  /// Empty unless `stop` has come.
  [[nodiscard]] std::string why_stopped() const;
  /// The state of the nodes and of the allocation now.
  [[nodiscard]] ClusterInfo query_state(const std::stop_token& until) const;
};

/// Starts the round, or joins it where it is under way, and waits for it.
RoundResults run_round(const CheckContext& context, int round, const std::vector<Batch>& batches);

}  // namespace hpclaunch::nodes
