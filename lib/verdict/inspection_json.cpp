#include "verdict/inspection_json.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::verdict {
namespace {

/// A bound on a rise, so that the sum of any number of them fits.
constexpr double greatest_rise = 1e12;

std::string tidy_text(const std::string& words) {
  return text::shorten(text::one_line(words), 300);
}

Inspection inspection_from(const Json& json) {
  const auto text_at = [](const Json& object, const char* key) {
    return tidy_text(object.at(key).get<std::string>());
  };
  Inspection inspection{text_at(json, "node"), std::max(json.at("seconds").get<double>(), 0.0)};
  for (const auto& entry : json.at("parts")) {
    Inspection::Part part{text_at(entry, "kind"), text_at(entry, "name")};
    const auto values = entry.value("values", Json::object());
    for (const auto& [key, value] : values.items()) {
      if (!value.is_string() && !value.is_number()) continue;
      part.values[tidy_text(key)] =
          tidy_text(value.is_string() ? value.get<std::string>() : value.dump());
    }
    const auto rises = entry.value("rises", Json::object());
    for (const auto& [key, rise] : rises.items()) {
      part.rises[tidy_text(key)] =
          static_cast<std::int64_t>(std::clamp(rise.get<double>(), 0.0, greatest_rise));
    }
    const auto counters = entry.value("counters", Json::object());
    for (const auto& [key, count] : counters.items()) {
      auto& kept = part.counters ? *part.counters : part.counters.emplace();
      if (count.is_number_integer())
        kept[tidy_text(key)] = std::max(count.get<std::int64_t>(), std::int64_t{0});
    }
    if (entry.value("counts_nothing", false)) part.counters.emplace();
    inspection.parts.push_back(std::move(part));
  }
  for (const auto& entry : json.at("findings")) {
    inspection.findings.push_back({text_at(entry, "severity"), text_at(entry, "part"),
                                   text_at(entry, "id"), text_at(entry, "what"),
                                   text_at(entry, "next_step")});
  }
  inspection.is_unknown = json.value("verdict", "") == "unknown";
  return inspection;
}

}  // namespace

std::optional<Inspection> read_inspection(const std::string& document) try {
  const auto json = Json::parse(document);
  if (json.at("schema") != 1) return std::nullopt;
  return inspection_from(json);
} catch (const Json::exception&) {
  return std::nullopt;
}

Json inspections_json(const std::vector<Inspection>& inspections) {
  auto list = Json::array();
  for (const auto& inspection : inspections) {
    auto parts = Json::array();
    for (const auto& part : inspection.parts) {
      parts.push_back({{"kind", part.kind}, {"name", part.name}});
      if (!part.values.empty()) parts.back()["values"] = part.values;
      if (!part.rises.empty()) parts.back()["rises"] = part.rises;
      if (part.counters && part.counters->empty()) parts.back()["counts_nothing"] = true;
      if (part.counters && !part.counters->empty()) parts.back()["counters"] = *part.counters;
    }
    auto findings = Json::array();
    for (const auto& finding : inspection.findings) {
      findings.push_back({{"severity", finding.severity},
                          {"part", finding.part},
                          {"id", finding.id},
                          {"what", finding.what},
                          {"next_step", finding.next_step}});
    }
    list.push_back({{"node", inspection.node},
                    {"seconds", inspection.seconds},
                    {"parts", std::move(parts)},
                    {"findings", std::move(findings)}});
  }
  return list;
}

std::vector<Inspection> inspections_from(const Json& list) {
  return map_each(list, inspection_from);
}

}  // namespace hpclaunch::verdict
