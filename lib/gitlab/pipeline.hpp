// A pipeline's jobs and templates, each with `extends` and then `!reference` applied.
#pragma once

#include "gitlab/includes.hpp"
#include "gitlab/scope.hpp"

namespace hpclaunch::gitlab {

/// A job, or a hidden one.
struct Stanza {
  std::string name{};
  Location where{};
  /// Always a map. It is empty for a name that only an unread include could define.
  NodePtr keys{};
  /// What it extends, then the hidden jobs that it merges through an anchor.
  std::vector<std::string> parents{};
  bool is_missing = false;

  /// Null for a key that is absent or null.
  [[nodiscard]] NodePtr find(std::string_view key) const;
};

struct Pipeline {
  /// In the order of the merged files.
  std::vector<Stanza> stanzas{};
  std::map<std::string, std::size_t> index{};
  Definitions variables{};
  /// Null without any.
  NodePtr written_variables{};
  /// `default`, over the older top-level keys of the same meaning.
  NodePtr defaults{};
  /// Null without any.
  NodePtr workflow_rules{};
  /// With `.pre` and `.post`.
  std::vector<std::string> stages{};
  bool is_partial = false;
  /// Whether some job chooses its runner.
  bool has_runner_tags = false;

  [[nodiscard]] const Stanza& at(const std::string& name) const { return stanzas[index.at(name)]; }
};

/// Throws `InputError` for a circle, or for a missing name when every include was read.
Pipeline resolve_pipeline(const MergedFiles& files, Notes& notes);

/// The job with the defaults that it inherits. A default is never merged with the job's own key.
Stanza with_defaults(const Stanza& job, const Pipeline& pipeline);

/// Whether `inherit: SECTION` lets the job have this default key or global variable.
bool inherits(const Stanza& job, std::string_view section, const std::string& name);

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
