// The embedding's plan and timings, for people and for the document.
#pragma once

#include "embedding/layer.hpp"

namespace hpclaunch::workload {

/// What one rank measured over the timed steps.
struct Measurements {
  std::vector<PhaseTimes> steps;
  uint64_t lookup_bytes = 0;
  uint64_t exchange_bytes = 0;
};

void report_plan(const Session& session, const Plan& plan);

/// Every rank calls it.
void report_measurements(const Session& session, const Plan& plan, const Measurements& mine);

}  // namespace hpclaunch::workload
