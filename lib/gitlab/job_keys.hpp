// One GitLab job, with all that it inherits, as the keys of a suite's job.
#pragma once

#include "gitlab/mapping.hpp"
#include "gitlab/pipeline_kinds.hpp"
#include "gitlab/shell_code.hpp"

namespace hpclaunch::gitlab {

/// Text here is in a suite's syntax. No value is a `null`, which clears what was inherited.
struct SuiteKeys {
  /// A key that takes one value has a list of one.
  std::map<std::string, std::optional<std::vector<std::string>>> fields{};
  std::map<std::string, std::optional<std::string>> variables{};

  /// Empty when absent.
  [[nodiscard]] std::vector<std::string> list(const std::string& key) const;

  friend bool operator==(const SuiteKeys&, const SuiteKeys&) = default;
};

/// What all jobs of an import share.
struct Context {
  const Pipeline& pipeline;
  const GitlabOptions& options;
  Mapping mapping;
  Repository& repository;
  /// From the suite's folder to the repository's: empty, or ending in a slash.
  std::string path_to_root{};
  std::vector<PipelineKind> kinds{};
  Definitions given{};
  /// The `--var` names that look like credentials. Every job lists them under `secrets`.
  std::set<std::string> given_secrets{};
  /// With the given ones.
  Definitions globals{};
  /// The globals that the suite defines at its top: all but those made from a credential.
  std::map<std::string, std::string> suite_variables{};
  /// No value for a file that is not there.
  std::map<std::filesystem::path, std::optional<ScriptFacts>> scripts{};
};

struct MountedFolder {
  /// With the defined variables filled in.
  std::string source{};
  /// The colon and what follows it.
  std::string rest{};
  Location where{};
};

/// A mapped variable that shell code computes, and that is left for the user to give.
struct OpenVariable {
  std::string name{};
  std::string key{};
  Location where{};
  /// Equal for the jobs that get the same value.
  std::string computation{};
};

struct Translation {
  SuiteKeys keys{};
  /// GitLab's own variables that it uses.
  std::set<std::string> predefined{};
  /// Null when the job waits for the earlier stages instead.
  NodePtr needs{};
  bool is_manual = false;
  /// Its `when: always`, or null.
  NodePtr when_always{};
  /// With the defined variables filled in.
  std::string log_folder{};
  /// One for each item of `mounts`.
  std::vector<MountedFolder> mounts{};
  /// Why the job cannot be carried over; empty when it can.
  std::vector<Diagnostic> obstacles{};
  std::vector<OpenVariable> open{};
  /// Where the job's own code starts in its `script`; 0 when that code is not carried over.
  std::size_t prologue_size = 0;
};

/// `cell` is empty for a job with no matrix. The keys hold neither `needs` nor the cell's
/// variables.
Translation translate(const Stanza& job, const std::vector<Rule>& rules, const Cell& cell,
                      Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
