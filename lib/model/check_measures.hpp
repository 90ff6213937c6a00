// The rules for a job's metrics, log patterns and expectations.
#pragma once

#include "hpclaunch/job.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {

void check_measures(const Job& job, Diagnostics& diagnostics);

/// The name under which the metric is reported: `busbw@65536` is `busbw@64KiB`.
std::string reported_name(const Job& job, const std::string& metric);

/// With `better` set: as given, else as the workload table says, else by the metric's name.
HistoryLimit with_direction(HistoryLimit limit, const Job& job, const std::string& metric);

}  // namespace hpclaunch
