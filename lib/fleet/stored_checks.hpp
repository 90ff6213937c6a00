// Reads what the record needs from the files of a check (docs/stored-formats.md). Pure.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/check_index.hpp"
#include "model/json.hpp"

namespace hpclaunch::fleet {

/// The files of one check that the record reads.
struct CheckFiles {
  /// Below `run_dir`. Either a report, or the `check.json` and results of release 0.1.0, which
  /// stored no report.
  std::vector<std::string> paths{};
  std::string stamp{};
  std::int64_t bytes = 0;
};

/// By folder, for the checks that have judged nodes. `listing` has a line `BYTES TIME FOLDER/FILE`
/// for each file.
std::map<std::string, CheckFiles> choose_check_files(std::string_view listing);

/// `texts` are the contents of `CheckFiles::paths`. No value when they are damaged, or of a later
/// release.
std::optional<CheckFacts> read_check(const std::string& folder, const std::string& cluster,
                                     std::span<const std::string_view> texts);

/// The text under `key`, made printable and short. Throws `Json::exception`.
std::string line_at(const Json& object, const char* key);

}  // namespace hpclaunch::fleet
