// Orders the cluster jobs: by their `needs`, or else by their stages.
#pragma once

#include "gitlab/job_keys.hpp"

namespace hpclaunch::gitlab {

struct ClusterJob {
  /// The GitLab job, with the pipeline's `default` applied.
  PipelineJob original{};
  std::vector<Rule> rules{};
  std::vector<MatrixBlock> blocks{};
  /// A job with no matrix has one empty cell.
  std::vector<Cell> cells{};
  /// One for each cell.
  std::vector<Translation> translations{};
  bool is_left_out = false;
  /// An axis is named `include` or `exclude`, or `--var` overrides it. A suite's matrix cannot say
  /// that, so the job is split.
  bool has_reserved_axis = false;

  /// Whether each cell becomes a job of its own, because the cells differ in more than their axes.
  [[nodiscard]] bool is_split() const;
  /// The cell's job name in the suite, such as `train/N=2`.
  [[nodiscard]] std::string name_of(const Cell& cell) const;
};

/// Leaves out each job that needs one that is left out.
void leave_out_dependents(std::vector<ClusterJob>& jobs, Notes& notes);

/// Sets each job's `needs`. A mount of a needed job's log folder gets a warning, or with
/// `--link-outputs` becomes `${output:JOB}`.
void add_needs(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
