// The workload program's result document, held against what the job asked for.
#pragma once

#include <optional>
#include <string>

#include "model/records.hpp"

namespace hpclaunch::verdict {

/// Fills in the verdict, reason, back end, figures and suspects; expectations are left to the
/// caller. No value when there is no document that can be read; `problem` then says why. `remarks`
/// gets what the reason must say whatever the verdict, such as that it was a drill.
std::optional<Outcome> judge_result(const Criteria& criteria,
                                    const std::optional<std::string>& document,
                                    std::string& problem, std::vector<std::string>& remarks);

}  // namespace hpclaunch::verdict
