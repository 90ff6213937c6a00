// Compares each part's speed with its peers'. Speeds and losses in this file are natural
// logarithms, so a loss of 0.1 is about 10%.
#include <fmt/format.h>

#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "flags/quantiles.hpp"
#include "flags/workloads.hpp"
#include "nodes/part_peers.hpp"

namespace hpclaunch::nodes {
namespace {

/// The smallest loss that counts. Good GPUs of one model differ by several percent at their power
/// limit.
constexpr double least_part_loss = 0.1;
/// However much the parts of a type differ, one that steadily loses this much is slow.
constexpr double widest_part_spread = 0.25;
/// The smallest loss that counts where nodes compete for one host's cores: ln 4, a factor of four.
constexpr double loss_on_a_shared_host = 1.4;
/// A part with a slow run is retested if its other runs lose this share of the tolerance.
constexpr double near_miss = 0.8;
/// The fewest parts that it takes to tell which speed is the normal one.
constexpr std::size_t fewest_peers = 3;
/// The median distance of normal values from their centre, in standard deviations.
constexpr double median_deviation = 0.6745;

/// One part's speeds in one metric.
struct PartSeries {
  int node = 0;
  const PartReading* part = nullptr;
  std::vector<double> speeds{};
  double median = 0;
  /// What its peers give.
  double usual = 0;
  /// False when its peers may be faster by design.
  bool has_true_peers = true;
  std::vector<double> bad_speeds{};
  NodeVerdict verdict = NodeVerdict::healthy;

  [[nodiscard]] Counts counts() const {
    return {static_cast<int>(speeds.size() - bad_speeds.size()),
            static_cast<int>(bad_speeds.size())};
  }
};

class SpeedJudge {
 public:
  SpeedJudge(PartGroup& group, const PartMetric& metric) : group_(group), metric_(metric) {}

  void judge() {
    collect();
    if (all_.empty()) return note_absence();
    doubt_nodes_that_lack_parts();
    list_parts();
    find_usual_speeds();
    tolerance_ = find_tolerance();
    follow_a_fast_minority();
    if (!apply_expectations()) return;
    mark_slow_parts();
    std::map<int, std::vector<const PartSeries*>> slow_pairs;
    for (const auto& series : all_) {
      if (series.verdict == NodeVerdict::healthy) continue;
      if (series.part->peer.empty()) {
        report(series, *series.part, "");
      } else {
        slow_pairs[series.node].push_back(&series);
      }
    }
    for (auto& [node, pairs] : slow_pairs) report_pairs(node, std::move(pairs));
  }

 private:
  using Place = std::pair<std::string_view, std::string_view>;

  static Place place_of(const PartReading& part) { return {part.part, part.peer}; }

  void collect() {
    const std::string name = metric_.name;
    for (const auto& [node, runs] : group_.runs) {
      std::map<Place, std::size_t> known;
      for (const auto* run : runs) {
        if (run->verdict != Verdict::passed) continue;
        series_counts_.try_emplace(node, 0);
        for (const auto& reading : run->readings) {
          const auto value = reading.metrics.find(name);
          if (value == reading.metrics.end() || !(value->second > 0)) continue;
          const auto [entry, is_new] = known.try_emplace(place_of(reading), all_.size());
          if (is_new) all_.push_back({node, &reading});
          all_[entry->second].speeds.push_back(std::log(value->second));
          series_counts_[node] = known.size();
        }
      }
    }
    for (auto& series : all_) series.median = median_of(series.speeds);
  }

  void note_absence() {
    const bool is_of_one_gpu =
        group_.settings.on_gpus && metric_.peers == PeerRule::same_place && group_.test.ranks == 1;
    if (!series_counts_.empty() && !is_of_one_gpu)
      group_.notes.push_back(
          fmt::format("{} could not measure {}", group_.test.name, metric_.name));
  }

  void doubt_nodes_that_lack_parts() {
    std::vector<double> counts;
    counts.reserve(series_counts_.size());
    for (const auto& entry : series_counts_) counts.push_back(static_cast<double>(entry.second));
    const auto usual = static_cast<std::size_t>(quantile(counts, 0.5));
    for (const auto& [node, count] : series_counts_) {
      if (count >= usual) continue;
      group_.add(node, {}, NodeVerdict::inconclusive,
                 fmt::format("{} gave {} of {}, and {} on its peers", group_.test.name,
                             text::count_of(static_cast<std::int64_t>(count), "value"),
                             metric_.name, usual),
                 "read the warnings in " + log_of(*group_.runs.at(node).back()));
    }
  }

  void list_parts() {
    std::map<std::pair<int, std::string_view>, const PartSeries*> slowest;
    for (const auto& series : all_) {
      auto& least = slowest[{series.node, series.part->part}];
      if (least == nullptr || series.median < least->median) least = &series;
    }
    for (const auto& [key, series] : slowest) {
      group_.parts.push_back({.node = group_.fleet.nodes[key.first].name,
                              .name = series->part->part,
                              .bus_id = series->part->bus_id,
                              .metrics = {{metric_.name, std::exp(series->median)}}});
    }
  }

  void find_usual_speeds() {
    std::vector<double> medians;
    std::map<Place, std::vector<double>> by_place;
    for (const auto& series : all_) {
      medians.push_back(series.median);
      if (metric_.peers == PeerRule::same_place)
        by_place[place_of(*series.part)].push_back(series.median);
    }
    typical_ = quantile(medians, 0.5);
    std::map<Place, double> usual;
    for (const auto& [place, values] : by_place) {
      if (values.size() >= fewest_peers) usual[place] = quantile(values, 0.5);
    }
    for (auto& series : all_) {
      const auto own = usual.find(place_of(*series.part));
      series.usual = own == usual.end() ? typical_ : own->second;
      series.has_true_peers = by_place.empty() || own != usual.end();
    }
  }

  /// The loss at which a run counts as slow. It allows for the noise from run to run, which more
  /// runs overcome, and the lasting differences between good parts, which they do not.
  [[nodiscard]] double find_tolerance() const {
    std::vector<double> steps;
    // How far each part is ahead of its peers. The spread is taken from these alone, so that slow
    // parts cannot widen it.
    std::vector<double> leads;
    std::vector<double> runs;
    for (const auto& series : all_) {
      for (std::size_t i = 1; i < series.speeds.size(); ++i)
        steps.push_back(std::abs(series.speeds[i] - series.speeds[i - 1]));
      if (series.median > series.usual) leads.push_back(series.median - series.usual);
      runs.push_back(static_cast<double>(series.speeds.size()));
    }
    const auto variance = [](const std::vector<double>& distances) {
      return distances.empty() ? 0 : std::pow(percentile(distances, 0.5) / median_deviation, 2);
    };
    const double noise = variance(steps) / 2;
    const double noise_of_median = noise * std::min(1.3 / quantile(runs, 0.5), 1.0);
    const double lasting = std::max(variance(leads) - noise_of_median, 0.0);
    // The slowest of N good parts is about sqrt(2 ln N) deviations below the centre, and its
    // own runs scatter around that.
    const double slowest = std::sqrt(2 * lasting * std::log(static_cast<double>(all_.size())));
    const double spread = slowest + std::max(1.5 * std::sqrt(lasting), 2 * std::sqrt(noise));
    const bool shares_host =
        group_.fleet.expected_speeds[group_.fleet.nodes[all_.front().node].type].shares_host;
    return std::max({shares_host ? loss_on_a_shared_host : least_part_loss, 2.6 * std::sqrt(noise),
                     std::min(spread, widest_part_spread)});
  }

  /// When a fifth of the parts are far ahead, the rest are slow, or else other hardware than Slurm
  /// knows of. They are then compared with those ahead, but not blamed.
  void follow_a_fast_minority() {
    std::vector<double> leads;
    for (const auto& series : all_) {
      if (series.has_true_peers && series.median - series.usual > tolerance_)
        leads.push_back(series.median - series.usual);
    }
    if (leads.size() < 2 || 5 * leads.size() < all_.size()) return;
    const double lead = percentile(leads, 0.5);
    typical_ += lead;
    for (auto& series : all_) {
      series.usual += lead;
      series.has_true_peers = false;
    }
  }

  [[nodiscard]] std::optional<double> expected(const std::map<std::string, double>& speeds) const {
    const auto found = speeds.find(metric_.name);
    if (found == speeds.end() || !(found->second > 0)) return std::nullopt;
    return std::log(found->second);
  }

  void doubt_all(const std::string& words, const char* next_step) {
    for (const auto& [node, count] : series_counts_) {
      if (count > 0) group_.add(node, {}, NodeVerdict::inconclusive, words, next_step);
    }
  }

  /// Holds the type to its baseline and floor. False when single parts cannot be judged.
  bool apply_expectations() {
    group_.typical[metric_.name] = std::exp(typical_);
    const auto baseline = expected(group_.settings.baseline);
    floor_ = expected(group_.settings.floors);
    if (all_.size() < fewest_peers && !baseline && !floor_) {
      doubt_all(fmt::format("too few of its type ran {} to judge its speed", group_.test.name),
                "check more, or give a baseline");
      return false;
    }
    const bool misses_floor = floor_ && typical_ < *floor_;
    if (misses_floor || (baseline && typical_ < *baseline - tolerance_)) {
      doubt_all(fmt::format("its whole type is slow: {} is {}, against a {} of {}", metric_.name,
                            figure(typical_), misses_floor ? "floor" : "baseline",
                            figure(misses_floor ? floor_.value_or(0) : baseline.value_or(0))),
                "");
      if (misses_floor) floor_.reset();
    }
    if (tolerance_ > 0.22) {
      group_.notes.push_back(
          fmt::format("{} varies so widely that a part may have to lose {:.0f}% to count as slow",
                      metric_.name, std::min(100 * (1 - std::exp(-tolerance_)), 99.0)));
    }
    return true;
  }

  void mark_slow_parts() {
    PeerCounts peers;
    for (auto& series : all_) {
      for (const double speed : series.speeds) {
        if (speed < series.usual - tolerance_ || (floor_ && speed < *floor_))
          series.bad_speeds.push_back(speed);
      }
      peers.add(series.counts());
    }
    // Speed needs higher odds than other faults, since each part has several speeds. `to_doubt`
    // grows with the check too, or a large check would always end with some parts in doubt.
    const double to_blame = peers.odds_to_blame() + 2;
    const double to_doubt = to_blame - 6;
    for (auto& series : all_) {
      const auto own = series.counts();
      if (own.bad == 0) continue;
      const double odds = Luck::of_slowness(peers.besides(own)).odds(own);
      const bool is_suspect = odds >= odds_to_suspect;
      if (odds >= to_blame) {
        const bool is_sure = series.has_true_peers || (floor_ && series.median < *floor_);
        series.verdict = !is_sure                 ? NodeVerdict::inconclusive
                         : own.bad < 3 * own.good ? NodeVerdict::intermittent
                                                  : NodeVerdict::slow;
      } else if (own.good < own.bad * (is_suspect ? 3 : 2)) {
        group_.in_doubt.insert(series.node);
        if (own.bad >= own.good || (odds >= to_doubt && own.bad >= 2))
          series.verdict = NodeVerdict::inconclusive;
      } else if (own.good < 4 * own.bad && series.median < series.usual - near_miss * tolerance_) {
        group_.in_doubt.insert(series.node);
      }
    }
  }

  static std::string figure(double speed) { return text::rounded(std::exp(speed)); }

  /// `extent` says how many pairs the series stands for, if more than its own.
  void report(const PartSeries& series, const PartReading& part, const std::string& extent) {
    const double speed = median_of(series.bad_speeds);
    auto words =
        fmt::format("{} {} {}{}, peers {}", metric_.label, figure(speed),
                    workload::find_metric(metric_.name)->unit, extent, figure(series.usual));
    if (floor_ && speed < *floor_) words += ", floor " + figure(*floor_);
    if (series.verdict != NodeVerdict::slow) words += ", " + share_of_runs(series.counts());
    const char* step = group_.settings.on_gpus ? metric_.gpu_step : metric_.cpu_step;
    if (series.verdict == NodeVerdict::inconclusive) {
      words += series.has_true_peers ? ", too few to decide" : ", which may be by design";
      step = series.has_true_peers ? "check it again" : "check more nodes, or give a floor";
    }
    group_.add(series.node, part, series.verdict, words, step);
  }

  /// A GPU with bad links slows all its pairs, and a bad NVSwitch those of all GPUs. Each is one
  /// finding, which blames no partner.
  void report_pairs(int node, std::vector<const PartSeries*> slow) {
    std::map<std::string, std::size_t> pairs_of;
    // `all_` is sorted by node.
    for (auto series = std::ranges::lower_bound(all_, node, {}, &PartSeries::node);
         series != all_.end() && series->node == node; ++series) {
      ++pairs_of[series->part->part];
      if (series->part->peer != series->part->part) ++pairs_of[series->part->peer];
    }
    const auto gravest = [](const std::vector<const PartSeries*>& pairs) {
      return *std::ranges::max_element(pairs, {}, [](const PartSeries* pair) {
        return std::pair(is_bad(pair->verdict), pair->verdict == NodeVerdict::slow);
      });
    };
    const auto extent = [](std::size_t count, std::size_t all) {
      return fmt::format(" in {} of its {} pairs", count, all);
    };
    const std::size_t all = series_counts_.at(node);
    while (!slow.empty()) {
      std::map<std::string, std::vector<const PartSeries*>> by_gpu;
      for (const auto* pair : slow) {
        by_gpu[pair->part->part].push_back(pair);
        if (pair->part->peer != pair->part->part) by_gpu[pair->part->peer].push_back(pair);
      }
      const auto most = std::ranges::max_element(
          by_gpu, {}, [](const auto& entry) { return entry.second.size(); });
      const auto& gpu = most->first;
      const auto& own = most->second;
      if (own.size() < slow.size() && 2 * slow.size() > all)
        return report(*gravest(slow), {}, extent(slow.size(), all));
      const bool is_rivalled = std::ranges::any_of(
          by_gpu, [&](const auto& other) { return other.first != gpu && other.second == own; });
      if (is_rivalled || 2 * own.size() < pairs_of[gpu]) break;
      report(*gravest(own), {.part = gpu, .bus_id = bus_id_of(node, gpu)},
             extent(own.size(), pairs_of[gpu]));
      std::erase_if(slow,
                    [&](const PartSeries* pair) { return std::ranges::count(own, pair) > 0; });
    }
    for (const auto* pair : slow) report(*pair, *pair->part, "");
  }

  [[nodiscard]] std::string bus_id_of(int node, const std::string& gpu) const {
    for (const auto* run : group_.runs.at(node)) {
      const auto found = std::ranges::find(run->readings, gpu, &PartReading::part);
      if (found != run->readings.end()) return found->bus_id;
    }
    return {};
  }

  PartGroup& group_;
  const PartMetric& metric_;
  std::vector<PartSeries> all_;
  /// For each node with a run that passed: how many of `all_` are its own.
  std::map<int, std::size_t> series_counts_;
  double typical_ = 0;
  double tolerance_ = 0;
  std::optional<double> floor_;
};

}  // namespace

void judge_speeds(PartGroup& group) {
  for (const auto& metric : group.test.metrics) SpeedJudge(group, metric).judge();
}

}  // namespace hpclaunch::nodes
