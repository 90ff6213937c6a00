#include "verdict/metrics/log_reader.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <tuple>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/diagnostics.hpp"
#include "verdict/metrics/line_origin.hpp"
#include "verdict/metrics/log_line.hpp"
#include "verdict/metrics/metric_regex.hpp"
#include "verdict/metrics/missed_lines.hpp"
#include "verdict/metrics/nccl_tests.hpp"
#include "verdict/metrics/rank_values.hpp"
#include "verdict/metrics/series.hpp"
#include "verdict/metrics/steps.hpp"

namespace hpclaunch::metrics {

/// A line is held in memory whole, so that no match is cut in two. A longer one fails the checks
/// that could have missed something in it.
constexpr std::size_t longest_line = 64 << 20;

/// A regex that is tied to the start of a line also sees the line without its rank's prefix.
bool is_tied_to_start(std::string_view pattern) {
  return text::contains(text::replace_all(pattern, "[^", ""), "^") ||
         text::contains(pattern, "\\A");
}

bool touches_mask(std::string_view line, const Reading& reading) {
  constexpr std::string_view mask = "[MASKED]";
  auto before = line.substr(0, reading.begin);
  auto after = line.substr(std::min(reading.end, line.size()));
  if (before.ends_with('.')) before.remove_suffix(1);
  if (after.starts_with('.')) after.remove_prefix(1);
  return before.ends_with(mask) || after.starts_with(mask);
}

struct PatternWatcher {
  PatternWatcher(const std::string& pattern, bool must)
      : regex(pattern, RE2::Quiet), wanted(must), skips_prefix(is_tied_to_start(pattern)) {}

  void read(std::string_view line, std::size_t prefix_size) {
    const auto matches = [&](std::string_view text) {
      return RE2::PartialMatch({text.data(), text.size()}, regex);
    };
    if (first_line) return;
    if (matches(line) || (skips_prefix && prefix_size > 0 && matches(line.substr(prefix_size))))
      first_line = line.substr(0, 1000);
  }

  RE2 regex;
  bool wanted;
  bool skips_prefix;
  std::optional<std::string> first_line;
};

struct MetricWatcher {
  MetricWatcher(std::string metric_name, const Metric& metric)
      : name(std::move(metric_name)),
        pattern(metric.regex),
        regex(value_pattern_of(metric.regex)),
        step_regex(metric.regex),
        steps(metric.warmup),
        has_warmup(metric.warmup > 0),
        skips_prefix(is_tied_to_start(metric.regex)),
        reduce(metric.reduce),
        series(metric.reduce) {}

  void read(std::string_view line, const RankPrefix& prefix, const std::vector<Span>& non_finite,
            std::uint64_t line_number) {
    if (!problem.empty()) return;
    readings.clear();
    // The prefix goes first, or `^(\d+)` would read srun's label.
    if (skips_prefix && prefix.size > 0) {
      const auto text = line.substr(prefix.size);
      regex.read(text, find_non_finite_words(text), readings);
      if (!readings.empty()) line = text;
    }
    if (readings.empty()) regex.read(line, non_finite, readings);
    if (!readings.empty()) {
      if (readings.back().problem.empty()) missed_lines.learn(line, readings.back());
    } else {
      if (skips_prefix) line.remove_prefix(prefix.size);
      const auto missed = missed_lines.check(line, non_finite.size());
      if (!missed) return;
      if (!missed->reading.problem.empty() && !missed->is_about_number)
        return note_gap(*missed, line, prefix);
      readings.push_back(missed->reading);
    }
    for (const auto& reading : readings) {
      const auto step = step_regex.has_steps() ? step_regex.read(line, reading) : std::nullopt;
      if (!reading.problem.empty()) {
        const auto written = text::trim(line.substr(reading.begin, reading.end - reading.begin));
        problem = fmt::format(
            "the metric {} is {} {}, which {}", name, in_quotes(written.substr(0, 1000)),
            step ? fmt::format("at step {}", *step) : "in the log", reading.problem);
        is_not_finite = reading.problem == not_finite;
        if (!steps.has_values() && !non_finite.empty())
          problem += "; if that is usual at the start, have the regex match only later steps";
        return;
      }
      if (touches_mask(line, reading)) {
        problem =
            fmt::format("part of the metric {} is masked as a secret; use a longer secret", name);
        return;
      }
      if (step_regex.has_steps() && !step) {
        problem = fmt::format("the metric {} has no whole number for its step in {}", name,
                              in_quotes(text::trim(line.substr(0, 1000))));
        return;
      }
      take(reading, step, line, prefix, line_number);
    }
  }

  void take(const Reading& reading, std::optional<std::int64_t> step, std::string_view line,
            const RankPrefix& prefix, std::uint64_t line_number) {
    const bool needs_origin = by_rank || !gaps.empty() || has_golden || has_warmup;
    auto origin = needs_origin ? origin_of(line, reading) : LineOrigin{};
    const bool redraws =
        std::exchange(latest_line, line_number) == line_number && &reading == readings.data();
    const auto rank = prefix.rank ? prefix.rank : origin.rank ? origin.rank : prefix.label;
    const bool counts = steps.add(step, reading.value, rank.value_or(-1), redraws);
    const auto gap = gaps.empty() ? gaps.end() : gaps.find(writer_of(origin, prefix));
    // A value for the same step may be another worker's.
    if (gap != gaps.end() && (origin.step == 0 || origin.step != gap->second.step)) gaps.erase(gap);
    if (!counts) return;
    series.add(reading.value);
    if (step) {
      origin.step = (origin.step * 31 + static_cast<std::uint64_t>(*step)) * 2 + 1;
      origin.is_finer_than_epoch = true;
    }
    if (by_rank) by_rank->add(reading.value, origin, prefix, line_number);
  }

  /// A line that should have had a value fails the job, unless a later value takes its place.
  void note_gap(const MissedLine& missed, std::string_view line, const RankPrefix& prefix) {
    constexpr std::size_t most_gaps = 1 << 12;
    if (reduce == Metric::Reduce::first && !has_golden) return;
    auto reason = fmt::format(
        "the metric {} cannot be read from a line like those that matched, which {}: {}; if the "
        "line should not count, have the regex pick its lines by their step or other words",
        name, missed.reading.problem, in_quotes(text::trim(line.substr(0, 1000))));
    const bool judges_all = reduce != Metric::Reduce::last || has_golden;
    if ((judges_all && !missed.is_left_out) || gaps.size() >= most_gaps) {
      problem = std::move(reason);
      return;
    }
    const auto origin = origin_of(line, missed.reading);
    gaps[writer_of(origin, prefix)] = {origin.step, std::move(reason)};
  }

  using Writer = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::string>;
  static Writer writer_of(const LineOrigin& origin, const RankPrefix& prefix) {
    return {prefix.label.value_or(-1), prefix.rank.value_or(origin.rank.value_or(-1)),
            prefix.local_rank.value_or(origin.local_rank.value_or(-1)), origin.worker};
  }

  void add_to(LogFindings& findings) {
    steps.add_to(findings, name, has_golden);
    if (!problem.empty()) {
      findings.failures.push_back(problem);
      if (is_not_finite) findings.not_finite = problem;
    } else if (!gaps.empty()) {
      findings.failures.push_back(gaps.begin()->second.reason);
    } else if (series.empty() && steps.has_values()) {
      findings.failures.push_back(steps.only_warmup(name));
    } else if (series.empty()) {
      findings.failures.push_back(fmt::format(
          "the metric {} is missing: no line of the log matches {}", name, in_quotes(pattern)));
    } else if (by_rank) {
      const auto worst = by_rank->worst();
      findings.metrics[name] = worst.value;
      if (!worst.whose.empty())
        findings.remarks.push_back(fmt::format("{} is from {}", name, worst.whose));
    } else {
      findings.metrics[name] = series.result();
    }
  }

  std::string name;
  std::string pattern;
  MetricRegex regex;
  StepRegex step_regex;
  StepValueCollector steps;
  bool has_warmup;
  bool has_golden = false;
  /// The line that the last value came from.
  std::optional<std::uint64_t> latest_line;
  bool skips_prefix;
  Metric::Reduce reduce;
  Series series;
  MissedLines missed_lines{regex};
  struct Gap {
    std::uint64_t step = 0;
    std::string reason{};
  };
  std::map<Writer, Gap> gaps;
  std::optional<RankValues> by_rank;
  std::string problem;
  bool is_not_finite = false;
  /// One line's readings. A member, so that its memory is used again.
  std::vector<Reading> readings;
};

/// Turns whatever goes wrong in a site's reader into a failure of the job.
struct SiteReaderWatcher {
  void read(std::string_view line) {
    guard([&] { reader->read_line(line); });
  }

  void add_to(LogFindings& findings) {
    guard([&] {
      for (const auto& [metric, value] : reader->finish()) {
        if (!std::isfinite(value)) throw Error(metric + " is not a finite number");
        findings.metrics[metric] = value;
      }
    });
    if (failure) findings.failures.push_back(fmt::format("the reader {}: {}", name, *failure));
  }

  template <class Call>
  void guard(Call call) {
    try {
      if (!failure) call();
    } catch (const std::exception& error) {
      failure = text::one_line(error.what());
    }
  }

  std::string name;
  std::unique_ptr<MetricReader> reader;
  std::optional<std::string> failure{};
};

struct LogReader::Watchers {
  std::list<PatternWatcher> patterns;
  std::list<MetricWatcher> metrics;
  std::optional<NcclTestsReader> nccl_tests;
  std::optional<SiteReaderWatcher> site;
  /// Of the latest line.
  RankPrefix prefix;
  std::uint64_t line_number = 0;
};

LogReader::LogReader(const Criteria& criteria, const MetricReaders& readers, std::size_t nodes)
    : watchers_(std::make_unique<Watchers>()), hides_labels_(criteria.log.has_added_labels) {
  const auto& rules = criteria.log;
  for (const auto& pattern : rules.must_match) watchers_->patterns.emplace_back(pattern, true);
  for (const auto& pattern : rules.must_not_match) watchers_->patterns.emplace_back(pattern, false);
  const JobSize size{static_cast<std::size_t>(std::max<std::int64_t>(criteria.ranks, 0)), nodes};
  for (const auto& [name, metric] : rules.metrics) {
    if (!metric.file.empty()) continue;
    auto& watcher = watchers_->metrics.emplace_back(name, metric);
    const auto limits = criteria.expect.find(name);
    watcher.has_golden = limits != criteria.expect.end() && limits->second.golden;
    const bool picks_one =
        metric.reduce == Metric::Reduce::first || metric.reduce == Metric::Reduce::last;
    if (picks_one && limits != criteria.expect.end())
      watcher.by_rank.emplace(metric.reduce, limits->second, size);
  }
  if (const auto site = readers.find(rules.reader); site != readers.end()) {
    watchers_->site = {site->first, site->second()};
  } else if (rules.reader == nccl_tests_reader) {
    watchers_->nccl_tests.emplace(size);
  } else if (!rules.reader.empty()) {
    throw InputError(fmt::format(
        "a job's log needs the reader {}, which this launcher lacks; use the one that submitted it",
        in_quotes(rules.reader)));
  }
}

LogReader::~LogReader() = default;

void LogReader::read_line(std::string_view raw) {
  // The job's regexes were written for lines without the labels that hpclaunch asked srun for.
  const auto added_label =
      raw.substr(0, hides_labels_ && is_at_line_start_ ? srun_label_size(raw) : 0);
  raw.remove_prefix(added_label.size());
  std::string cleaned;
  const std::string_view line = is_plain(raw) ? raw : (cleaned = readable(raw));
  auto& prefix = watchers_->prefix;
  const auto task = added_label.empty() ? prefix.label : rank_prefix_of(added_label).label;
  // A rank's prefix is printed once, however often a progress bar redraws the line.
  if (const auto own = rank_prefix_of(line); own.size > 0) {
    prefix = own;
  } else {
    prefix.size = 0;
  }
  if (hides_labels_) prefix.label = task;
  for (auto& pattern : watchers_->patterns) pattern.read(line, prefix.size);
  // A NUL may be half of a UTF-16 character, or may stand between two words.
  if (line.data() != raw.data() && raw.find('\0') != std::string_view::npos) {
    const auto spaced = readable(raw, " ");
    for (auto& pattern : watchers_->patterns) pattern.read(spaced, 0);
  }
  if (line.empty()) return;
  if (!watchers_->metrics.empty()) {
    const auto non_finite = find_non_finite_words(line);
    for (auto& metric : watchers_->metrics)
      metric.read(line, prefix, non_finite, watchers_->line_number);
  }
  if (watchers_->nccl_tests) watchers_->nccl_tests->read_line(line.substr(prefix.size));
  if (watchers_->site) watchers_->site->read(line);
}

void LogReader::feed(std::string_view piece) { joiner_.feed(piece); }

void LogReader::split_into_lines(std::string_view piece) {
  // Progress bars end their lines with a carriage return alone.
  auto next_return = piece.find('\r');
  auto next_feed = piece.find('\n');
  std::size_t start = 0;
  for (auto end = std::min(next_return, next_feed); end != std::string_view::npos;
       end = std::min(next_return, next_feed)) {
    const auto line = piece.substr(start, end - start);
    if (!unfinished_line_.empty()) {
      read_line(unfinished_line_.append(line));
      unfinished_line_.clear();
    } else if (!line.empty()) {
      read_line(line);
    }
    is_at_line_start_ = end == next_feed;
    if (is_at_line_start_) {
      watchers_->prefix = {};
      ++watchers_->line_number;
    }
    start = end + 1;
    (end == next_feed ? next_feed : next_return) = piece.find(piece[end], start);
  }
  unfinished_line_ += piece.substr(start);
  if (unfinished_line_.size() <= longest_line) return;
  has_cut_a_line_ = true;
  split_into_lines("\r");
}

LogFindings LogReader::finish() {
  joiner_.finish();
  LogFindings findings;
  for (const auto& pattern : watchers_->patterns) {
    if (pattern.wanted == pattern.first_line.has_value()) continue;
    if (findings.forbidden_line.empty()) findings.forbidden_line = pattern.first_line.value_or("");
    findings.failures.push_back(
        pattern.first_line
            ? fmt::format("the log must not match {}, and has {}",
                          in_quotes(pattern.regex.pattern()), in_quotes(*pattern.first_line))
            : fmt::format("no line of the log matches {}", in_quotes(pattern.regex.pattern())));
  }
  for (auto& metric : watchers_->metrics) metric.add_to(findings);
  const auto& patterns = watchers_->patterns;
  const bool all_are_wanted = std::all_of(patterns.begin(), patterns.end(),
                                          [](const auto& pattern) { return pattern.wanted; });
  if (has_cut_a_line_ && (!all_are_wanted || !watchers_->metrics.empty())) {
    findings.failures.push_back(fmt::format(
        "a line of the log is over {} MiB, too long to check; send that output to a file",
        longest_line >> 20U));
  }
  if (watchers_->nccl_tests) watchers_->nccl_tests->add_to(findings);
  if (watchers_->site) watchers_->site->add_to(findings);
  return findings;
}

}  // namespace hpclaunch::metrics
