#include "hpclaunch/report.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include "base/time.hpp"
#include "model/curves.hpp"
#include "model/json.hpp"
#include "model/verdicts.hpp"

namespace hpclaunch {
namespace {

constexpr std::array<std::string_view, 11> verdict_names{
    "pending", "running", "passed", "failed",    "wrong",  "slow",
    "hung",    "timeout", "error",  "cancelled", "skipped"};

constexpr std::array<std::string_view, 6> owner_names{"unknown", "job",  "node",
                                                      "network", "site", "storage"};

int exit_code_of(const JobReport& job) {
  const auto verdict = job.outcome().verdict;
  if (verdict == Verdict::passed || (job.allow_failure && is_final(verdict))) return 0;
  return is_fault_of_job(verdict) ? 1 : 3;
}

int severity_of(const JobReport& job) {
  const int code = exit_code_of(job);
  if (code == 0) return 0;
  // A job that was skipped for a failed need ranks below that need, which says more.
  if (code != 1) return job.outcome().skipped_for.empty() ? 2 : 1;
  const auto verdict = job.outcome().verdict;
  if (verdict == Verdict::slow) return 3;
  return verdict == Verdict::wrong ? 5 : 4;
}

}  // namespace

std::string_view to_string(Verdict verdict) {
  return verdict_names.at(static_cast<std::size_t>(verdict));
}

std::optional<Verdict> verdict_named(std::string_view name) {
  const auto* found = std::find(verdict_names.begin(), verdict_names.end(), name);
  if (found == verdict_names.end()) return std::nullopt;
  return static_cast<Verdict>(found - verdict_names.begin());
}

std::string_view to_string(Owner owner) { return owner_names.at(static_cast<std::size_t>(owner)); }

Owner owner_named(std::string_view name) {
  const auto* found = std::find(owner_names.begin(), owner_names.end(), name);
  return found == owner_names.end() ? Owner::unknown
                                    : static_cast<Owner>(found - owner_names.begin());
}

bool is_final(Verdict verdict) {
  return verdict != Verdict::pending && verdict != Verdict::running;
}

Verdict Report::verdict() const {
  for (const auto unfinished : {Verdict::running, Verdict::pending}) {
    const auto has_it = [&](const JobReport& job) { return job.outcome().verdict == unfinished; };
    if (std::any_of(jobs.begin(), jobs.end(), has_it)) return unfinished;
  }
  if (jobs.empty()) return nothing_to_run ? Verdict::passed : Verdict::error;
  const auto& worst = *std::max_element(jobs.begin(), jobs.end(), [](const auto& a, const auto& b) {
    return severity_of(a) < severity_of(b);
  });
  return severity_of(worst) == 0 ? Verdict::passed : worst.outcome().verdict;
}

int Report::exit_code() const {
  const auto has_failed = [](const JobReport& job) { return exit_code_of(job) == 1; };
  if (std::any_of(jobs.begin(), jobs.end(), has_failed)) return 1;
  return verdict() == Verdict::passed ? 0 : 3;
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::int64_t count_at(const Json& object, const char* key, std::int64_t most) {
  const auto& value = object.at(key);
  if (!value.is_number_unsigned() ||
      value.get<std::uint64_t>() > static_cast<std::uint64_t>(most)) {
    throw Json::out_of_range::create(0, std::string(key) + " is out of range", &value);
  }
  return value;
}

std::optional<double> number_at(const Json& object, const char* key) {
  if (!object.contains(key) || object.at(key).is_null()) return std::nullopt;
  return object.at(key).get<double>();
}

Json expect_json(const std::map<std::string, Expectation>& expect) {
  auto json = Json::object();
  for (const auto& [metric, limits] : expect) {
    auto& entry = json[metric] = Json::object();
    if (limits.min) entry["min"] = *limits.min;
    if (limits.max) entry["max"] = *limits.max;
    if (limits.golden) entry["golden"] = golden_limit_json(*limits.golden);
    if (!limits.history) continue;
    entry["baseline"] = "history";
    using enum HistoryLimit::Better;
    const auto better = limits.history->better;
    entry["better"] = better == lower ? "lower" : better == neither ? "neither" : "higher";
    if (const auto& tolerance = limits.history->tolerance) entry["tolerance_percent"] = *tolerance;
  }
  return json;
}

Json baseline_json(const Baseline& baseline) {
  return {{"runs", baseline.runs},
          {"value", or_null(baseline.value)},
          {"limit", or_null(baseline.limit)}};
}

Json baselines_json(const std::map<std::string, Baseline>& baselines) {
  auto json = Json::object();
  for (const auto& [metric, baseline] : baselines) json[metric] = baseline_json(baseline);
  return json;
}

Json counts_json(const std::map<Verdict, int>& counts) {
  auto json = Json::object();
  for (const auto& [verdict, count] : counts) json[std::string(to_string(verdict))] = count;
  return json;
}

Baseline baseline_in(const Json& json) {
  return {static_cast<int>(count_at(json, "runs", INT_MAX)), number_at(json, "value"),
          number_at(json, "limit")};
}

std::map<std::string, Baseline> baselines_in(const Json& object) {
  std::map<std::string, Baseline> baselines;
  for (const auto& item : object.items()) baselines[item.key()] = baseline_in(item.value());
  return baselines;
}

std::vector<SizeResult> sizes_in(const Json& list) {
  std::vector<SizeResult> sizes;
  for (const auto& size : list) {
    const auto time = number_at(size, "time_us");
    const auto algbw = number_at(size, "algbw");
    const auto busbw = number_at(size, "busbw");
    // A value that is not finite is written as null.
    if (time && algbw && busbw)
      sizes.push_back({count_at(size, "bytes", INT64_MAX), *time, *algbw, *busbw});
  }
  std::stable_sort(sizes.begin(), sizes.end(),
                   [](const SizeResult& a, const SizeResult& b) { return a.bytes < b.bytes; });
  return sizes;
}

Json outcome_json(const Outcome& outcome) {
  const auto time = [](const auto& point) { return point ? Json(text::utc_time(*point)) : Json(); };
  auto sizes = Json::array();
  for (const auto& [bytes, time_us, algbw, busbw] : outcome.sizes)
    sizes.push_back({{"bytes", bytes}, {"time_us", time_us}, {"algbw", algbw}, {"busbw", busbw}});
  auto phases = Json::array();
  for (const auto& [name, ms] : outcome.phases) phases.push_back({{"name", name}, {"ms", ms}});
  return {{"verdict", to_string(outcome.verdict)},
          {"reason", outcome.reason},
          {"job_id", outcome.job_id.empty() ? Json() : Json(outcome.job_id)},
          {"nodes", outcome.nodes},
          {"suspect_nodes", outcome.suspect_nodes},
          {"submitted", time(outcome.submitted)},
          {"started", time(outcome.started)},
          {"elapsed_seconds", outcome.elapsed.count()},
          {"backend", outcome.backend},
          {"metrics", outcome.metrics},
          {"sizes", std::move(sizes)},
          {"phases", std::move(phases)},
          {"versions", outcome.versions},
          {"baselines", baselines_json(outcome.baselines)},
          {"curves", curves_json(outcome.curves)},
          {"drill", outcome.drill},
          {"emulated", outcome.emulated},
          {"log", outcome.log},
          {"log_tail", outcome.log_tail},
          {"retryable", outcome.retryable},
          {"retry_line", outcome.retry_line},
          {"reused_from", outcome.reused_from},
          {"skipped_for", outcome.skipped_for},
          {"cause", outcome.cause},
          {"owner", to_string(outcome.owner)},
          {"log_excerpt", outcome.log_excerpt}};
}

Json report_json(const Report& report) {
  auto jobs = Json::array();
  for (const auto& job : report.jobs) {
    Json entry{
        {"name", job.name},   {"cluster", report.cluster}, {"allow_failure", job.allow_failure},
        {"image", job.image}, {"shape", job.shape},        {"expect", expect_json(job.expect)}};
    entry.update(outcome_json(job.outcome()));
    for (const auto& attempt : job.attempts) entry["attempts"].push_back(outcome_json(attempt));
    jobs.push_back(std::move(entry));
  }
  return {{"schema", 1},
          {"run", report.run},
          {"suite", report.suite},
          {"cluster", report.cluster},
          {"cluster_reason", report.cluster_reason},
          {"created", text::utc_time(report.created)},
          {"commit", report.commit},
          {"branch", report.branch},
          {"older_commit", report.older_commit},
          {"uncommitted_files", report.uncommitted_files},
          {"nothing_to_run", report.nothing_to_run},
          {"verdict", to_string(report.verdict())},
          {"exit_code", report.exit_code()},
          {"jobs", std::move(jobs)}};
}

std::string to_json(const Report& report) { return dump(report_json(report)); }

}  // namespace hpclaunch
