// A `NodeReport` as JSON, for storing it with its check.
#pragma once

#include "hpclaunch/nodes.hpp"
#include "model/json.hpp"

namespace hpclaunch::fleet {

/// The reason to drain a bad node with. The cause comes first, since sinfo shows only the start.
std::string drain_reason_of(const NodeResult& node);

Json report_json(const NodeReport& report);

/// All but `created`, which the check's first record has. Throws `Json::exception`.
NodeReport report_from(const Json& json);

}  // namespace hpclaunch::fleet
