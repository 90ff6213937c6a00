// The entries under `metrics` and `expect`. Both throw `InputError`.
#pragma once

#include "hpclaunch/job.hpp"
#include "suite/value_reader.hpp"

namespace hpclaunch::suite {

Metric read_metric(const Entry& entry, const ValueReader& values, Diagnostics& diagnostics);

/// A reference and its tolerance become `min` and `max`.
Expectation read_expectation(const Entry& entry, const ValueReader& values,
                             Diagnostics& diagnostics);

}  // namespace hpclaunch::suite
