#include "nodes/scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <optional>
#include <set>
#include <utility>

#include "nodes/groups.hpp"
#include "nodes/odds.hpp"

namespace hpclaunch::nodes {
namespace {

/// Ways for a test to go badly, each with its own luck. A broken test counts for all.
enum Flaw { any_flaw, very_slow, stall, breakage };
constexpr std::array all_flaws{any_flaw, very_slow, stall, breakage};
template <class T>
using ByFlaw = std::array<T, all_flaws.size()>;

/// One member of a bad pair takes the blame when its odds are this much worse: 4.5 to 1.
constexpr double odds_to_take_blame = 1.5;

/// Crossings and other pairs share their luck.
Figure kind_of(Figure figure) { return std::min(figure, pair_busbw); }

class Scales {
 public:
  Scales(const Fleet& fleet, const std::vector<TestResult>& tests)
      : fleet_(fleet), tests_(tests), is_explained_(tests.size()) {}

  NodeScores weigh() {
    evidence_.yardsticks = make_thresholds(fleet_, tests_, &TestResult::figures);
    evidence_.mean_yardsticks = make_thresholds(fleet_, tests_, &TestResult::means);
    evidence_.tail_yardsticks = make_thresholds(fleet_, tests_, &TestResult::tails);
    evidence_.records.resize(fleet_.nodes.size());
    mark_tests();
    evidence_.fleet = with_inferred_switches(fleet_, tests_, testimony());
    // Bad nodes are taken out before switches are judged, and bad switches before nodes are.
    judge_nodes();
    evidence_.faults = find_switch_faults(evidence_.fleet, tests_, testimony());
    for (const auto& fault : evidence_.faults) excuse_tests(fault);
    if (!evidence_.faults.empty()) judge_nodes();
    evidence_.votes = poll_switches(evidence_.fleet, tests_, testimony());
    return std::move(evidence_);
  }

 private:
  [[nodiscard]] int type_of(int node) const { return fleet_.nodes[node].type; }

  [[nodiscard]] bool is_bad_test(int index) const {
    return is_broken(tests_[index]) || std::ranges::any_of(evidence_.marks[index], &Mark::is_bad);
  }

  /// The test is good or bad for this figure.
  [[nodiscard]] bool speaks_of(int index, Figure figure) const {
    const auto& test = tests_[index];
    if (test.is_one_way || is_explained_[index]) return false;
    if (is_broken(test)) return figure == main_figure(fleet_, test);
    return test.verdict == Verdict::passed && test.figures[figure] > 0;
  }

  [[nodiscard]] bool has_flaw(int index, Figure figure, Flaw flaw) const {
    const auto& mark = evidence_.marks[index][figure];
    return is_broken(tests_[index]) ||
           ByFlaw<bool>{mark.is_bad(), mark.is_very_slow, mark.has_stalled, false}[flaw];
  }

  [[nodiscard]] Mark mark_for(const TestResult& test, Figure figure) const {
    const int type = type_of(test.first);
    const auto falls_short = [&](double value, const Thresholds& all) {
      return value > 0 && value < all[type][figure].limit(test.round);
    };
    const auto& own = evidence_.yardsticks[type][figure];
    const double value = test.figures[figure];
    const bool is_slow = falls_short(value, evidence_.yardsticks);
    return {
        .is_slow = is_slow,
        .is_very_slow = is_slow && value < own.limit(test.round) * own.ratio * own.ratio,
        .has_stalled = !is_slow && (falls_short(test.means[figure], evidence_.mean_yardsticks) ||
                                    falls_short(test.tails[figure], evidence_.tail_yardsticks)),
        .is_fast = value * own.ratio > own.typical};
  }

  /// Where nodes share a machine, release 0.1.0 let a test wait 10 ms for a CPU, and retested only
  /// what was slower still. Its tests have no means.
  [[nodiscard]] bool was_excused_by_its_release(const TestResult& test, Figure figure) const {
    if (test.means[figure] > 0 || !fleet_.standards[type_of(test.first)].shares_host) return false;
    return std::ranges::none_of(test.members(), [&](int node) {
      return std::ranges::count_if(evidence_.records[node].tests, [&](int other) {
               return tests_[other].figures[figure] > 0;
             }) > 1;
    });
  }

  void mark_tests() {
    for (int index = 0; index < std::ssize(tests_); ++index) {
      for (const int node : tests_[index].members()) evidence_.records[node].tests.push_back(index);
    }
    evidence_.marks.resize(tests_.size());
    passers_.resize(fleet_.standards.size());
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      for (const auto figure : all_figures) {
        if (is_broken(test) || !speaks_of(index, figure)) continue;
        if (!was_excused_by_its_release(test, figure))
          evidence_.marks[index][figure] = mark_for(test, figure);
        auto& passers = passers_[type_of(test.first)];
        if (figure == lookup_bw && !evidence_.marks[index][figure].is_slow && passers.size() < 2)
          passers.insert(test.first);
      }
    }
  }

  /// It is accused, or keeps failing with good partners on its own switch.
  [[nodiscard]] bool has_own_fault(int node) const {
    const auto& record = evidence_.records[node];
    const auto is_local = [&](int test) {
      return main_figure(evidence_.fleet, tests_[test]) == pair_busbw && is_firm(test, node);
    };
    return record.is_accused() ||
           (record.is_in_doubt(pair_busbw) &&
            std::ranges::count_if(record.tallies[pair_busbw].bad, is_local) > 1);
  }

  [[nodiscard]] std::vector<PathResult> testimony() const {
    std::vector<PathResult> all(tests_.size(), PathResult::nothing);
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || !speaks_of(index, main_figure(fleet_, test)) || test.culprit != none ||
          has_own_fault(test.first) || has_own_fault(test.second))
        continue;
      all[index] = is_bad_test(index) ? PathResult::bad : PathResult::good;
    }
    return all;
  }

  /// Also those of nodes that had no vote.
  void excuse_tests(const SwitchFault& fault) {
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || !is_bad_test(index) || test.culprit != none) continue;
      for (const int top : fault.switches) {
        const bool holds_first = evidence_.fleet.is_below(test.first, top);
        if (holds_first != evidence_.fleet.is_below(test.second, top) ||
            (holds_first && fault.is_also_inside))
          is_explained_[index] = true;
      }
    }
  }

  void judge_nodes() {
    for (auto& record : evidence_.records) record = {.tests = std::move(record.tests)};
    blamed_.clear();
    for (const auto& test : tests_) blamed_.push_back(test.culprit);
    // The second time, a partner is no longer marked down for the tests that a bad node spoiled.
    for (int pass = 0; pass < 2; ++pass) {
      tally();
      share_out_blame();
    }
    tally();
    evidence_.votes.assign(evidence_.fleet.switches.size(), {});
    evidence_.votes = poll_switches(evidence_.fleet, tests_, testimony());
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      for (auto& own : evidence_.records[node].tallies) {
        std::ranges::copy_if(own.bad, std::back_inserter(own.firm),
                             [&](int test) { return is_firm(test, node); });
      }
      if (!accuse_as_culprit(node) && !accuse_of_breaking(node)) accuse_of_slowness(node);
    }
  }

  void tally() {
    std::vector<ByFigure<bool>> is_suspect(fleet_.nodes.size());
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      auto& record = evidence_.records[node];
      const auto earlier = std::exchange(record.tallies, {});
      ByFigure<int> bad{};
      for (const int index : record.tests) {
        if (blamed_[index] != none && blamed_[index] != node) continue;
        for (const auto figure : all_figures) {
          if (!speaks_of(index, figure)) continue;
          auto& own = record.tallies[figure];
          own.was_wrong |= tests_[index].verdict == Verdict::wrong;
          own.was_fast |= evidence_.marks[index][figure].is_fast;
          if (has_flaw(index, figure, any_flaw)) {
            own.bad.push_back(index);
            ++bad[kind_of(figure)];
          } else {
            ++own.good;
          }
        }
      }
      for (const auto kind : {node_busbw, lookup_bw, pair_busbw}) {
        is_suspect[node][kind] =
            earlier[kind].odds > odds_to_suspect || (bad[kind] > 1 && record.good_for(kind) == 0);
      }
    }
    measure_luck(is_suspect);
    count_ailing_nodes();
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      auto& tallies = evidence_.records[node].tallies;
      for (const auto figure : all_figures) {
        const auto bad = bad_tests_for(node, figure, &Tally::bad);
        tallies[figure].odds = odds_against(node, figure, bad);
        if (!bad.empty())
          tallies[figure].owed = static_cast<double>(bad.size()) *
                                 luck_of(node, figure, any_flaw).price_of_a_bad_test();
      }
    }
  }

  /// A third of its pairs went badly. No value before it has had one.
  [[nodiscard]] std::optional<bool> is_ailing(int node) const {
    const auto& record = evidence_.records[node];
    const auto bad =
        std::ssize(record.tallies[pair_busbw].bad) + std::ssize(record.tallies[cross_busbw].bad);
    if (bad + record.good_for(pair_busbw) == 0) return std::nullopt;
    return 2 * bad >= record.good_for(pair_busbw);
  }

  void count_ailing_nodes() {
    ailing_.assign(evidence_.fleet.switches.size(), {});
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      const int leaf = evidence_.fleet.nodes[node].leaf;
      if (const auto own = is_ailing(node); own && leaf != none) ailing_[leaf].add(*own);
    }
  }

  /// More than three in four of the others on its switch do badly too.
  [[nodiscard]] bool has_ailing_neighbours(int node) const {
    const int leaf = evidence_.fleet.nodes[node].leaf;
    if (leaf == none) return false;
    auto others = ailing_[leaf];
    if (const auto own = is_ailing(node)) others.add(*own, -1);
    return others.bad > 3 * others.good;
  }

  /// Counts the flaws in the tests of those that are not suspects, or they would hide each other.
  void measure_luck(const std::vector<ByFigure<bool>>& is_suspect) {
    luck_.assign(fleet_.standards.size(), {});
    shows_luck_.assign(tests_.size(), {});
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      for (const auto figure : all_figures) {
        const auto kind = kind_of(figure);
        if (!speaks_of(index, figure) || test.culprit != none || is_suspect[test.first][kind] ||
            (test.is_pair() && is_suspect[test.second][kind]))
          continue;
        shows_luck_[index][figure] = true;
        for (const auto flaw : all_flaws)
          luck_[type_of(test.first)][kind][flaw].add(has_flaw(index, figure, flaw));
      }
    }
  }

  /// Without the node's own tests.
  [[nodiscard]] Luck luck_of(int node, Figure figure, Flaw flaw) const {
    auto others = luck_[type_of(node)][kind_of(figure)][flaw];
    for (const int index : evidence_.records[node].tests) {
      const auto its = kind_of(figure) == pair_busbw ? main_figure(fleet_, tests_[index]) : figure;
      if (kind_of(its) == kind_of(figure) && shows_luck_[index][its])
        others.add(has_flaw(index, its, flaw), -1);
    }
    return flaw == breakage ? Luck::of_breaking(others) : Luck::of_slowness(others);
  }

  /// Those of `pair_busbw` take in the crossings.
  [[nodiscard]] std::vector<int> bad_tests_for(int node, Figure figure,
                                               std::vector<int> Tally::*which) const {
    const auto& tallies = evidence_.records[node].tallies;
    auto bad = tallies[figure].*which;
    if (figure == pair_busbw)
      std::ranges::copy(tallies[cross_busbw].*which, std::back_inserter(bad));
    return bad;
  }

  [[nodiscard]] int count_flawed(const std::vector<int>& tests, Figure figure, Flaw flaw) const {
    return static_cast<int>(std::ranges::count_if(tests, [&](int test) {
      return has_flaw(test, tests_[test].is_pair() ? main_figure(fleet_, tests_[test]) : figure,
                      flaw);
    }));
  }

  /// By the flaw that luck explains least.
  [[nodiscard]] double odds_against(int node, Figure figure, const std::vector<int>& bad) const {
    const int all = evidence_.records[node].good_for(figure) + static_cast<int>(bad.size());
    double worst = Luck{}.odds({all, 0});
    for (const auto flaw : all_flaws) {
      // A first breakage weighs no more than a first slow test: who broke it is still open.
      if (const int flawed = count_flawed(bad, figure, flaw); flawed > (flaw == breakage ? 1 : 0))
        worst = std::max(worst, luck_of(node, figure, flaw).odds({all - flawed, flawed}));
    }
    return worst;
  }

  /// The higher, the likelier it is that this node spoiled a pair that ended so.
  [[nodiscard]] double suspicion(int node, Verdict verdict) const {
    const auto& tallies = evidence_.records[node].tallies;
    if (verdict != Verdict::wrong) {
      return tallies[pair_busbw].odds +
             std::max({tallies[lookup_bw].odds, tallies[node_busbw].odds, 0.0});
    }
    double total = 0;
    for (const auto& own : tallies) {
      for (const int test : own.bad)
        total += tests_[test].verdict == Verdict::wrong ? odds_to_take_blame : 0;
    }
    return total;
  }

  void share_out_blame() {
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || !is_bad_test(index) || test.culprit != none) continue;
      const double lead =
          suspicion(test.first, test.verdict) - suspicion(test.second, test.verdict);
      blamed_[index] = std::abs(lead) < odds_to_take_blame ? none
                       : lead > 0                          ? test.first
                                                           : test.second;
    }
  }

  [[nodiscard]] bool another_passed_alone(int node) const {
    const auto& passers = passers_[type_of(node)];
    return passers.size() > passers.count(node);
  }

  /// Something like the test is known to go well without the node.
  [[nodiscard]] bool is_firm(int index, int node) const {
    const auto& test = tests_[index];
    if (!test.is_pair() || test.culprit == node) return another_passed_alone(node);
    const int partner = test.partner_of(node);
    const auto& other = evidence_.records[partner];
    const auto its_bad = std::max<std::ptrdiff_t>(std::ssize(other.tallies[pair_busbw].bad), 1);
    if (blamed_[index] != node || other.good_for(pair_busbw) < its_bad ||
        other.tallies[pair_busbw].was_wrong || has_ailing_neighbours(node))
      return false;
    const auto is_doubtful = [&](int top) { return evidence_.votes[top].is_doubtful(); };
    // The far switches are judged by other tests than this one, which one bad node would decide.
    const auto has_more_against_it = [&](int top) {
      const auto& vote = evidence_.votes[top];
      return vote.is_erratic || (vote.is_doubtful() && vote.against > 1);
    };
    return std::ranges::none_of(evidence_.fleet.uplinks(node, partner), is_doubtful) &&
           std::ranges::none_of(evidence_.fleet.uplinks(partner, node), has_more_against_it);
  }

  /// False when the tests have only one partner, since the fault may then lie between the two.
  bool accuse(int node, NodeVerdict verdict, std::vector<int> proof, int good = 0) {
    std::set<int> partners;
    for (const int test : proof)
      partners.insert(tests_[test].culprit == node ? none : tests_[test].partner_of(node));
    if (partners.size() < 2 && !partners.contains(none)) return false;
    std::ranges::sort(proof);
    auto& record = evidence_.records[node];
    record.accusation = verdict;
    record.proof = std::move(proof);
    record.good_despite_proof = good;
    return true;
  }

  /// Luck lets a steady fault through a test now and then.
  [[nodiscard]] NodeVerdict verdict_for(const std::vector<int>& proof, Figure figure,
                                        int good) const {
    const int all = static_cast<int>(proof.size());
    if (good > 1 && 4 * good > all) return NodeVerdict::intermittent;
    const int broken = count_flawed(proof, figure, breakage);
    if (2 * broken > all) {
      const auto is_hung = [&](int test) { return tests_[test].verdict == Verdict::hung; };
      return 2 * std::ranges::count_if(proof, is_hung) >= broken ? NodeVerdict::hung
                                                                 : NodeVerdict::failed;
    }
    return 2 * count_flawed(proof, figure, stall) >= all ? NodeVerdict::intermittent
                                                         : NodeVerdict::slow;
  }

  /// A failure that is known to be the node's own stands until it passes such a test again.
  bool accuse_as_culprit(int node) {
    std::vector<int> proof;
    for (const int index : evidence_.records[node].tests) {
      const auto& test = tests_[index];
      if (test.culprit == node && is_broken(test)) {
        proof.push_back(index);
      } else if (test.verdict == Verdict::passed) {
        std::erase_if(proof, [&](int earlier) {
          return tests_[earlier].round < test.round && tests_[earlier].is_pair() == test.is_pair();
        });
      }
    }
    return !proof.empty() && another_passed_alone(node) &&
           accuse(node, verdict_for(proof, lookup_bw, 0), proof);
  }

  /// Its tests alone and in pairs count together, since each that hangs costs a time-out.
  bool accuse_of_breaking(int node) {
    const auto& record = evidence_.records[node];
    std::vector<int> wrong;
    std::vector<int> broken;
    int good = 0;
    Luck luck = Luck::of_breaking({.good = 1'000'000});
    for (const auto figure : {lookup_bw, pair_busbw}) {
      const auto before = broken.size();
      for (const int test : bad_tests_for(node, figure, &Tally::firm)) {
        if (tests_[test].verdict == Verdict::wrong) wrong.push_back(test);
        if (is_broken(tests_[test])) broken.push_back(test);
      }
      if (broken.size() == before) continue;
      good += record.good_for(figure);
      if (const auto own = luck_of(node, figure, breakage); own.bad / own.all > luck.bad / luck.all)
        luck = own;
    }
    if (wrong.size() >= 2 && accuse(node, NodeVerdict::wrong, wrong)) return true;
    return broken.size() >= 3 &&
           luck.odds({good, static_cast<int>(broken.size())}) >=
               odds_to_accuse(fleet_.nodes.size()) &&
           accuse(node, verdict_for(broken, lookup_bw, good), broken, good);
  }

  void accuse_of_slowness(int node) {
    auto& record = evidence_.records[node];
    for (const auto figure : all_figures) {
      auto proof = bad_tests_for(node, figure, &Tally::firm);
      std::erase_if(proof, [&](int index) {
        const auto& test = tests_[index];
        const auto its = test.is_pair() ? main_figure(fleet_, test) : figure;
        return !is_broken(test) && !evidence_.yardsticks[type_of(node)][its].is_established;
      });
      if (proof.size() < 3 ||
          odds_against(node, figure, proof) < odds_to_accuse(fleet_.nodes.size()))
        continue;
      const int good = record.good_for(figure);
      record.slow_figure =
          figure == pair_busbw && record.tallies[figure].firm.empty() ? cross_busbw : figure;
      if (accuse(node, verdict_for(proof, figure, good), proof, good)) return;
    }
  }

  const Fleet& fleet_;
  const std::vector<TestResult>& tests_;
  NodeScores evidence_;
  /// By test: a switch's fault explains it.
  std::vector<bool> is_explained_;
  /// By test: the one member that a bad pair is put down to, or `none` for both.
  std::vector<int> blamed_;
  /// By type: up to two nodes with a good test alone.
  std::vector<std::set<int>> passers_;
  /// By type: how the tests went that show what luck does. And by test: whether it is among them.
  std::vector<ByFigure<ByFlaw<Counts>>> luck_;
  std::vector<ByFigure<bool>> shows_luck_;
  /// By leaf: its nodes, by `is_ailing`.
  std::vector<Counts> ailing_;
};

}  // namespace

int Record::good_for(Figure figure) const {
  return tallies[figure].good + (figure == pair_busbw ? tallies[cross_busbw].good : 0);
}

bool Record::is_in_doubt(Figure figure) const {
  const auto& own = tallies[figure];
  return own.was_wrong || (!own.bad.empty() &&
                           (std::ssize(own.bad) >= good_for(figure) || own.odds > odds_to_suspect));
}

bool Record::is_clear() const {
  return !is_accused() && good_for(lookup_bw) > 0 && good_for(pair_busbw) > 0 &&
         std::ranges::none_of(all_figures, [&](Figure figure) { return is_in_doubt(figure); });
}

bool is_broken(const TestResult& test) {
  return test.verdict != Verdict::passed && test.verdict != Verdict::error;
}

NodeScores weigh(const Fleet& fleet, const std::vector<TestResult>& tests) {
  return Scales(fleet, tests).weigh();
}

}  // namespace hpclaunch::nodes
