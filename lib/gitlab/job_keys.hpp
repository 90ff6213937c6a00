// Translates one GitLab job, with all that it inherits, into the keys of a suite's job.
#pragma once

#include "gitlab/mapping.hpp"
#include "gitlab/pipeline_kinds.hpp"
#include "gitlab/shell_code.hpp"

namespace hpclaunch::gitlab {

/// A job's keys and variables, in a suite's syntax. `nullopt` is written as `null`, which clears an
/// inherited value.
struct SuiteKeys {
  /// A key that takes one value has a list of one.
  std::map<std::string, std::optional<std::vector<std::string>>> fields{};
  std::map<std::string, std::optional<std::string>> variables{};

  /// The key's items; empty when the key is absent or null.
  [[nodiscard]] std::vector<std::string> list(const std::string& key) const;

  friend bool operator==(const SuiteKeys&, const SuiteKeys&) = default;
};

/// What all jobs of an import share.
struct Context {
  const Pipeline& pipeline;
  const GitlabOptions& options;
  Mapping mapping;
  Repository& repository;
  /// The path from the suite's folder to the repository's: empty, or ending in a slash.
  std::string path_to_root{};
  std::vector<PipelineKind> kinds{};
  /// The `--var` values, without credentials.
  Definitions given{};
  /// The `--var` names that look like credentials. Every job lists them under `secrets`.
  std::set<std::string> given_secrets{};
  /// The pipeline's global variables, with the `--var` values over them.
  Definitions globals{};
  /// The globals that the suite defines at its top: all but those made from a credential.
  std::map<std::string, std::string> suite_variables{};
  /// The batch scripts read so far. No value for a file that does not exist.
  std::map<std::filesystem::path, std::optional<ScriptFacts>> scripts{};
};

struct MountedFolder {
  /// The mount's source, with the defined variables expanded.
  std::string source{};
  /// The rest of the mount, from the first colon on.
  std::string rest{};
  Location where{};
};

/// A mapped variable that shell code computes. The import runs no code, so the user must give the
/// value with `--var`.
struct UnresolvedVariable {
  std::string name{};
  std::string key{};
  Location where{};
  /// A hash of the code and inputs that compute it. Jobs with the same hash get the same value.
  std::string computation{};
};

/// The result for one job, or for one cell of its matrix.
struct Translation {
  SuiteKeys keys{};
  /// The names of GitLab's predefined variables that the job uses.
  std::set<std::string> predefined{};
  /// The job's `needs`; null when it waits for the earlier stages instead.
  NodePtr needs{};
  bool is_manual = false;
  /// The job's `when: always`; null without one.
  NodePtr when_always{};
  /// The job's log folder (the variable mapped to `output`), with the defined variables expanded.
  std::string log_folder{};
  /// One for each item of `mounts`.
  std::vector<MountedFolder> mounts{};
  /// Why the job cannot be carried over; empty when it can.
  std::vector<Diagnostic> obstacles{};
  std::vector<UnresolvedVariable> unresolved{};
  /// For a runner job, the offset in `script` at which the job's own code starts; otherwise 0.
  std::size_t prologue_size = 0;
};

/// `cell` is empty for a job with no matrix. The result's keys lack `needs` and the cell's
/// variables, which later steps add.
Translation translate(const PipelineJob& job, const std::vector<Rule>& rules, const Cell& cell,
                      Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
