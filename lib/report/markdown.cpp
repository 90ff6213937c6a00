// The Markdown report. The user's text goes only into code spans and fences. Escaping with
// backslashes is not enough: GitHub and GitLab look for mentions and links after they remove those.
#include <fmt/format.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "hpclaunch/formats.hpp"
#include "report/findings.hpp"
#include "report/verdicts.hpp"

namespace hpclaunch::report {
namespace {

/// GitHub refuses a comment of more than 65,536 characters. The rest is for the closing lines.
constexpr std::size_t markdown_budget = 59'000;
constexpr std::size_t most_markdown_rows = 100;

/// A fence for `content`: more backticks than any run of them inside it.
std::string backticks_around(std::string_view content, std::size_t least) {
  std::size_t run = 0;
  for (const char c : content) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');
}

std::string code_span(std::string_view words) {
  const auto content = text::shorten(text::trim(text::one_line(words)), 600);
  if (content.empty()) return {};
  const auto ticks = backticks_around(content, 1);
  return fmt::format("{0}{1}{2}{1}{0}", ticks, ticks.size() > 1 ? " " : "", content);
}

std::string code_cell(std::string_view words) {
  return text::replace_all(code_span(words), "|", "\\|");
}

std::string code_block(const char* language, std::string_view words) {
  const auto content = text::printable(words);
  if (content.empty()) return {};
  return fmt::format("{0}{1}\n{2}\n{0}\n\n", backticks_around(content, 3), language, content);
}

const char* emoji_for(int exit_code) {
  return exit_code == 0 ? "\u2705" : exit_code == 1 ? "\u274C" : "\u26A0\uFE0F";
}

std::string markdown_head(const Report& report, const History& history) {
  auto out = fmt::format("## {} {}\n\n", emoji_for(report.exit_code()), headline_of(report));
  if (!report.run.empty()) out += "Run " + code_span(report.run) + " of suite ";
  out += code_span(report.suite);
  if (!report.cluster.empty()) out += " on " + code_span(report.cluster);
  if (!report.cluster_reason.empty()) out += " (" + code_span(report.cluster_reason) + ")";
  if (!report.commit.empty()) out += " at commit " + code_span(report.commit);
  if (!report.branch.empty()) out += " of " + code_span(report.branch);
  out += fmt::format(", {}: {}.\n\n", text::utc_time(report.created, "%F %R UTC"),
                     count_verdicts(report));
  const auto diagnosis = diagnosis_of(report, history, code_span);
  if (!diagnosis.empty()) out += text::join(diagnosis, " ") + "\n\n";
  for (const auto& [what, names] : warnings_of(report, history))
    out += fmt::format("- {}: {}\n", what, code_span(names));
  return out.ends_with("\n\n") ? out : out + "\n";
}

std::string markdown_finding(const Finding& finding, const Report& report, const History& history) {
  const auto& job = *finding.job;
  auto out = fmt::format("**{}** {}: {}\n", verdict_of(job), code_span(job.name),
                         code_span(job.outcome().reason));
  for (const auto& note : notes_on(job, report, history))
    out += fmt::format("- {}: {}\n", note.label, code_span(note.text));
  if (!finding.alike.empty()) out += "- alike: " + code_span(some_of(finding.alike)) + "\n";
  auto log = log_end_of(job.outcome(), 10);
  for (auto& line : log) line = text::shorten(line, 160);
  const auto blocks = code_block("text", text::join(log, "\n")) +
                      code_block("sh", text::shell_join(rerun_of(report, job)));
  if (blocks.empty()) return out + "\n";
  return fmt::format("{}\n<details><summary>{}</summary>\n\n{}</details>\n\n", out,
                     log.empty() ? "Rerun" : log_title_of(job.outcome()), blocks);
}

std::string markdown_row(const JobReport& job) {
  const auto& outcome = job.outcome();
  return fmt::format("| {} | {}{}{} | {} | {} | {} |\n", code_cell(job.name),
                     needs_attention(job) ? "**" : "", verdict_of(job),
                     needs_attention(job) ? "**" : "",
                     code_cell(text::shorten(HostList{outcome.nodes}.to_string(), 40)),
                     outcome.nodes.empty() ? "" : text::format_duration(outcome.elapsed),
                     code_cell(result_of(job)));
}

}  // namespace
}  // namespace hpclaunch::report

std::string hpclaunch::to_markdown(const Report& report, const History& history) {
  using namespace report;
  auto out = markdown_head(report, history);
  if (report.jobs.empty()) return out;
  const auto add_if_room = [&](const std::string& part) {
    const bool fits = out.size() + part.size() <= markdown_budget;
    if (fits) out += part;
    return fits;
  };
  for (const auto& group : groups_of(report)) {
    out += fmt::format("### {} ({})\n\n", group.title, group.jobs);
    auto left_out = group.left_out;
    for (const auto& finding : group.findings) {
      if (!add_if_room(markdown_finding(finding, report, history)))
        left_out += 1 + finding.alike.size();
    }
    if (left_out > 0) out += fmt::format("And {} more.\n\n", left_out);
  }
  for (const auto& [purpose, words] : next_steps_for(report))
    add_if_room(fmt::format("{}:\n\n{}", purpose, code_block("sh", text::shell_join(words))));

  out += "### Jobs\n\n| Job | Verdict | Nodes | Time | Result |\n|---|---|---|--:|---|\n";
  std::size_t rows = 0;
  for (const auto* job : by_urgency(report)) {
    if (rows == most_markdown_rows || !add_if_room(markdown_row(*job))) break;
    ++rows;
  }
  if (rows < report.jobs.size()) out += fmt::format("\nAnd {} more.\n", report.jobs.size() - rows);
  return out;
}
