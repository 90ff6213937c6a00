#include "model/describe.hpp"

#include <fmt/format.h>

#include "model/job_fields.hpp"

namespace hpclaunch {

std::string describe_value(const Expectation& limits) {
  std::vector<std::string> parts;
  if (limits.min) parts.push_back(fmt::format("min {}", *limits.min));
  if (limits.max) parts.push_back(fmt::format("max {}", *limits.max));
  if (const auto& history = limits.history) {
    parts.emplace_back("baseline history");
    if (history->better && history->better != HistoryLimit::Better::neither) {
      parts.emplace_back(history->better == HistoryLimit::Better::lower ? "lower is better"
                                                                        : "higher is better");
    }
    if (history->tolerance) parts.push_back(fmt::format("tolerance {}%", *history->tolerance));
  }
  return text::join(parts, ", ");
}

std::string describe_value(const Metric& metric) {
  return fmt::format("{} of {}", reduce_names().at(static_cast<std::size_t>(metric.reduce)),
                     metric.regex);
}

}  // namespace hpclaunch
