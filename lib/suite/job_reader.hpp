// Reads one job from a YAML map in which its defaults, bases and flags are already merged.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/job.hpp"
#include "suite/value_reader.hpp"

namespace hpclaunch::suite {

/// Every key that `read_job` reads.
std::vector<std::string> job_key_names();

bool is_body_key(std::string_view key);

/// Records each mistake and reads on. It leaves `variables` to `Variables::export_to`. Relative
/// local paths start at `folder`.
Job read_job(const Node& map, const std::filesystem::path& folder, Variables& variables,
             Diagnostics& diagnostics);

}  // namespace hpclaunch::suite
