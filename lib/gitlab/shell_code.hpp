// What can be told about shell code from its text. None of it is ever run.
#pragma once

#include <map>
#include <set>

#include "gitlab/pipeline.hpp"

namespace hpclaunch::gitlab {

/// What a job's `before_script` and `script` do to its variables.
struct ShellEffects {
  /// Set once, by a line that is only `export NAME=text`.
  Definitions constants{};
  /// Set in any other way, each with its first place.
  std::map<std::string, Location> computed{};
  /// The first `source` or `eval`, which could set anything.
  std::optional<Location> sourced{};
  /// The keys that hold more than the constants.
  std::vector<Entry> dropped{};
  /// For each name, the lines that set it, with those of the `if` or loop that they are in.
  std::map<std::string, std::string> setting_lines{};
  /// The lines with `source` or `eval`.
  std::string sourcing_lines{};
};

/// An assignment without `export` counts only for a name in `exported`.
ShellEffects shell_effects(const Stanza& job, const std::set<std::string>& exported);

struct ScriptFacts {
  /// Each `$NAME` outside comments, at its first place.
  std::map<std::string, Location> read{};
  /// Names that it sets, or reads with a fallback.
  std::set<std::string> handled{};
  bool sources_files = false;
  /// The first line that speaks of a retry, comments included.
  std::optional<Location> retry{};
};

ScriptFacts script_facts(const std::string& file, std::string_view text);

/// Splits at blanks outside quotes, and drops the quotes.
std::vector<std::string> shell_words(std::string_view text);

}  // namespace hpclaunch::gitlab
