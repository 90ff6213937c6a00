// The network's last test: one allreduce over all sound nodes, which finds what no pair shows.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "nodes/network_evidence.hpp"

namespace hpclaunch::nodes {
namespace {

class Collectives : public NetworkJudge {
 public:
  Collectives(const NetworkState& state, std::vector<bool> is_sound)
      : state_(state), is_sound_(std::move(is_sound)) {
    for (int index = 0; index < std::ssize(state.tests); ++index) {
      const auto& test = state.tests[index];
      if (test.network != &collective_test || !is_evidence(test)) continue;
      for (const int node : test.members()) tests_of_[node].push_back(index);
    }
  }

  /// One collective over each of `teams_of`, split evenly where one job cannot hold the whole team.
  /// A collective that broke is repeated once.
  [[nodiscard]] std::vector<TestTarget> plan() const override {
    auto takes_part = is_sound_;
    for (int node = 0; node < std::ssize(takes_part); ++node) {
      const auto own = tests_of_.find(node);
      const bool is_done =
          own != tests_of_.end() &&
          (own->second.size() > 1 || !is_broken(state_.tests[own->second.front()]));
      if (is_done || !state_.is_available[node] || state_.largest_job[node] < 3)
        takes_part[node] = false;
    }
    std::vector<TestTarget> targets;
    for (const auto& team : teams_of(state_.fleet, takes_part)) {
      auto most = std::ssize(team);
      for (const int node : team) most = std::min<std::ptrdiff_t>(most, state_.largest_job[node]);
      const auto shares = (std::ssize(team) + most - 1) / most;
      for (std::ptrdiff_t share = 0; share < shares; ++share) {
        const auto first = team.begin() + std::ssize(team) * share / shares;
        const auto end = team.begin() + std::ssize(team) * (share + 1) / shares;
        if (end - first < 3) continue;
        auto& target = targets.emplace_back(TestTarget{.first = first[0], .second = first[1]});
        target.network = &collective_test;
        target.others.assign(first + 2, end);
      }
    }
    return targets;
  }

  void report_on(const NetworkReport& out) const override {
    std::set<std::vector<int>> histories;
    for (const auto& [node, tests] : tests_of_) histories.insert(tests);
    for (const auto& tests : histories) {
      const auto& first = state_.tests[tests.front()];
      const auto& last = state_.tests[tests.back()];
      const auto names = names_of(state_.fleet, last.members());
      const auto what = fmt::format("an allreduce over all of {}", HostList{names}.to_string());
      const double pair_speed =
          state_.scores.thresholds[state_.fleet.nodes[last.first].type][pair_metric].typical;
      if (is_broken(last) && tests.size() > 1) {
        out.report.fabric.push_back(
            {{},
             names,
             fmt::format(
                 "an allreduce over all of them broke twice, though each is good in pairs: {}: "
                 "check each half by itself",
                 last.reason),
             out.places_of(tests)});
      } else if (is_broken(first)) {
        out.report.notes.push_back(fmt::format("{} broke once: {}", what, first.reason));
      } else if (speed_of(last) < pair_speed / 4 &&
                 !state_.fleet.expected_speeds[state_.fleet.nodes[last.first].type].shares_host) {
        out.report.notes.push_back(fmt::format("{} reaches {:.3g} GB/s, and a pair {:.3g}", what,
                                               speed_of(last), pair_speed));
      }
    }
  }

 private:
  const NetworkState& state_;
  std::vector<bool> is_sound_;
  /// By node: its collectives that ran, in order.
  std::map<int, std::vector<int>> tests_of_;
};

}  // namespace

constexpr NetworkTest collective_test{.name = "collective",
                                      .metric = "all_busbw",
                                      .words = "over all nodes",
                                      .most_rounds = 3,
                                      .judge = make_judge<Collectives>};

}  // namespace hpclaunch::nodes
