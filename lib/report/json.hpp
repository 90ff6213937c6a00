// The JSON type, and the pieces that reports and stored files share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "hpclaunch/report.hpp"

namespace hpclaunch {

using Json = nlohmann::ordered_json;

/// Indented, with a final line break. Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& json);

Json outcome_json(const Outcome& outcome);

std::optional<Verdict> verdict_named(std::string_view name);

}  // namespace hpclaunch
