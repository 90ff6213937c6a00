// Finds out what shell code does to variables, from its text alone. The code is never run.
#pragma once

#include <map>
#include <set>

#include "gitlab/pipeline.hpp"

namespace hpclaunch::gitlab {

/// What a job's `before_script` and `script` do to its variables.
struct ShellEffects {
  /// The variables that are set once, by a line that is only `export NAME=text`.
  Definitions constants{};
  /// The variables that are set in any other way, each with the first place that sets it.
  std::map<std::string, Location> computed{};
  /// The first `source` or `eval`, which could set anything.
  std::optional<Location> sourced{};
  /// The keys, such as `before_script`, that hold other code than those constant exports.
  std::vector<Entry> dropped{};
  /// For each name, the lines that set it, with those of the `if` or loop that they are in.
  std::map<std::string, std::string> setting_lines{};
  /// The lines with `source` or `eval`.
  std::string sourcing_lines{};
};

/// An assignment without `export` counts only for a name in `exported`.
ShellEffects shell_effects(const PipelineJob& job, const std::set<std::string>& exported);

struct ScriptFacts {
  /// Each `$NAME` outside comments, at its first place.
  std::map<std::string, Location> read{};
  /// The names that the script sets, or reads with a fallback such as `${NAME:-}`.
  std::set<std::string> handled{};
  bool sources_files = false;
  /// The first line that mentions a retry or rerun, comments included.
  std::optional<Location> retry{};
};

ScriptFacts script_facts(const std::string& file, std::string_view text);

/// Splits at blanks outside quotes, and drops the quotes.
std::vector<std::string> shell_words(std::string_view text);

}  // namespace hpclaunch::gitlab
