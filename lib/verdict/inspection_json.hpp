// The one reader of inspections: the workload's documents, and the copies in a check's records.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/json.hpp"
#include "verdict/inspection.hpp"

namespace hpclaunch::verdict {

/// No value for a document that is damaged, or of a later release. Its texts are made printable
/// and short.
std::optional<Inspection> read_inspection(const std::string& document);

Json inspections_json(const std::vector<Inspection>& inspections);
/// Throws `Json::exception`.
std::vector<Inspection> inspections_from(const Json& list);

}  // namespace hpclaunch::verdict
