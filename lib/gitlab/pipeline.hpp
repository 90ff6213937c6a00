// A pipeline's jobs and templates, each with `extends` and then `!reference` applied.
#pragma once

#include "gitlab/includes.hpp"
#include "gitlab/scope.hpp"

namespace hpclaunch::gitlab {

/// A GitLab job, or a hidden job (`.name`) that others extend.
struct PipelineJob {
  std::string name{};
  Location where{};
  /// The job's keys, always a map. It is empty when `is_missing`.
  NodePtr keys{};
  /// The jobs that it extends, then the hidden jobs that it merges with `<<`.
  std::vector<std::string> parents{};
  /// Another job extends it, but only an include that was not read could define it.
  bool is_missing = false;

  /// Null for a key that is absent or null.
  [[nodiscard]] NodePtr find(std::string_view key) const;
};

struct Pipeline {
  /// In the order of the merged files.
  std::vector<PipelineJob> jobs{};
  std::map<std::string, std::size_t> index{};
  Definitions variables{};
  /// The top-level `variables` map; null when there is none.
  NodePtr written_variables{};
  /// The `default` map, plus the deprecated top-level keys such as `before_script` that it lacks.
  NodePtr defaults{};
  /// `workflow: rules`; null when there are none.
  NodePtr workflow_rules{};
  /// The stages in order, from `.pre` to `.post`.
  std::vector<std::string> stages{};
  bool is_partial = false;
  /// Whether any job has `tags`, which choose its runner.
  bool has_runner_tags = false;

  [[nodiscard]] const PipelineJob& at(const std::string& name) const {
    return jobs[index.at(name)];
  }
};

/// Throws `InputError` for a cycle, or for a missing name when every include was read.
Pipeline resolve_pipeline(const MergedFiles& files, Notes& notes);

/// The job with the defaults that it inherits. A default is never merged with the job's own key.
PipelineJob with_defaults(const PipelineJob& job, const Pipeline& pipeline);

/// Whether `inherit: SECTION` lets the job have this default key or global variable.
bool inherits(const PipelineJob& job, std::string_view section, const std::string& name);

struct Axis {
  std::string name{};
  std::vector<Definition> values{};
};
/// One entry of `parallel: matrix`, which gives a job for each combination of its values.
using MatrixBlock = std::vector<Axis>;
/// One value of each axis of a block.
using Cell = std::vector<std::pair<std::string, Definition>>;

/// `parallel: N` is a block with the axis `CI_NODE_INDEX`. No blocks for a null `parallel`.
std::vector<MatrixBlock> read_parallel(const NodePtr& parallel);
std::vector<Cell> cells_of(const std::vector<MatrixBlock>& blocks);

}  // namespace hpclaunch::gitlab
