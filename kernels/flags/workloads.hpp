// The table of workloads, with their flags and metrics. Parsing, --help, the launcher's checks and
// its reports all read it.
#pragma once

#include <optional>

#include "flags/spec.hpp"

namespace hpclaunch::workload {

const std::vector<WorkloadSpec>& workloads();
std::vector<std::string> workload_names();

/// These two give null for an unknown name. A metric's `@size` suffix is ignored.
const WorkloadSpec* find_workload(std::string_view name);
const MetricSpec* find_metric(std::string_view name);

/// Long names, without dashes. Empty for an unknown workload.
std::vector<std::string> flag_names(std::string_view workload);

/// The given values over the defaults. A bad value adds a problem and leaves the default, so the
/// options can still say where to report it.
Options read_options(std::string_view workload, const FlagValues& given, FlagProblems& problems);

/// Every bad value and bad combination. Unknown workloads and flag names are left to the caller.
FlagProblems check_flags(std::string_view workload, const FlagValues& flags);

/// Every metric, suffixes included, that a passing run with these flags reports.
std::vector<std::string> reported_metrics(std::string_view workload, const FlagValues& flags);

/// The name as the result document spells it: `busbw@65536` and `busbw@64K` are `busbw@64KiB`, and
/// `latency_us@8` is `latency_us@8B`. No value when the suffix is not a size.
std::optional<std::string> canonical_metric_name(std::string_view metric);

}  // namespace hpclaunch::workload
