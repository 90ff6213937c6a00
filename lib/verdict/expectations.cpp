#include "verdict/expectations.hpp"

#include <fmt/core.h>

#include <cmath>

#include "text/strings.hpp"

namespace hpclaunch::verdict {
namespace {

/// Four digits, or as many as it takes to differ from the limit.
std::string beside_limit(double value, double limit) {
  const auto brief =
      std::abs(value) >= 1000 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
  const auto shown = text::parse_number(brief).value_or(limit);
  return shown == limit || (shown < limit) != (value < limit) ? fmt::format("{}", value) : brief;
}

bool is_speed(const Criteria& criteria, const std::string& metric) {
  const auto own = criteria.log.metrics.find(metric);
  return own != criteria.log.metrics.end() ? own->second.is_speed : metric != "ranks";
}

}  // namespace

void check_expectations(const Criteria& criteria, Outcome& outcome) {
  std::vector<std::string> missed;
  bool only_speeds = true;
  for (const auto& [metric, limits] : criteria.expect) {
    const auto found = outcome.metrics.find(metric);
    if (found == outcome.metrics.end()) {
      missed.push_back("the result has no metric " + metric);
    } else if (limits.min && found->second < *limits.min) {
      missed.push_back(fmt::format("{} is {}, below the minimum of {}", metric,
                                   beside_limit(found->second, *limits.min), *limits.min));
    } else if (limits.max && found->second > *limits.max) {
      missed.push_back(fmt::format("{} is {}, above the maximum of {}", metric,
                                   beside_limit(found->second, *limits.max), *limits.max));
    } else {
      continue;
    }
    only_speeds = only_speeds && found != outcome.metrics.end() && is_speed(criteria, metric);
  }
  if (missed.empty()) return;
  outcome.verdict = only_speeds ? Verdict::slow : Verdict::failed;
  if (!outcome.reason.empty()) missed.push_back(outcome.reason);
  outcome.reason = text::join(missed, "; ");
}

}  // namespace hpclaunch::verdict
