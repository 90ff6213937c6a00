#include "metrics/rank_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <set>

#include "text/strings.hpp"

namespace hpclaunch::metrics {
namespace {

/// These bound the memory. Past them, lines count as naming no rank, and old values are dropped.
constexpr std::size_t most_sources = 1 << 16;
constexpr std::int64_t most_local_ranks = 64;
constexpr std::size_t most_kept_values = 1 << 14;
/// A script's task count is not known, and is commonly one for each GPU.
constexpr std::size_t usual_tasks_per_node = 8;

/// What a program's own words say of a line, as in `rank 3, step 20: loss 1.5`.
struct LineCounters {
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> local_rank;
  std::uint64_t step = 0;
};

bool is_gap_before_counter(char c) {
  return c == ' ' || c == '=' || c == ':' || c == '#' || c == '[' || c == '(' || c == '"' ||
         c == '\'' || c == '\t';
}

/// `word` has only letters, in either case.
bool is_one_of(std::string_view word, std::initializer_list<std::string_view> names) {
  return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
    return std::equal(word.begin(), word.end(), name.begin(), name.end(),
                      [](char a, char b) { return (a | 0x20) == b; });
  });
}

/// `value` is the metric's own number, which is no counter.
LineCounters counters_in(std::string_view line, const Reading& value) {
  constexpr std::size_t searched = 400;
  line = line.substr(0, searched);
  LineCounters found;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (!is_digit(line[at])) continue;
    const auto begin = at;
    while (is_digit(char_at(line, at)) ||
           (char_at(line, at) == '.' && is_digit(char_at(line, at + 1))))
      ++at;
    if (begin >= value.begin && begin < value.end) continue;
    auto word_end = begin;
    while (is_gap_before_counter(char_at(line, word_end - 1))) --word_end;
    auto word_begin = word_end;
    while (is_letter(char_at(line, word_begin - 1))) --word_begin;
    const bool is_fraction = char_at(line, at) == '/' && is_digit(char_at(line, at + 1));
    if (word_begin == word_end && !is_fraction) continue;
    const auto digits = line.substr(begin, at - begin);
    const auto word = line.substr(word_begin, word_end - word_begin);
    const auto lead = line.substr(0, word_begin);
    if (is_one_of(word, {"rank", "worker"})) {
      const bool is_local = lead.ends_with("local_") || lead.ends_with("local ");
      auto& rank = is_local ? found.local_rank : found.rank;
      if (!rank) rank = text::parse_digits(digits);
    } else if (word.empty() ||
               (is_one_of(word, {"step", "steps", "iter", "iteration", "it", "epoch", "batch",
                                 "update"}) &&
                // `ms/step: 12` is a time.
                !lead.ends_with('/') && !lead.ends_with("per ") && !lead.ends_with("per_"))) {
      found.step = (found.step * 31 + std::hash<std::string_view>()(digits)) | 1U;
    }
  }
  return found;
}

}  // namespace

RankValues::RankValues(Metric::Reduce reduce, const Expectation& limits, JobSize size)
    : wants_first_(reduce == Metric::Reduce::first),
      limits_(limits),
      size_(size),
      writers_(std::max({size.tasks, size.nodes, std::size_t{1}})) {}

void RankValues::add(const Reading& reading, std::string_view line, const RankPrefix& prefix) {
  const auto counters = counters_in(line, reading);
  const auto rank = prefix.rank.value_or(counters.rank.value_or(-1));
  auto local_rank = prefix.local_rank.value_or(counters.local_rank.value_or(-1));
  if (local_rank >= most_local_ranks) local_rank = -1;
  const Value value{reading.value, counters.step};
  if (prefix.label && highest_label_ < 0) with_labels_ = without_labels_;
  add_to(without_labels_, {rank, local_rank}, value);
  if (prefix.label) {
    labels_only_rise_ = labels_only_rise_ && *prefix.label > highest_label_;
    highest_label_ = std::max(highest_label_, *prefix.label);
    // Within one task, any other number tells its processes apart.
    add_to(with_labels_, {*prefix.label, std::max(rank, local_rank)}, value);
  } else if (highest_label_ >= 0) {
    add_to(with_labels_, {rank, local_rank}, value);
  }
}

void RankValues::add_to(Sources& sources, Sources::key_type key, Value value) const {
  if (sources.size() >= most_sources && !sources.contains(key)) key = {-1, -1};
  auto& source = sources[key];
  const auto most = key.first >= 0 || writers_ == 1 ? 1 : std::max(most_kept_values, writers_);
  if (wants_first_ && source.size() >= most) return;
  // Old values go in bulk, a whole number for each task.
  if (most == 1) source.clear();
  if (source.size() >= 2 * most)
    source.erase(source.begin(),
                 source.begin() + static_cast<std::ptrdiff_t>(most - most % writers_));
  source.push_back(value);
}

bool RankValues::labels_are_ranks() const {
  if (highest_label_ < 0) return false;
  const auto highest = static_cast<std::size_t>(highest_label_);
  if (size_.tasks > 0) return highest < size_.tasks;
  return !labels_only_rise_ || highest < writers_ * usual_tasks_per_node;
}

bool RankValues::misses_limit(double value) const {
  return value < limits_.min.value_or(-HUGE_VAL) || value > limits_.max.value_or(HUGE_VAL);
}

/// Higher is worse. With no side to go by, what is far from `usual` is.
double RankValues::badness(double value, double usual) const {
  if (limits_.min && limits_.max) return std::max(*limits_.min - value, value - *limits_.max);
  if (limits_.max) return value;
  if (limits_.min) return -value;
  const auto better = limits_.history.value_or(HistoryLimit{}).better;
  if (better == HistoryLimit::Better::lower) return value;
  if (better == HistoryLimit::Better::higher) return -value;
  return std::abs(value - usual);
}

/// The values that may be some task's first or last.
std::vector<double> RankValues::ends_of(const Source& source) const {
  // The last line is some task's last, so the others' have the same step number.
  const auto& end = wants_first_ ? source.front() : source.back();
  std::vector<double> values;
  for (const auto& one : source) {
    if (one.step == end.step) values.push_back(one.value);
  }
  if (values.size() <= writers_) return values;
  return wants_first_ ? std::vector{end.value} : last_of_each_task(values);
}

/// Nothing in the lines tells whose they are, and there are more of them than tasks. The order of
/// the values still tells a run that improves, whether one task prints or all, from one in which a
/// task ends badly.
std::vector<double> RankValues::last_of_each_task(const std::vector<double>& values) const {
  const auto count = values.size();
  const bool all_print_alike = count % writers_ == 0;
  // A run that starts within its limits is not converging, so a miss near its end is a task's own.
  const bool starts_well = (limits_.min || limits_.max) && !misses_limit(values.front());
  const auto last_few = values.end() - static_cast<std::ptrdiff_t>(writers_);
  if (starts_well && std::any_of(last_few, values.end(), [&](double v) { return misses_limit(v); }))
    return {last_few, values.end()};
  // A script's tasks, each printing once.
  if (size_.tasks == 0 && all_print_alike && count <= writers_ * usual_tasks_per_node &&
      starts_well)
    return values;

  // Buffered output comes one task after another, each starting near where the first did.
  const auto each = count / writers_;
  std::vector<double> ends{values.back()};
  for (auto at = each; all_print_alike && at < count; at += each) {
    if (10 * std::abs(values[at] - values[0]) >= std::abs(values[at] - values[at - 1])) break;
    ends.push_back(values[at - 1]);
  }
  if (ends.size() < writers_) ends.resize(1);

  // Deal the values to as few tasks as can each improve throughout. A value that fits no task is a
  // setback, which counts if it is among the last.
  const auto badness_of = [&](double value) { return badness(value, values.back()); };
  std::multiset<double> latest;
  bool met_limits = false;
  for (std::size_t at = 0; at < count; ++at) {
    const double bad = badness_of(values[at]);
    if (const auto improved = latest.upper_bound(bad); improved != latest.end()) {
      latest.erase(improved);
    } else if (latest.size() == writers_) {
      latest.erase(std::prev(latest.end()));
      if (at + writers_ >= count && (all_print_alike || met_limits)) ends.push_back(values[at]);
    }
    latest.insert(bad);
    met_limits = met_limits || !misses_limit(values[at]);
  }
  if (!all_print_alike) return ends;
  // Of N tasks, one ends no better than the Nth best value.
  auto sorted = values;
  const auto nth = sorted.begin() + std::ssize(latest) - 1;
  std::nth_element(sorted.begin(), nth, sorted.end(),
                   [&](double a, double b) { return badness_of(a) < badness_of(b); });
  ends.push_back(*nth);
  return ends;
}

RankValues::Worst RankValues::worst() const {
  std::vector<std::pair<double, Sources::key_type>> ends;
  for (const auto& [key, source] : labels_are_ranks() ? with_labels_ : without_labels_) {
    for (const double value : ends_of(source)) ends.emplace_back(value, key);
  }
  std::sort(ends.begin(), ends.end());
  const double median = ends[(ends.size() - 1) / 2].first;
  const auto better = limits_.history.value_or(HistoryLimit{}).better;
  const auto order = [&](double value) {
    // Among values within the fixed limits, the baseline's side decides.
    const bool misses = misses_limit(value);
    if (!misses && better == HistoryLimit::Better::lower) return std::pair(false, value);
    if (!misses && better == HistoryLimit::Better::higher) return std::pair(false, -value);
    return std::pair(misses, badness(value, median));
  };
  const auto& [value, key] = *std::max_element(
      ends.begin(), ends.end(),
      [&](const auto& a, const auto& b) { return order(a.first) < order(b.first); });
  if (!misses_limit(value) || ends.front().first == ends.back().first) return {value};
  if (key.first >= 0) return {value, fmt::format("rank {}", key.first)};
  return {value, key.second >= 0 ? fmt::format("local rank {}", key.second)
                                 : "the worst of several tasks; srun --label tells which"};
}

}  // namespace hpclaunch::metrics
