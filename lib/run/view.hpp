// A launcher's state as reports and as evidence. Pure.
#pragma once

#include "hpclaunch/report.hpp"
#include "run/state.hpp"
#include "verdict/judge.hpp"

namespace hpclaunch::run {

JobReport job_report(const RunState& state, const store::RunFolder& folder, std::size_t index);
Report run_report(const RunState& state, const store::RunFolder& folder);

/// All but what has to be fetched: the result, the log and the nodes that are down.
verdict::Evidence evidence_for(const RunState& state, const store::StoredPlan& plan,
                               std::size_t index);

}  // namespace hpclaunch::run
