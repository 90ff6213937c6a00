#include "nodes/groups.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

namespace hpclaunch::nodes {
namespace {

/// How many bad pairs show that a node does not belong to a group, or that a group is cut off.
constexpr int least_bad_pairs = 3;

/// By two nodes or groups: the good tests between them, less the bad ones.
using Balances = std::vector<std::map<int, int>>;

/// By node: its group, which is known by one of its nodes. Joins them along their good pairs, the
/// nearest first, unless more pairs between the two groups went badly than well.
std::vector<int> join_good_pairs(Balances balances) {
  std::vector<int> leaders(balances.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int node) {
    while (leaders[node] != node) node = leaders[node];
    return node;
  };
  std::set<std::tuple<int, int, int>> good_pairs;
  for (int node = 0; node < std::ssize(balances); ++node) {
    for (const auto& [other, balance] : balances[node]) {
      if (other > node && balance > 0) good_pairs.emplace(other - node, node, other);
    }
  }
  for (int pass = 0; pass < 2; ++pass) {
    for (const auto& [distance, first, second] : good_pairs) {
      int kept = leader_of(first);
      int gone = leader_of(second);
      if (kept == gone || balances[kept][gone] <= 0) continue;
      if (balances[kept].size() < balances[gone].size()) std::swap(kept, gone);
      leaders[gone] = kept;
      for (const auto& [other, balance] : std::exchange(balances[gone], {})) {
        balances[other].erase(gone);
        if (other != kept) balances[other][kept] = balances[kept][other] += balance;
      }
    }
  }
  for (int node = 0; node < std::ssize(leaders); ++node) leaders[node] = leader_of(node);
  return leaders;
}

std::map<int, int> balances_by_group(const std::map<int, int>& by_partner,
                                     const std::vector<int>& groups) {
  std::map<int, int> sums;
  for (const auto& [partner, balance] : by_partner) sums[groups[partner]] += balance;
  return sums;
}

/// One lucky test may have put a node into a group with which it does badly. It then moves to the
/// one with which it does best, or to a new one of its own.
void move_misfits(const Balances& balances, std::vector<int>& groups) {
  for (int node = 0; node < std::ssize(groups); ++node) {
    auto sums = balances_by_group(balances[node], groups);
    if (sums[groups[node]] >= 0) continue;
    const auto best =
        std::ranges::max_element(sums, {}, [](const auto& entry) { return entry.second; });
    groups[node] = best->second > 0 ? best->first : static_cast<int>(groups.size()) + node;
  }
}

struct Group {
  std::vector<int> members{};
  /// Its bad pairs with outsiders, and their nodes.
  int bad_pairs = 0;
  std::set<int> inside{};
  std::set<int> outside{};

  /// Neither luck nor one bad node explains them.
  [[nodiscard]] bool is_cut_off() const {
    return bad_pairs >= least_bad_pairs && inside.size() > 1 && outside.size() > 1;
  }
};

std::map<int, Group> describe_groups(const Balances& balances, const std::vector<int>& group_of) {
  std::map<int, Group> groups;
  for (int node = 0; node < std::ssize(group_of); ++node) {
    auto& own = groups[group_of[node]];
    own.members.push_back(node);
    for (const auto& [partner, balance] : balances[node]) {
      if (balance >= 0 || group_of[partner] == group_of[node]) continue;
      own.bad_pairs -= balance;
      own.inside.insert(node);
      own.outside.insert(partner);
    }
  }
  return groups;
}

/// A node that does well with nobody may belong to a group beside it. It is tried there before it
/// is blamed.
int leaf_to_try(const Fleet& fleet, int node, const std::map<int, int>& by_partner) {
  std::map<int, int> by_leaf;
  for (const auto& [partner, balance] : by_partner) by_leaf[fleet.nodes[partner].leaf] += balance;
  for (const int offset : {-1, 1, -2, 2, -3, 3}) {
    const int other = node + offset;
    if (other < 0 || other >= std::ssize(fleet.nodes) ||
        fleet.nodes[other].pool != fleet.nodes[node].pool)
      continue;
    if (const int leaf = fleet.nodes[other].leaf; by_leaf[leaf] > -least_bad_pairs) return leaf;
  }
  return none;
}

}  // namespace

Fleet with_inferred_switches(const Fleet& fleet, const std::vector<TestResult>& tests,
                             const std::vector<PathResult>& testimony) {
  Balances balances(fleet.nodes.size());
  for (std::size_t i = 0; i < tests.size(); ++i) {
    if (testimony[i] == PathResult::nothing || fleet.nodes[tests[i].first].leaf != none) continue;
    for (const int node : tests[i].members())
      balances[node][tests[i].partner_of(node)] += testimony[i] == PathResult::good ? 1 : -1;
  }
  auto group_of = join_good_pairs(balances);
  move_misfits(balances, group_of);
  const auto groups = describe_groups(balances, group_of);
  std::map<int, const Group*> largest_by_pool;
  for (int node = 0; node < std::ssize(fleet.nodes); ++node) {
    const auto& own = groups.at(group_of[node]);
    auto& largest = largest_by_pool[fleet.nodes[node].pool];
    if (largest == nullptr || own.members.size() > largest->members.size()) largest = &own;
  }
  Fleet inferred = fleet;
  for (const auto& [id, group] : groups) {
    if (!group.is_cut_off() || largest_by_pool[fleet.nodes[group.members.front()].pool] == &group)
      continue;
    for (const int node : group.members)
      inferred.nodes[node].leaf = static_cast<int>(inferred.switches.size());
    inferred.switches.emplace_back();
  }
  for (const auto& [id, group] : groups) {
    if (const int node = group.members.front(); group.members.size() == 1 && group.bad_pairs > 1)
      inferred.nodes[node].leaf = leaf_to_try(inferred, node, balances[node]);
  }
  return inferred;
}

}  // namespace hpclaunch::nodes
