#include "nodes/evidence.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace hpclaunch::nodes {
namespace {

/// How many bad tests it takes, when this share of good nodes' tests go badly by chance.
int tests_needed(double false_alarms) {
  constexpr int most = 20;
  constexpr double accepted_risk = 3e-5;
  int needed = 3;
  while (needed < most && std::pow(false_alarms, needed) > accepted_risk) ++needed;
  return needed;
}

class Scales {
 public:
  Scales(const Fleet& fleet, const std::vector<Test>& tests)
      : fleet_(fleet), tests_(tests), is_explained_(tests.size()) {}

  Evidence weigh() {
    evidence_.yardsticks = make_yardsticks(fleet_, tests_);
    evidence_.records.resize(fleet_.nodes.size());
    mark_tests();
    measure_flakiness();
    // Bad nodes are taken out before switches are judged, and bad switches before nodes are.
    judge_nodes();
    evidence_.faults = find_switch_faults(fleet_, tests_, testimony());
    for (const auto& fault : evidence_.faults) excuse_tests(fault);
    judge_nodes();
    evidence_.votes = poll_switches(fleet_, tests_, testimony());
    return std::move(evidence_);
  }

 private:
  [[nodiscard]] const Yardstick& yardstick(int node, Figure figure) const {
    return evidence_.yardsticks[fleet_.nodes[node].type][figure];
  }

  [[nodiscard]] bool is_bad_test(int index) const {
    const auto& slow = evidence_.is_slow[index];
    return is_broken(tests_[index]) || std::find(slow.begin(), slow.end(), true) != slow.end();
  }

  void mark_tests() {
    evidence_.is_slow.resize(tests_.size());
    passers_.resize(fleet_.standards.size());
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      for (const int node : test.members()) evidence_.records[node].tests.push_back(index);
      for (const auto figure : all_figures) {
        if (test.verdict != Verdict::passed || test.figures[figure] <= 0) continue;
        const bool slow = test.figures[figure] < yardstick(test.first, figure).limit(test.round);
        evidence_.is_slow[index][figure] = slow;
        auto& passers = passers_[fleet_.nodes[test.first].type][figure];
        if (!slow && passers.size() < 2) passers.insert(test.first);
      }
    }
  }

  /// How often a test hangs or fails whose nodes have all got through one of its kind.
  void measure_flakiness() {
    const auto got_through = [&](int node, bool is_pair) {
      const auto& own = evidence_.records[node].tests;
      return std::any_of(own.begin(), own.end(), [&](int index) {
        return tests_[index].verdict == Verdict::passed && tests_[index].is_pair() == is_pair;
      });
    };
    double total = 0;
    double broken = 0;
    for (const auto& test : tests_) {
      if (!got_through(test.first, test.is_pair()) ||
          (test.is_pair() && !got_through(test.second, true)))
        continue;
      ++total;
      if (test.verdict == Verdict::hung || test.verdict == Verdict::failed) ++broken;
    }
    flakiness_ = total > 0 ? broken / total : 0;
  }

  /// It is accused, or keeps failing with good partners on its own switch.
  [[nodiscard]] bool has_own_fault(int node) const {
    const auto& record = evidence_.records[node];
    const auto& bad = record.tallies[pair_busbw].bad;
    return record.is_accused() ||
           (record.is_in_doubt(pair_busbw) && std::count_if(bad.begin(), bad.end(), [&](int test) {
                                                return is_firm(test, node);
                                              }) > 1);
  }

  [[nodiscard]] std::vector<Testimony> testimony() const {
    std::vector<Testimony> all(tests_.size(), Testimony::nothing);
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || test.verdict == Verdict::error || is_explained_[index] ||
          has_own_fault(test.first) || has_own_fault(test.second))
        continue;
      all[index] = is_bad_test(index) ? Testimony::bad : Testimony::good;
    }
    return all;
  }

  /// Also those of nodes that had no vote.
  void excuse_tests(const SwitchFault& fault) {
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || !is_bad_test(index)) continue;
      for (const int top : fault.switches) {
        const bool holds_first = fleet_.is_below(test.first, top);
        if (holds_first != fleet_.is_below(test.second, top) ||
            (holds_first && fault.is_also_inside))
          is_explained_[index] = true;
      }
    }
  }

  void judge_nodes() {
    for (auto& record : evidence_.records) record.accusation = NodeVerdict::healthy;
    // The second time, a partner is no longer marked down for the tests that a bad node spoiled.
    blamed_.assign(tests_.size(), none);
    for (int pass = 0; pass < 2; ++pass) {
      tally();
      share_out_blame();
    }
    tally();
    evidence_.votes = poll_switches(fleet_, tests_, testimony());
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      for (auto& own : evidence_.records[node].tallies) {
        std::copy_if(own.bad.begin(), own.bad.end(), std::back_inserter(own.firm),
                     [&](int test) { return is_firm(test, node); });
      }
      if (!accuse_of_breaking(node)) accuse_of_slowness(node);
    }
  }

  void tally() {
    for (int node = 0; node < std::ssize(fleet_.nodes); ++node) {
      auto& record = evidence_.records[node];
      record.tallies = {};
      record.was_wrong = {};
      for (const int index : record.tests) {
        const auto& test = tests_[index];
        if (is_explained_[index] || (blamed_[index] != none && blamed_[index] != node)) continue;
        if (is_broken(test)) {
          const auto figure = main_figure(fleet_, test);
          record.tallies[figure].bad.push_back(index);
          record.was_wrong[figure] |= test.verdict == Verdict::wrong;
        }
        for (const auto figure : all_figures) {
          if (evidence_.is_slow[index][figure]) {
            record.tallies[figure].bad.push_back(index);
          } else if (test.verdict == Verdict::passed && test.figures[figure] > 0) {
            ++record.tallies[figure].good;
          }
        }
      }
    }
  }

  /// The lower, the likelier it is that this node spoiled a test that ended so.
  [[nodiscard]] int credit(int node, Verdict verdict) const {
    const auto& record = evidence_.records[node];
    int total = 0;
    for (const auto figure : all_figures) {
      const auto& own = record.tallies[figure];
      if (verdict == Verdict::wrong) {
        for (const int test : own.bad) total -= tests_[test].verdict == Verdict::wrong ? 1 : 0;
      } else {
        const int balance = own.good - static_cast<int>(own.bad.size());
        total += figure >= pair_busbw ? balance : std::min(balance, 0);
      }
    }
    return total;
  }

  void share_out_blame() {
    for (int index = 0; index < std::ssize(tests_); ++index) {
      const auto& test = tests_[index];
      if (!test.is_pair() || !is_bad_test(index)) continue;
      const int lead = credit(test.first, test.verdict) - credit(test.second, test.verdict);
      blamed_[index] = lead == 0 ? none : lead < 0 ? test.first : test.second;
    }
  }

  /// Something like the test is known to go well without the node.
  [[nodiscard]] bool is_firm(int index, int node) const {
    const auto& test = tests_[index];
    if (!test.is_pair()) {
      const auto& passers = passers_[fleet_.nodes[node].type][lookup_bw];
      return passers.size() > passers.count(node);
    }
    const int partner = test.partner_of(node);
    const auto& other = evidence_.records[partner];
    const auto its_bad = std::max<std::ptrdiff_t>(std::ssize(other.tallies[pair_busbw].bad), 1);
    if (blamed_[index] != node || other.good_for(pair_busbw) < its_bad ||
        other.was_wrong[pair_busbw])
      return false;
    const auto is_doubtful = [&](int top) { return evidence_.votes[top].is_doubtful(); };
    const auto own_way = fleet_.uplinks(node, partner);
    const auto its_way = fleet_.uplinks(partner, node);
    // The far switches are judged by other tests than this one, which one bad node would decide.
    const auto has_more_against_it = [&](int top) {
      return is_doubtful(top) && evidence_.votes[top].against > 1;
    };
    return std::none_of(own_way.begin(), own_way.end(), is_doubtful) &&
           std::none_of(its_way.begin(), its_way.end(), has_more_against_it);
  }

  /// False when the tests have only one partner, since the fault may then lie between the two.
  bool accuse(int node, NodeVerdict verdict, std::vector<int> proof) {
    std::set<int> partners;
    for (const int test : proof) partners.insert(tests_[test].partner_of(node));
    if (partners.size() < 2 && !partners.contains(none)) return false;
    std::sort(proof.begin(), proof.end());
    evidence_.records[node].accusation = verdict;
    evidence_.records[node].proof = std::move(proof);
    return true;
  }

  bool accuse_of_breaking(int node) {
    std::vector<int> wrong;
    std::vector<int> broken;
    int good = 0;
    std::ptrdiff_t hangs = 0;
    for (const auto& own : evidence_.records[node].tallies) {
      const auto before = broken.size();
      for (const int test : own.firm) {
        if (tests_[test].verdict == Verdict::wrong) wrong.push_back(test);
        if (tests_[test].verdict == Verdict::hung) ++hangs;
        if (is_broken(tests_[test])) broken.push_back(test);
      }
      if (broken.size() > before) good += own.good;
    }
    if (wrong.size() >= 2 && accuse(node, NodeVerdict::wrong, wrong)) return true;
    const auto count = std::ssize(broken);
    return count >= tests_needed(flakiness_) && count > good &&
           accuse(node, 2 * hangs >= count ? NodeVerdict::hung : NodeVerdict::failed, broken);
  }

  void accuse_of_slowness(int node) {
    auto& record = evidence_.records[node];
    const auto try_figures = [&](std::initializer_list<Figure> figures) {
      std::vector<int> proof;
      int good = 0;
      double false_alarms = 0;
      for (const auto figure : figures) {
        const auto& own = record.tallies[figure];
        good += own.good;
        if (own.firm.empty() || !yardstick(node, figure).is_established) continue;
        std::copy_if(own.firm.begin(), own.firm.end(), std::back_inserter(proof),
                     [&](int test) { return evidence_.is_slow[test][figure]; });
        false_alarms = std::max(false_alarms, yardstick(node, figure).false_alarms);
        record.slow_figure = figure;
      }
      return std::ssize(proof) - good >= tests_needed(false_alarms) &&
             accuse(node, NodeVerdict::slow, std::move(proof));
    };
    for (const auto figure : all_figures) {
      if (try_figures({figure})) return;
    }
    try_figures({cross_busbw, pair_busbw});
  }

  const Fleet& fleet_;
  const std::vector<Test>& tests_;
  Evidence evidence_;
  /// By test: a switch's fault explains it.
  std::vector<bool> is_explained_;
  /// By test: the one member that a bad pair is put down to, or `none` for both.
  std::vector<int> blamed_;
  /// By type: up to two nodes with a good test.
  std::vector<ByFigure<std::set<int>>> passers_;
  double flakiness_ = 0;
};

}  // namespace

int Record::good_for(Figure figure) const {
  return tallies[figure].good + (figure == pair_busbw ? tallies[cross_busbw].good : 0);
}

bool Record::is_in_doubt(Figure figure) const {
  const auto bad = std::ssize(tallies[figure].bad);
  return was_wrong[figure] || (bad > 0 && bad >= good_for(figure));
}

bool Record::is_clear() const {
  return !is_accused() && good_for(lookup_bw) > 0 && good_for(pair_busbw) > 0 &&
         std::none_of(all_figures.begin(), all_figures.end(),
                      [&](Figure figure) { return is_in_doubt(figure); });
}

bool is_broken(const Test& test) {
  return test.verdict != Verdict::passed && test.verdict != Verdict::error;
}

Evidence weigh(const Fleet& fleet, const std::vector<Test>& tests) {
  return Scales(fleet, tests).weigh();
}

}  // namespace hpclaunch::nodes
