// The names that a node check leaves on the cluster: lib/nodes writes them, and the record reads
// them.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::fleet {

/// A round of the check NAME is the run `NAME-roundN`, of this suite.
inline constexpr const char* check_suite = "check-nodes";
inline constexpr std::string_view round_infix = "-round";

/// Starts every reason that hpclaunch gives Slurm, also in hpclaunch-hook.
inline constexpr std::string_view drain_prefix = "hpclaunch: ";

/// The files in a check's folder (docs/stored-formats.md).
inline constexpr const char* header_file = "check.json";
inline constexpr const char* finished_file = "finished.json";
inline constexpr const char* final_report_file = "report.json";
inline std::string batches_file(int round) { return "round" + std::to_string(round) + ".json"; }
inline std::string results_file(int round) {
  return "round" + std::to_string(round) + "-results.json";
}
inline std::string report_file(int round) {
  return "round" + std::to_string(round) + "-report.json";
}

}  // namespace hpclaunch::fleet
