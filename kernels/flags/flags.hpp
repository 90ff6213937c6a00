// What hpclaunch-workload accepts and reports. The launcher compiles this folder in, to check a
// job's options before it submits, so the folder uses only the standard library.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::workload {

std::vector<std::string> workload_names();

/// Long names, without dashes. Empty for an unknown workload.
std::vector<std::string> flag_names(std::string_view workload);

/// Those of every run, without `@size` suffixes. Empty for an unknown workload.
std::vector<std::string> metric_names(std::string_view workload);

/// The metric that only a soak has: the `busbw` of its slowest cycle.
constexpr const char* soak_metric = "least_busbw";

/// The name as the result document spells it: `busbw@65536` and `busbw@64K` are `busbw@64KiB`, and
/// `latency_us@8` is `latency_us@8B`. No value when the suffix is not a size.
std::optional<std::string> canonical_metric_name(std::string_view metric);

/// Every metric, suffixes included, that a passing run with these flags reports.
std::vector<std::string> reported_metrics(std::string_view workload,
                                          const std::map<std::string, std::string>& flags);

struct FlagProblem {
  std::string flag;
  std::string message;  ///< Says what to write instead.
};

/// Every bad value and bad combination. Unknown workloads and flag names are left to the caller.
std::vector<FlagProblem> check_flags(std::string_view workload,
                                     const std::map<std::string, std::string>& flags);

}  // namespace hpclaunch::workload
