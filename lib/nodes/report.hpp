// A `NodeReport` as JSON, for storing it with its check.
#pragma once

#include "hpclaunch/nodes.hpp"
#include "model/json.hpp"

namespace hpclaunch::nodes {

Json report_json(const NodeReport& report);

/// All but `created`, which the check's first record has. Throws `Json::exception`.
NodeReport report_from(const Json& json);

}  // namespace hpclaunch::nodes
