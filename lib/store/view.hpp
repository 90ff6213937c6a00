// A launcher's state as reports and as evidence. Pure.
#pragma once

#include "hpclaunch/report.hpp"
#include "store/state.hpp"
#include "verdict/judge.hpp"

namespace hpclaunch::store {

JobReport job_report(const RunState& state, const RunFolder& folder, std::size_t index);
Report run_report(const RunState& state, const RunFolder& folder);

/// All but what has to be fetched: the result, the log and the nodes that are down.
verdict::Evidence evidence_for(const RunState& state, const StoredPlan& plan, std::size_t index);

}  // namespace hpclaunch::store
