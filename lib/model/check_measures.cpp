#include "model/check_measures.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "flags/workloads.hpp"
#include "model/check_job.hpp"
#include "model/direction.hpp"
#include "model/golden_file.hpp"
#include "model/job_fields.hpp"
#include "model/records.hpp"

namespace hpclaunch {
namespace {

void check_regex(const std::string& pattern, bool needs_group, const Location& where,
                 Diagnostics& diagnostics) {
  const RE2 regex(pattern, RE2::Quiet);
  if (!regex.ok()) {
    diagnostics.error(where,
                      fmt::format("{} is not a regex that RE2 takes ({}); it has no look-around or "
                                  "back-references, and a backslash needs single quotes",
                                  in_quotes(pattern), regex.error()));
  } else if (pattern.empty()) {
    diagnostics.error(where, "an empty regex matches every line; write one");
  } else if (needs_group && regex.NumberOfCapturingGroups() < 1) {
    diagnostics.error(where,
                      fmt::format("{} has no group; put the number in parentheses: ([0-9.]+)",
                                  in_quotes(pattern)));
  }
}

bool has_step_groups(const std::string& pattern) {
  const RE2 regex(pattern, RE2::Quiet);
  const auto& names = regex.NamedCapturingGroups();
  return !regex.ok() || (names.contains("step") && names.contains("value"));
}

void check_metric(const Metric& metric, const Location& where, Diagnostics& diagnostics) {
  if (metric.warmup < 0) diagnostics.error(where, "warmup counts steps, so it cannot be negative");
  if (metric.file.empty()) {
    check_regex(metric.regex, true, where, diagnostics);
    if (!metric.key.empty() || !metric.step_key.empty())
      diagnostics.error(where,
                        "key and step_key name the fields of a file; remove them, or give file");
  } else if (!metric.regex.empty()) {
    diagnostics.error(where, "a metric has a regex or a file; keep one of the two");
  } else if (!is_inner_path(metric.file) || text::contains(metric.file, "\n")) {
    diagnostics.error(where, fmt::format("the file {} is outside the folder that the job starts "
                                         "in; have the job copy it there",
                                         in_quotes(metric.file)));
  }
}

/// Throws `InputError`.
void check_golden_limit(const Job& job, const std::string& name, const GoldenLimit& limit) {
  const auto metric = job.metrics.find(name);
  if (metric == job.metrics.end() ||
      (metric->second.file.empty() && !has_step_groups(metric->second.regex))) {
    throw InputError(
        fmt::format("{} has no steps to compare; under metrics, give it a file, or a regex like "
                    R"('step (?P<step>\d+) loss (?P<value>\S+)')",
                    in_quotes(name)));
  }
  for (const double tolerance : {limit.tolerance, limit.absolute_tolerance}) {
    if (!std::isfinite(tolerance) || tolerance < 0)
      throw InputError("a tolerance must be a finite number, and not below zero");
  }
  if (limit.from_step.value_or(0) < 0 ||
      limit.to_step.value_or(INT64_MAX) < limit.from_step.value_or(0))
    throw InputError("no step is from from_step to to_step; write the lower one as from_step");
  if (limit.file.extension() != ".json")
    throw InputError(fmt::format("a golden file is JSON; end {} with .json", limit.file.string()));
  parse_golden(read_golden_file(limit.file), limit.key.empty() ? name : limit.key, limit.file);
}

void check_limits(const Expectation& limits, const Location& where, Diagnostics& diagnostics) {
  const double tolerance = limits.history ? limits.history->tolerance.value_or(0) : 0;
  if (!limits.min && !limits.max && !limits.history && !limits.golden) {
    diagnostics.error(where,
                      "this expectation has no limit; give it min, max, reference and tolerance, "
                      "golden, or baseline: history");
  } else if (!std::isfinite(tolerance) || tolerance < 0) {
    diagnostics.error(where, "a tolerance must be a finite number, and not below zero");
  } else if (!std::isfinite(limits.min.value_or(0)) || !std::isfinite(limits.max.value_or(0))) {
    diagnostics.error(where, "a limit must be a finite number");
  } else if (limits.min && limits.max && *limits.min > *limits.max) {
    diagnostics.error(where, "min is above max, so this could never be met; swap them");
  }
}

void check_direction(const Job& job, const std::string& metric, const Expectation& limits,
                     Diagnostics& diagnostics) {
  // Any other metric is in the workload table, which gives its direction, or is an error.
  const bool is_doubtful = job.metrics.contains(metric) || !job.reader.empty();
  if (!limits.history || limits.history->better || !is_doubtful ||
      with_direction(*limits.history, job, metric).better != HistoryLimit::Better::neither)
    return;
  diagnostics.warning(
      origin_of(job, "expect." + metric),
      fmt::format(
          "{} is judged both ways, since its name does not say which is "
          "better; write better: higher or better: lower, or to keep it so, better: neither",
          in_quotes(metric)));
}

void check_metric_name(const Job& job, const std::string& metric, Diagnostics& diagnostics) {
  // A metric that has an origin but is missing from `metrics` had an error, already reported.
  if (job.metrics.contains(metric) ||
      (diagnostics.has_errors() && job.origins.contains("metrics." + metric)))
    return;
  const auto where = origin_of(job, "expect." + metric);
  const auto* workload = std::get_if<Workload>(&job.body);
  std::vector<std::string> known;
  known.reserve(job.metrics.size());
  for (const auto& entry : job.metrics) known.push_back(entry.first);
  const auto knows = [&](const std::string& name) {
    return std::find(known.begin(), known.end(), name) != known.end();
  };

  if (!job.reader.empty()) {
    // What a site's reader reports is known only once it has read.
    if (job.reader != nccl_tests_reader) return;
    known.insert(known.end(), {"busbw", "algbw", "latency_us", "average_busbw", "ranks"});
    if (knows(metric.substr(0, metric.find('@')))) return;
  }
  if (workload == nullptr) {
    if (job.body.index() == 0) return;
    diagnostics.error(
        where,
        fmt::format("there is no metric {}, so this could never be met; {}", in_quotes(metric),
                    known.empty() ? "add it under metrics" : text::suggest(metric, known)));
    return;
  }
  if (workload::flag_names(workload->name).empty() ||
      !workload::check_flags(workload->name, job.options).empty())
    return;
  for (auto& name : workload::reported_metrics(workload->name, job.options))
    known.push_back(std::move(name));
  if (knows(reported_name(job, metric))) return;
  // Only a warning: the workload on the cluster may be of another release, and a missing metric
  // fails the job anyway.
  diagnostics.warning(where,
                      fmt::format("with these options {} reports no {}, so the job will fail; {}",
                                  workload->name, in_quotes(metric), text::suggest(metric, known)));
}

}  // namespace

void check_measures(const Job& job, Diagnostics& diagnostics) {
  for (const auto& [name, metric] : job.metrics)
    check_metric(metric, origin_of(job, "metrics." + name), diagnostics);
  if (const auto* workload = std::get_if<Workload>(&job.body)) {
    for (const auto& name : workload::reported_metrics(workload->name, job.options)) {
      if (!job.metrics.contains(name)) continue;
      diagnostics.error(
          origin_of(job, "metrics." + name),
          fmt::format("{} reports {} itself; choose another name", workload->name, name));
    }
  }
  for (const auto& pattern : job.must_match)
    check_regex(pattern, false, origin_of(job, "must_match"), diagnostics);
  for (const auto& pattern : job.must_not_match)
    check_regex(pattern, false, origin_of(job, "must_not_match"), diagnostics);
  for (const auto& pattern : job.retry_on)
    check_regex(pattern, false, origin_of(job, "retry_on"), diagnostics);
  for (const auto& [metric, limits] : job.expect) {
    check_limits(limits, origin_of(job, "expect." + metric), diagnostics);
    check_metric_name(job, metric, diagnostics);
    check_direction(job, metric, limits, diagnostics);
    try {
      if (limits.golden) check_golden_limit(job, metric, *limits.golden);
    } catch (const InputError& error) {
      diagnostics.add(error, origin_of(job, "expect." + metric));
    }
  }
}

HistoryLimit with_direction(HistoryLimit limit, const Job& job, const std::string& metric) {
  if (limit.better) return limit;
  using enum HistoryLimit::Better;
  const auto own = job.metrics.find(metric);
  if (const auto* spec = workload::find_metric(metric)) {
    limit.better = spec->better == workload::Better::higher ? higher : lower;
  } else {
    limit.better = better_by_name(metric, own != job.metrics.end() && own->second.is_speed);
  }
  return limit;
}

std::string reported_name(const Job& job, const std::string& metric) {
  return job.metrics.contains(metric) ? metric
                                      : workload::canonical_metric_name(metric).value_or(metric);
}

}  // namespace hpclaunch
