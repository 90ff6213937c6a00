// A run's page. The verdict, the findings and the table are plain HTML; page/run.js draws the rest.
#include <fmt/format.h>

#include "base/duration.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "embedded/page_charts.hpp"
#include "embedded/page_run.hpp"
#include "hpclaunch/formats.hpp"
#include "report/findings.hpp"
#include "report/html.hpp"
#include "report/run_data.hpp"
#include "report/verdicts.hpp"

namespace hpclaunch::report {
namespace {

constexpr std::size_t page_budget = 4'800'000;

std::string finding_html(const Finding& finding, const Report& report, const History& history,
                         bool is_open) {
  const auto& job = *finding.job;
  const auto& outcome = job.outcome();
  auto notes = notes_on(job, report, history);
  notes.push_back({"alike", some_of(finding.alike)});
  const auto log = element("samp", text::join(log_end_of(outcome, 20), "\n"));
  const auto rerun = element("code", text::shell_join(rerun_of(report, job)));
  const auto more =
      log.empty() && rerun.empty()
          ? ""
          : fmt::format("<details{}><summary>{}</summary>{}{}</details>", is_open ? " open" : "",
                        log.empty() ? "Rerun" : log_title_of(outcome) + std::string(", and rerun"),
                        log, rerun);
  return fmt::format(R"(<article class="finding"><h4>{} {}</h4>{}{}{}</article>)",
                     badge(to_string(outcome.verdict), verdict_of(job)), escaped(job.name),
                     element("p", outcome.reason), fact_list(notes), more);
}

std::string findings_html(const Report& report, const History& history) {
  const auto groups = groups_of(report);
  const bool are_few = groups.size() == 1 && groups.front().jobs <= 2;
  std::string html;
  for (const auto& group : groups) {
    html += fmt::format("<div><h3>{} ({})</h3>\n", group.title, group.jobs);
    for (const auto& finding : group.findings)
      html += finding_html(finding, report, history, are_few);
    if (group.left_out > 0)
      html += fmt::format("<p>And {} more, in the table.</p>", group.left_out);
    html += "</div>\n";
  }
  if (html.empty()) return {};
  html = R"(<div class="groups">)" + html + "</div>\n";
  for (const auto& [purpose, words] : next_steps_for(report))
    html += "<details>" + element("summary", purpose) + element("code", text::shell_join(words)) +
            "</details>\n";
  return html;
}

Cell duration_cell(std::optional<std::chrono::seconds> time) {
  return time ? Cell{text::format_duration(*time), time->count()} : Cell{};
}

std::string jobs_html(const std::vector<const JobReport*>& jobs, const History& history) {
  const auto longest_result = page_budget / 4 / std::max<std::size_t>(jobs.size(), 1);
  Table table("jobs", {"Job", "Verdict", "Nodes", "Queued", "Ran", "Result"});
  for (const auto* job : jobs) {
    const auto& outcome = job->outcome();
    const auto* past = history_of(*job, history);
    std::vector<std::string> result{needs_attention(*job) ? outcome.reason : "", result_of(*job),
                                    past != nullptr && past->flaky ? "flaky" : ""};
    std::erase(result, "");
    table.add(to_string(outcome.verdict),
              {{escaped(job->name)},
               {badge(to_string(outcome.verdict), verdict_of(*job)), urgency_of(*job)},
               {escaped(HostList{outcome.nodes}.to_string())},
               duration_cell(queue_time_of(outcome)),
               outcome.nodes.empty() ? Cell{} : duration_cell(outcome.elapsed),
               {escaped(text::shorten(text::one_line(text::join(result, "; ")), longest_result))}});
  }
  return table.html();
}

}  // namespace
}  // namespace hpclaunch::report

std::string hpclaunch::to_html(const Report& report, const History& history) {
  using namespace report;
  const auto jobs = by_urgency(report);
  const auto diagnosis = text::join(diagnosis_of(report, history, text::one_line), " ");
  const auto why = report.cluster_reason.empty() ? "" : " (" + report.cluster_reason + ")";
  Page page{
      .title = report.run.empty() ? report.suite : report.run,
      .exit_code = report.exit_code(),
      .headline = headline_of(report),
      .facts = {{"jobs", count_verdicts(report)},
                {"run", report.run},
                {"suite", report.suite},
                {"cluster", report.cluster + why},
                {"commit", report.commit},
                {"branch", report.branch},
                {"created", text::utc_time(report.created, "%F %R UTC")}},
      .lead_html = element("p", diagnosis),
      .body_html = section("What broke", findings_html(report, history)) +
                   section("Worth knowing", fact_list(warnings_of(report, history))) +
                   section("Jobs", jobs_html(jobs, history)) +
                   "<noscript>The charts and the details of each job need JavaScript.</noscript>",
      .script = fmt::format("{}{}", embedded::page_charts, embedded::page_run)};
  if (jobs.empty()) {
    page.body_html.clear();
    page.script.clear();
    return to_document(page);
  }
  const auto room = page_budget - std::min(page_budget, page.body_html.size());
  page.body_html += fmt::format(R"(<script type="application/json" id="data">{}</script>)",
                                run_data(report, history, jobs, room));
  return to_document(page);
}
