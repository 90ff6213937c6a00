// The order among the cluster jobs: their `needs`, else their stages.
#pragma once

#include "gitlab/job_keys.hpp"

namespace hpclaunch::gitlab {

struct ClusterJob {
  /// With its defaults.
  Stanza stanza{};
  std::vector<Rule> rules{};
  std::vector<MatrixBlock> blocks{};
  /// A job with no matrix has one empty cell.
  std::vector<Cell> cells{};
  /// One for each cell.
  std::vector<Translation> translations{};
  bool is_left_out = false;
  /// An axis that a suite's matrix would read otherwise.
  bool has_odd_axis = false;

  /// The cells differ in more than their variables, so each becomes a job of its own.
  [[nodiscard]] bool is_split() const;
  /// As a suite names it.
  [[nodiscard]] std::string name_of(const Cell& cell) const;
};

/// Leaves out each job that needs one that is left out.
void leave_out_dependents(std::vector<ClusterJob>& jobs, Notes& notes);

/// Gives the jobs their `needs`, and links or notes the log folders that they mount.
void add_needs(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
