#include "metrics/log_reader.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <array>
#include <cmath>
#include <list>

#include "metrics/nccl_tests.hpp"
#include "metrics/series.hpp"
#include "model/diagnostics.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::metrics {

/// A longer line is read as several.
constexpr std::size_t longest_line = 4 << 20;

struct PatternWatcher {
  PatternWatcher(const std::string& pattern, bool must)
      : regex(pattern, RE2::Quiet), wanted(must) {}

  RE2 regex;
  bool wanted;
  std::optional<std::string> first_line;
};

struct MetricWatcher {
  MetricWatcher(std::string metric_name, const Metric& metric)
      : name(std::move(metric_name)), regex(metric.regex, RE2::Quiet), series(metric.reduce) {}

  void read(std::string_view line) {
    std::array<re2::StringPiece, 2> match;
    for (std::size_t from = 0;
         from < line.size() && regex.Match({line.data(), line.size()}, from, line.size(),
                                           RE2::UNANCHORED, match.data(), 2);) {
      from = std::max<std::size_t>(from + 1, match[0].data() + match[0].size() - line.data());
      auto number = text::trim({match[1].data(), match[1].size()});
      // `[0-9.]+` also takes the full stop that ends a sentence.
      if (number.ends_with('.')) number.remove_suffix(1);
      if (const auto value = text::parse_number(number)) {
        series.add(*value);
      } else if (!not_a_number) {
        not_a_number = in_quotes(number);
      }
    }
  }

  std::string name;
  RE2 regex;
  Series series;
  std::optional<std::string> not_a_number;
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
};

LogReader::LogReader(const Criteria& criteria, const MetricReaders& readers, std::size_t /*nodes*/)
    : watchers_(std::make_unique<Watchers>()) {
  const auto& rules = criteria.log;
  for (const auto& pattern : rules.must_match) watchers_->patterns.emplace_back(pattern, true);
  for (const auto& pattern : rules.must_not_match) watchers_->patterns.emplace_back(pattern, false);
  for (const auto& [name, metric] : rules.metrics) watchers_->metrics.emplace_back(name, metric);
  if (const auto site = readers.find(rules.reader); site != readers.end()) {
    watchers_->site = {site->first, site->second()};
  } else if (rules.reader == nccl_tests_reader) {
    watchers_->nccl_tests.emplace();
  } else if (!rules.reader.empty()) {
    throw InputError(fmt::format(
        "a job's log needs the reader {}, which this launcher lacks; use the one that submitted it",
        in_quotes(rules.reader)));
  }
}

LogReader::~LogReader() = default;

void LogReader::read_line(std::string_view line) {
  std::string without_colour;
  if (line.find('\x1b') != std::string_view::npos) line = without_colour = text::printable(line);
  for (auto& pattern : watchers_->patterns) {
    if (!pattern.first_line && RE2::PartialMatch({line.data(), line.size()}, pattern.regex))
      pattern.first_line = in_quotes(line);
  }
  for (auto& metric : watchers_->metrics) metric.read(line);
  if (watchers_->nccl_tests) watchers_->nccl_tests->read_line(line);
  if (watchers_->site) watchers_->site->read(line);
}

void LogReader::feed(std::string_view piece) {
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
    start = end + 1;
    (end == next_feed ? next_feed : next_return) = piece.find(piece[end], start);
  }
  unfinished_line_ += piece.substr(start);
  if (unfinished_line_.size() >= longest_line) feed("\n");
}

LogFindings LogReader::finish() {
  feed("\n");
  LogFindings findings;
  for (const auto& pattern : watchers_->patterns) {
    if (pattern.wanted == pattern.first_line.has_value()) continue;
    findings.failures.push_back(
        pattern.first_line
            ? fmt::format("the log must not match {}, and has {}",
                          in_quotes(pattern.regex.pattern()), *pattern.first_line)
            : fmt::format("no line of the log matches {}", in_quotes(pattern.regex.pattern())));
  }
  for (const auto& metric : watchers_->metrics) {
    if (metric.not_a_number) {
      findings.failures.push_back(
          fmt::format("the metric {} is {} in the log, which is not a finite number", metric.name,
                      *metric.not_a_number));
    } else if (metric.series.empty()) {
      findings.failures.push_back(
          fmt::format("the metric {} is missing: no line of the log matches {}", metric.name,
                      in_quotes(metric.regex.pattern())));
    } else {
      findings.metrics[metric.name] = metric.series.result();
    }
  }
  if (watchers_->nccl_tests) watchers_->nccl_tests->add_to(findings);
  if (watchers_->site) watchers_->site->add_to(findings);
  return findings;
}

}  // namespace hpclaunch::metrics
