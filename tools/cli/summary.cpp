#include "cli/summary.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "cli/terminal.hpp"
#include "hpclaunch/resources.hpp"
#include "text/duration.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::cli {
namespace {

constexpr std::size_t shown_log_lines = 10;

struct Headline {
  const char* metric;
  const char* before;
  const char* unit;
};

constexpr std::array<Headline, 4> headlines{{{"busbw", "busbw ", "GB/s"},
                                             {"latency_us", "latency ", "us"},
                                             {"samples_per_second", "", "samples/s"},
                                             {"lookup_bw", "lookup ", "GB/s"}}};

std::string rounded(double value) {
  return std::abs(value) >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string rerun_command(const Report& report, const std::string& job) {
  std::string pattern;
  for (const char c : job) {
    if (text::contains("*?[\\", {&c, 1})) pattern += '\\';
    pattern += c;
  }
  return text::shell_join(report.rerun_command) + (job.starts_with('-') ? " --job=" : " --job ") +
         text::shell_quote(pattern);
}

std::string describe_failure(const Report& report, const JobReport& job, bool colour) {
  const auto& outcome = job.outcome();
  std::string text =
      fmt::format("\n{} {}{}: {}\n", paint(outcome.verdict, to_string(outcome.verdict), colour),
                  text::one_line(job.name), job.allow_failure ? " (allowed)" : "",
                  text::one_line(outcome.reason));
  const auto clean = text::printable(outcome.log_tail);
  auto lines = text::split(clean, '\n');
  if (lines.back().empty()) lines.pop_back();
  for (auto i = lines.size() - std::min(lines.size(), shown_log_lines); i < lines.size(); ++i) {
    text += fmt::format("  | {}\n", lines[i]);
  }
  if (!outcome.log.empty() && !outcome.nodes.empty())
    text += fmt::format("  log:   {}\n", text::one_line(outcome.log));
  if (!report.rerun_command.empty())
    text += fmt::format("  rerun: {}\n", text::printable(rerun_command(report, job.name)));
  return text;
}

std::string remarks_on(const JobReport& job) {
  const auto& outcome = job.outcome();
  std::vector<std::string> remarks{throughput_of(outcome)};
  if (outcome.verdict == Verdict::passed || !is_final(outcome.verdict))
    remarks.push_back(outcome.reason);
  if (job.attempts.size() > 1) remarks.push_back(fmt::format("attempt {}", job.attempts.size()));
  std::erase(remarks, "");
  return text::join(remarks, "; ");
}

}  // namespace

std::string throughput_of(const Outcome& outcome) {
  std::vector<std::string> figures;
  for (const auto& [metric, before, unit] : headlines) {
    const auto found = outcome.metrics.find(metric);
    if (found == outcome.metrics.end()) continue;
    figures.push_back(fmt::format("{}{} {}", before, rounded(found->second), unit));
  }
  const bool has_headline = !figures.empty();
  constexpr std::size_t most_figures = 3;
  for (auto own = outcome.metrics.begin();
       !has_headline && own != outcome.metrics.end() && figures.size() < most_figures; ++own) {
    figures.push_back(fmt::format("{} {}", own->first, rounded(own->second)));
  }
  return text::join(figures, ", ") +
         (figures.empty() || outcome.backend.empty() ? "" : " (" + outcome.backend + ")");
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

std::string format_summary(const Report& report, bool colour) {
  if (report.run.empty()) return "Nothing was submitted.\n";
  std::vector<TableRow> rows{{{"JOB", "VERDICT", "NODES", "TIME", "RESULT"}}};
  std::vector<Verdict> verdicts;
  std::string failures;
  for (const auto& job : report.jobs) {
    const auto& outcome = job.outcome();
    verdicts.push_back(outcome.verdict);
    rows.push_back(
        {{job.name, std::string(to_string(outcome.verdict)),
          text::shorten(HostList{outcome.nodes}.to_string(), 24),
          outcome.nodes.empty() ? "" : text::format_duration(outcome.elapsed), remarks_on(job)},
         outcome.verdict});
    if (is_final(outcome.verdict) && outcome.verdict != Verdict::passed) {
      failures += describe_failure(report, job, colour);
    }
  }
  const auto why = report.cluster_reason.empty() ? "" : fmt::format(" ({})", report.cluster_reason);
  const auto place = fmt::format("Run {} on {}{}", report.run, report.cluster, why);
  return fmt::format("{}{}\n{}: {}\n", format_table(std::move(rows), colour), failures,
                     text::one_line(place),
                     paint(report.verdict(), count_verdicts(verdicts), colour));
}

}  // namespace hpclaunch::cli
