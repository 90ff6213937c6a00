#include "report/verdicts.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <map>

#include "base/figures.hpp"
#include "base/layout.hpp"
#include "base/strings.hpp"

namespace hpclaunch::report {

std::string paint(Verdict verdict, std::string_view text, bool colour) {
  if (!colour || verdict == Verdict::pending) return std::string(text);
  const char* code = verdict == Verdict::running  ? "36"
                     : verdict == Verdict::passed ? "32"
                     : verdict >= Verdict::error  ? "33"
                                                  : "1;31";
  return fmt::format("\x1b[{}m{}\x1b[0m", code, text);
}

std::string count_verdicts(const std::vector<Verdict>& verdicts) {
  std::map<Verdict, int> counts;
  for (const auto verdict : verdicts) ++counts[verdict];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts)
    parts.push_back(fmt::format("{} {}", count, to_string(verdict)));
  return text::join(parts, ", ");
}

std::string count_verdicts(const Report& report) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(report.jobs.size());
  for (const auto& job : report.jobs) verdicts.push_back(job.outcome().verdict);
  return verdicts.empty() ? "no jobs" : count_verdicts(verdicts);
}

std::string_view unit_of(std::string_view metric) {
  metric = metric.substr(0, metric.find('@'));
  if (metric.ends_with("busbw") || metric.ends_with("algbw") || metric == "lookup_bw" ||
      metric == "exchange_bw")
    return "GB/s";
  if (metric.ends_with("_us")) return "us";
  if (metric.ends_with("_ms")) return "ms";
  if (metric == "imbalance" || metric == "memory_imbalance") return "max/mean";
  return metric == "samples_per_second" ? "samples/s" : "";
}

std::string source_of(const Outcome& outcome) {
  std::vector<std::string> words{outcome.backend, outcome.emulated ? "emulated" : "",
                                 outcome.drill ? "drill" : ""};
  std::erase(words, "");
  return text::join(words, ", ");
}

std::string throughput_of(const Outcome& outcome) {
  constexpr std::array<std::pair<const char*, const char*>, 4> headlines{
      {{"busbw", "busbw "},
       {"latency_us", "latency "},
       {"samples_per_second", ""},
       {"lookup_bw", "lookup "}}};
  std::vector<std::string> figures;
  for (const auto& [metric, before] : headlines) {
    const auto found = outcome.metrics.find(metric);
    if (found == outcome.metrics.end()) continue;
    figures.push_back(
        fmt::format("{}{} {}", before, text::rounded(found->second), unit_of(metric)));
  }
  const bool has_headline = !figures.empty();
  constexpr std::size_t most_figures = 3;
  for (const auto& [metric, value] : text::in_natural_order(outcome.metrics)) {
    if (has_headline || figures.size() == most_figures) break;
    figures.push_back(fmt::format("{} {}", metric, text::rounded(value)));
  }
  const auto source = source_of(outcome);
  return text::join(figures, ", ") + (figures.empty() || source.empty() ? "" : " (" + source + ")");
}

}  // namespace hpclaunch::report
