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

/// The whole number under `key`. Throws `Json::exception` unless it is from 0 to `most`.
std::int64_t count_at(const Json& object, const char* key, std::int64_t most);

Json outcome_json(const Outcome& outcome);

std::optional<Verdict> verdict_named(std::string_view name);

}  // namespace hpclaunch
