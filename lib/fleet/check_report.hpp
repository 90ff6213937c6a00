// A `NodeReport` as JSON. This is its one reader, for `check-nodes` and for the nodes' record.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "hpclaunch/nodes.hpp"
#include "model/json.hpp"

namespace hpclaunch::fleet {

/// A report as a check stores it (docs/stored-formats.md).
struct StoredReport {
  NodeReport report{};
  /// The nodes whose verdict must not change their status on record.
  std::set<std::string> unjudged{};
  bool is_finished = true;
};

Json report_json(const NodeReport& report);
Json stored_report_json(const NodeReport& report, const std::vector<std::string>& unjudged,
                        bool is_finished);
/// Reads either form. Throws `Json::exception`.
StoredReport stored_report_from(const Json& json);

/// Error counters by part, with printable names. Throws `Json::exception`.
decltype(NodeResult::counters) counters_in(const Json& json);

/// `untested` for a verdict of a later release.
NodeVerdict node_verdict_named(std::string_view name);

/// The reason to drain a bad node with. The cause comes first, since sinfo shows only the start.
std::string drain_reason_of(const NodeResult& node);

}  // namespace hpclaunch::fleet
