#include "verdict/metrics/rank_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

namespace hpclaunch::metrics {
namespace {

/// These bound the memory. Past them, lines count as naming no rank, and old values are dropped.
constexpr std::size_t most_sources = 1 << 16;
constexpr std::int64_t most_local_ranks = 64;
constexpr std::size_t most_kept_values = 1 << 14;
constexpr std::size_t most_kept_of_one_rank = 64;
/// More numbered names than this, or more lines in an epoch, are one worker's progress.
constexpr std::size_t most_workers_per_task = 16;
/// A script's task count is not known, and is commonly one for each GPU.
constexpr std::size_t usual_tasks_per_node = 8;

}  // namespace

RankValues::RankValues(Metric::Reduce reduce, const Expectation& limits, JobSize size)
    : wants_first_(reduce == Metric::Reduce::first),
      limits_(limits),
      size_(size),
      writers_(std::max({size.tasks, size.nodes, std::size_t{1}})) {}

void RankValues::add(double number, const LineOrigin& origin, const RankPrefix& prefix,
                     std::uint64_t line) {
  const auto rank = prefix.rank.value_or(origin.rank.value_or(-1));
  auto local_rank = prefix.local_rank.value_or(origin.local_rank.value_or(-1));
  if (local_rank >= most_local_ranks) local_rank = -1;
  const Value value{number, origin.step, origin.is_finer_than_epoch, line};
  if (!wants_first_ || !end_) end_ = value;
  if (!origin.worker.empty() && workers_.size() <= writers_ * most_workers_per_task) {
    const auto kept = workers_.try_emplace(origin.worker, value).first;
    if (!wants_first_) kept->second = value;
  }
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
  const auto most = key.first >= 0 ? most_kept_of_one_rank : std::max(most_kept_values, writers_);
  // Of one line's values for a step, only one is its worker's first or last.
  const bool is_redrawn = !source.empty() && source.back().line == value.line &&
                          source.back().step == value.step && value.step != 0;
  if (wants_first_ && (is_redrawn || source.size() >= most)) return;
  if (is_redrawn) source.pop_back();
  // Old values go in bulk, a whole number for each task.
  if (source.size() >= 2 * most)
    source.erase(source.begin(),
                 source.begin() +
                     static_cast<std::ptrdiff_t>(key.first >= 0 ? most : most - most % writers_));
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
std::vector<double> RankValues::ends_of(const Source& source, std::size_t writers) const {
  // The last line is some task's last, so the others' have the same step number.
  const auto& end = wants_first_ ? source.front() : source.back();
  std::vector<double> values;
  for (const auto& one : source) {
    if (one.step == end.step) values.push_back(one.value);
  }
  // One task may have many workers, as under torchrun.
  const auto most = end.step == 0 ? writers : writers * most_workers_per_task;
  if (end.is_finer_than_epoch || values.size() <= most) return values;
  return wants_first_ || writers == 1 ? std::vector{end.value} : last_of_each_task(values);
}

/// Whether this is the only rank that the log names, and the lines that name none are its later
/// ones. That holds for rank 0, which reports for all, and for a number too high to be a rank.
bool RankValues::goes_on_unnamed(const Sources& sources, Sources::key_type key) const {
  const bool is_in_task = &sources == &with_labels_ || key.first < 0;
  const auto rank = is_in_task ? key.second : key.first;
  const auto unnamed = sources.find({is_in_task ? key.first : -1, -1});
  if (rank < 0 || unnamed == sources.end()) return false;
  if (rank > 0 && static_cast<std::size_t>(rank) < writers_ * usual_tasks_per_node) return false;
  const auto own = sources.find(key);
  const auto after = std::next(own);
  if (std::next(unnamed) != own ||
      (after != sources.end() && (!is_in_task || after->first.first == key.first)))
    return false;
  return !wants_first_ && unnamed->second.back().line > own->second.back().line &&
         (own->second.back().step == 0 || own->second.back().step != unnamed->second.back().step);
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
  std::vector<std::pair<double, std::string>> ends;
  const auto& sources = labels_are_ranks() ? with_labels_ : without_labels_;
  for (const auto& [key, source] : sources) {
    if (goes_on_unnamed(sources, key)) continue;
    const auto whose = key.first >= 0    ? fmt::format("rank {}", key.first)
                       : key.second >= 0 ? fmt::format("local rank {}", key.second)
                                         : "";
    for (const double value : ends_of(source, key.first >= 0 ? 1 : writers_))
      ends.emplace_back(value, whose);
  }
  if (end_ && workers_.size() > 1 && workers_.size() <= writers_ * most_workers_per_task) {
    for (const auto& [name, kept] : workers_) {
      if (kept.step != end_->step) continue;
      const auto same =
          std::find_if(ends.begin(), ends.end(),
                       [number = kept.value](const auto& end) { return end.first == number; });
      if (same == ends.end()) {
        ends.emplace_back(kept.value, name);
      } else if (same->second.empty()) {
        same->second = name;
      }
    }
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
  const auto& [value, whose] = *std::max_element(
      ends.begin(), ends.end(),
      [&](const auto& a, const auto& b) { return order(a.first) < order(b.first); });
  if (!misses_limit(value) || ends.front().first == ends.back().first) return {value};
  if (!whose.empty()) return {value, whose};
  return {value, writers_ > 1 ? "the worst of several tasks; srun --label tells which"
                              : "the worst of several lines with the same step"};
}

}  // namespace hpclaunch::metrics
