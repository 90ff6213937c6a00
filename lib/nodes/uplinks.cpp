// Loads the uplinks of two leaves with all their nodes at once, and names a leaf whose uplink
// carries less than the others'. A fabric that is oversubscribed by design is so on every leaf.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>

#include "flags/quantiles.hpp"
#include "nodes/network_evidence.hpp"
#include "nodes/pair_tally.hpp"

namespace hpclaunch::nodes {
namespace {

/// Flows share an uplink's cables unevenly, so a loaded uplink is bad only below this share of its
/// peers' speed.
constexpr double least_load_share = 0.7;

/// `usual_for` lowers the speed of the other leaves' best tests by at most this factor. It is
/// bounded because a second bad leaf spoils many of their ordinary tests.
constexpr double most_load_discount = 1.15;

std::size_t pairs_in(const TestTarget& test) { return 1 + test.others.size() / 2; }

/// The speed for each pair that this test proves at a load of `pairs` pairs. A test with fewer
/// pairs proves only their total, which is then shared out.
double speed_for(const TestResult& test, std::size_t pairs) {
  const double share = static_cast<double>(pairs_in(test)) / static_cast<double>(pairs);
  return speed_of(test) * std::min(share, 1.0);
}

class Uplinks : public NetworkJudge {
 public:
  Uplinks(const NetworkState& state, const std::vector<bool>& is_sound);

  [[nodiscard]] std::vector<TestTarget> plan() const override;
  void report_on(const NetworkReport& out) const override;

 private:
  struct Leaf {
    int pool = 0;
    /// The index of its switch.
    int place = none;
    /// The sound nodes.
    std::vector<int> nodes{};
    /// The sound nodes that can be tested now.
    std::vector<int> available{};
    std::vector<int> tests{};
    /// At each load that the leaf was tested under, enough tests kept up with `usual_for`.
    bool is_clear = true;
    /// How many of the leaf's tests kept up, at the load where it is not clear.
    int good = 0;
    /// The leaf's tests that fell well short, at a load where it is not clear.
    std::vector<int> bad{};
    /// The bad tests whose other leaf is clear, and so cannot be the cause.
    std::vector<int> proof{};
  };

  void judge();
  /// Each leaf's good and bad tests in the pool, judged for a load of `pairs` pairs at once.
  [[nodiscard]] PairTally tally_at(int pool, std::size_t pairs) const;
  /// Whether the leaf's pool has the three leaves that it takes to name one.
  [[nodiscard]] bool has_peers(const Leaf& leaf) const;
  /// The speed that the leaf's best test proves for each of `pairs` pairs at once.
  [[nodiscard]] double shown_by(const Leaf& leaf, std::size_t pairs) const;
  /// The median of `shown_by` over the other leaves of its pool. A best test may be a lucky one, so
  /// this is lowered towards the median of all their tests with each other.
  [[nodiscard]] double usual_for(const Leaf& leaf, std::size_t pairs) const;
  [[nodiscard]] const Leaf* partner_in(const Leaf& leaf, int test) const;
  [[nodiscard]] bool is_named(const Leaf& leaf) const;
  /// The leaf was tested, and every test broke.
  [[nodiscard]] bool has_only_broken(const Leaf& leaf) const {
    return !leaf.tests.empty() && shown_by(leaf, 1) <= 0;
  }
  [[nodiscard]] bool may_pair(const Leaf& one, const Leaf& other) const;
  [[nodiscard]] TestTarget load_of(const Leaf& one, const Leaf& other) const;
  void doubt_nodes(const Leaf& leaf, const std::string& words, const NetworkReport& out) const;
  void report_leaf(const Leaf& leaf, const NetworkReport& out) const;

  const NetworkState& state_;
  std::vector<Leaf> leaves_;
  int needed_ = 0;
};

Uplinks::Uplinks(const NetworkState& state, const std::vector<bool>& is_sound) : state_(state) {
  const auto& fleet = state.fleet;
  std::map<std::pair<int, int>, Leaf> found;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node) {
    const auto& own = fleet.nodes[node];
    if (own.leaf == none || fleet.has_blocks || !is_sound[node] || state.largest_job[node] < 4 ||
        fleet.expected_speeds[own.type].shares_host)
      continue;
    auto& leaf = found.try_emplace({own.pool, own.leaf}, Leaf{own.pool, own.leaf}).first->second;
    leaf.nodes.push_back(node);
    if (state.is_available[node]) leaf.available.push_back(node);
  }
  for (int index = 0; index < std::ssize(state.tests); ++index) {
    const auto& test = state.tests[index];
    if (test.network != &uplinks_test || !is_evidence(test)) continue;
    for (const int node : {test.first, test.second}) {
      const auto leaf = found.find({fleet.nodes[node].pool, fleet.nodes[node].leaf});
      if (leaf != found.end()) leaf->second.tests.push_back(index);
    }
  }
  for (auto& [key, leaf] : found) leaves_.push_back(std::move(leaf));
  judge();
}

PairTally Uplinks::tally_at(int pool, std::size_t pairs) const {
  PairTally tally;
  for (int index = 0; index < std::ssize(state_.tests); ++index) {
    const auto& test = state_.tests[index];
    if (test.network != &uplinks_test) continue;
    const auto load = std::max(pairs, pairs_in(test));
    double least = -1;
    for (const auto& leaf : leaves_) {
      if (leaf.pool == pool && std::ranges::binary_search(leaf.tests, index))
        least = std::max(least, least_load_share * usual_for(leaf, load));
    }
    // A test with fewer pairs may fall short only for that reason.
    const bool is_good = speed_for(test, load) > least;
    if (least < 0 || (!is_good && pairs_in(test) < pairs)) continue;
    tally.add(state_.fleet.nodes[test.first].leaf, state_.fleet.nodes[test.second].leaf, is_good);
  }
  return tally;
}

bool Uplinks::has_peers(const Leaf& leaf) const {
  return std::ranges::count_if(leaves_, [&](const Leaf& other) {
           return other.pool == leaf.pool && !other.tests.empty();
         }) > 2;
}

void Uplinks::judge() {
  std::map<std::pair<int, std::size_t>, PairTally> tallies;
  Counts luck;
  for (auto& leaf : leaves_) {
    if (!has_peers(leaf)) continue;
    for (const int index : leaf.tests) {
      const auto pairs = pairs_in(state_.tests[index]);
      const double least = least_load_share * usual_for(leaf, pairs);
      if (least <= 0) continue;
      const auto [entry, is_new] = tallies.try_emplace({leaf.pool, pairs});
      auto& tally = entry->second;
      if (is_new) tally = tally_at(leaf.pool, pairs);
      const auto* partner = partner_in(leaf, index);
      const bool has_good_partner = partner != nullptr && tally.is_clear(partner->place);
      const bool is_bad = speed_of(state_.tests[index]) <= least;
      if (tally.is_clear(leaf.place)) {
        if (has_good_partner && leaf.place < partner->place) luck.add(is_bad);
        continue;
      }
      leaf.is_clear = false;
      leaf.good = std::max(leaf.good, tally.good(leaf.place));
      if (is_bad) leaf.bad.push_back(index);
      if (is_bad && has_good_partner) leaf.proof.push_back(index);
    }
  }
  needed_ = tests_to_prove(luck, std::max<std::size_t>(leaves_.size(), 1));
}

double Uplinks::shown_by(const Leaf& leaf, std::size_t pairs) const {
  double best = 0;
  for (const int index : leaf.tests) best = std::max(best, speed_for(state_.tests[index], pairs));
  return best;
}

double Uplinks::usual_for(const Leaf& leaf, std::size_t pairs) const {
  std::vector<double> bests;
  std::vector<double> without_leaf;
  for (const auto& other : leaves_) {
    if (&other == &leaf || other.pool != leaf.pool || other.tests.empty()) continue;
    bests.push_back(shown_by(other, pairs));
    for (const int index : other.tests) {
      if (!std::ranges::binary_search(leaf.tests, index))
        without_leaf.push_back(speed_for(state_.tests[index], pairs));
    }
  }
  const double best = bests.empty() ? 0 : percentile(bests, 0.5);
  if (without_leaf.empty()) return best;
  return std::clamp(percentile(without_leaf, 0.5), best / most_load_discount, best);
}

const Uplinks::Leaf* Uplinks::partner_in(const Leaf& leaf, int test) const {
  const auto& nodes = state_.fleet.nodes;
  const auto& run = state_.tests[test];
  const int place = nodes[nodes[run.first].leaf == leaf.place ? run.second : run.first].leaf;
  const auto found = std::ranges::find_if(
      leaves_, [&](const Leaf& other) { return other.pool == leaf.pool && other.place == place; });
  return found == leaves_.end() ? nullptr : &*found;
}

bool Uplinks::is_named(const Leaf& leaf) const {
  std::set<const Leaf*> partners;
  std::set<int> rounds;
  for (const int index : leaf.proof) {
    partners.insert(partner_in(leaf, index));
    rounds.insert(state_.tests[index].round);
  }
  return std::ssize(leaf.proof) - leaf.good >= needed_ && partners.size() >= 2 &&
         rounds.size() >= 2;
}

/// Leaves below different switches would load a higher tier too, which may be tapered by design.
bool Uplinks::may_pair(const Leaf& one, const Leaf& other) const {
  const auto& switches = state_.fleet.switches;
  return &one != &other && one.pool == other.pool &&
         std::min(one.available.size(), other.available.size()) >= 2 &&
         switches[one.place].parent == switches[other.place].parent;
}

TestTarget Uplinks::load_of(const Leaf& one, const Leaf& other) const {
  auto pairs = std::min(one.available.size(), other.available.size());
  for (const auto* leaf : {&one, &other}) {
    for (const int node : leaf->available)
      pairs = std::min(pairs, static_cast<std::size_t>(state_.largest_job[node] / 2));
  }
  TestTarget target{.first = one.available[0], .second = other.available[0]};
  target.network = &uplinks_test;
  for (std::size_t i = 1; i < pairs; ++i)
    target.others.insert(target.others.end(), {one.available[i], other.available[i]});
  return target;
}

std::vector<TestTarget> Uplinks::plan() const {
  std::vector<TestTarget> targets;
  std::map<const Leaf*, std::vector<const Leaf*>> planned;
  const auto find_partner = [&](const Leaf& leaf) {
    const auto cost = [&](const Leaf& other) {
      const auto has_met = [&](int test) { return partner_in(leaf, test) == &other; };
      // A smaller partner cannot fill the leaf's uplink.
      const bool lacks_load = !leaf.is_clear && leaf.bad.empty();
      const auto idle =
          std::max<std::ptrdiff_t>(std::ssize(leaf.available) - std::ssize(other.available), 0);
      return std::tuple(!may_pair(leaf, other) || std::ranges::count(planned[&leaf], &other) > 0,
                        !other.bad.empty(), lacks_load ? idle : 0,
                        std::ranges::count_if(leaf.tests, has_met), planned[&other].size(),
                        std::abs(std::ssize(leaf.available) - std::ssize(other.available)));
    };
    const auto& partner = *std::ranges::min_element(leaves_, {}, cost);
    if (std::get<0>(cost(partner))) return;
    targets.push_back(load_of(leaf, partner));
    planned[&leaf].push_back(&partner);
    planned[&partner].push_back(&leaf);
  };
  // A leaf gets up to two tests in a round. Where there are just three leaves, each is held to the
  // one pair that it is not in, so that pair is tested twice. Two leaves can only be measured.
  for (std::size_t pass = 1; pass <= 2; ++pass) {
    for (const auto& leaf : leaves_) {
      const auto siblings =
          std::ranges::count_if(leaves_, [&](const Leaf& other) { return may_pair(leaf, other); });
      const std::size_t wanted = siblings == 1 ? 1 : passes_to_clear * (siblings == 2 ? 2 : 1);
      // A test that breaks may cost a timeout, so without peers that pass it is repeated only once.
      const bool is_suspect =
          leaf.is_clear ? has_only_broken(leaf) && leaf.tests.size() < 2 : !is_named(leaf);
      const auto had = planned[&leaf].size();
      if (had < pass && (is_suspect || had + leaf.tests.size() < wanted)) find_partner(leaf);
    }
  }
  // Beside the retests, two good leaves show whether their earlier speed was luck.
  const auto is_retested = [&](const Leaf& leaf) {
    return !leaf.bad.empty() && !is_named(leaf) && !planned[&leaf].empty();
  };
  const auto control = std::ranges::find_if(leaves_, [&](const Leaf& leaf) {
    return leaf.bad.empty() &&
           std::ranges::any_of(planned[&leaf], [&](const Leaf* one) { return is_retested(*one); });
  });
  if (control != leaves_.end()) find_partner(*control);
  return targets;
}

void Uplinks::doubt_nodes(const Leaf& leaf, const std::string& words,
                          const NetworkReport& out) const {
  for (const int node : leaf.nodes) {
    out.report.findings.push_back(
        {.node = state_.fleet.nodes[node].name,
         .test = uplinks_test.name,
         .words = words,
         .next_step = "check the uplinks of its switch and of its neighbours"});
  }
}

void Uplinks::report_leaf(const Leaf& leaf, const NetworkReport& out) const {
  const auto& fleet = state_.fleet;
  const auto& own = fleet.switches[leaf.place];
  const auto& last = state_.tests[leaf.bad.back()];
  const auto pairs = pairs_in(last);
  std::vector<double> speeds;
  speeds.reserve(leaf.bad.size());
  for (const int index : leaf.bad) speeds.push_back(speed_for(state_.tests[index], pairs));
  const double shown = quantile(speeds, 0.5);
  const auto words = fmt::format(
      "when {} nodes cross at once, {}; behind other leaves each gets {:.3g} GB/s", pairs,
      shown > 0 ? fmt::format("each gets {:.3g} GB/s", shown)
                : "the test breaks (" + last.reason + ")",
      usual_for(leaf, pairs));
  out.mark_slow(leaf.bad);
  // Nodes that take no part may run other jobs, whose traffic shares the uplink.
  if (8 * (own.node_count - std::ssize(leaf.available)) > own.node_count) {
    out.report.notes.push_back(fmt::format(
        "the uplink of {} may be slow under load: {}; other jobs may share it, so check "
        "all of its nodes together",
        own.name, words));
  } else if (is_named(leaf)) {
    out.report.fabric.push_back(
        {{own.name},
         names_of(fleet, leaf.nodes),
         fmt::format(
             "the uplink of {} is slow under load, in {} tests: {}: look for uplink cables that "
             "are down or slow",
             own.name, leaf.proof.size(), words),
         out.places_of(leaf.proof)});
  } else {
    doubt_nodes(
        leaf,
        fmt::format("the uplink of {} or of its partners is slow under load: {}", own.name, words),
        out);
  }
}

void Uplinks::report_on(const NetworkReport& out) const {
  std::map<int, std::vector<const Leaf*>> tested;
  for (const auto& leaf : leaves_) {
    if (!leaf.bad.empty()) {
      report_leaf(leaf, out);
    } else if (!leaf.is_clear && out.is_final) {
      doubt_nodes(leaf, "its uplink had too few tests under full load to rule out luck", out);
    } else if (has_only_broken(leaf)) {
      doubt_nodes(
          leaf,
          "no test of its uplink under load passed: " + state_.tests[leaf.tests.back()].reason,
          out);
    }
    if (!leaf.tests.empty()) tested[leaf.pool].push_back(&leaf);
  }
  for (const auto& [pool, leaves] : tested) {
    const auto& test = state_.tests[leaves.front()->tests.back()];
    if (leaves.size() == 2 && !has_only_broken(*leaves.front())) {
      out.report.notes.push_back(fmt::format(
          "{} pairs at once get {:.3g} GB/s each between {} and {}; it takes three leaves to tell "
          "a slow uplink from the fabric's design",
          pairs_in(test), shown_by(*leaves.front(), pairs_in(test)),
          state_.fleet.switches[leaves[0]->place].name,
          state_.fleet.switches[leaves[1]->place].name));
    }
  }
}

void name_loading_pairs(const Fleet& fleet, const TestTarget& target, Flags& flags) {
  const auto members = target.members();
  std::string pairs;
  for (std::size_t i = 0; i < members.size(); ++i)
    pairs.append(i == 0 ? "" : i % 2 == 0 ? "," : "+").append(fleet.nodes[members[i]].name);
  flags["pairs"] = pairs;
}

}  // namespace

constexpr NetworkTest uplinks_test{.name = "uplinks",
                                   .metric = "load_busbw",
                                   .words = "of uplinks under load",
                                   .most_rounds = 6,
                                   .change_flags = name_loading_pairs,
                                   .judge = make_judge<Uplinks>};

}  // namespace hpclaunch::nodes
