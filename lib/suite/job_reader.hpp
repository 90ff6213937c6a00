// One job's keys, from a map whose layers are already merged.
#pragma once

#include <string>
#include <vector>

#include "hpclaunch/job.hpp"
#include "suite/value_reader.hpp"

namespace hpclaunch::suite {

/// Every key that `read_job` reads.
std::vector<std::string> job_key_names();

bool is_body_key(std::string_view key);

/// Records mistakes and reads on. Variables are left to `Variables::export_to`.
/// Local paths start at `folder`.
Job read_job(const Node& map, const std::filesystem::path& folder, Variables& variables,
             Diagnostics& diagnostics);

}  // namespace hpclaunch::suite
