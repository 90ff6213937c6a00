// Weighs all tests so far. Pure, and worked out afresh after each round, so that a later test can
// change what an earlier one means.
#pragma once

#include <vector>

#include "hpclaunch/nodes.hpp"
#include "nodes/fabric.hpp"
#include "nodes/yardstick.hpp"

namespace hpclaunch::nodes {

/// One node's tests of one figure. A test that gave no figure counts under its `main_figure`.
struct Tally {
  int good = 0;
  /// The bad tests that its partner or a switch does not explain.
  std::vector<int> bad{};
  /// Those of them in which nothing else is in doubt.
  std::vector<int> firm{};
};

struct Record {
  /// All that it took part in.
  std::vector<int> tests{};
  ByFigure<Tally> tallies{};
  /// It has given a wrong value that nothing else explains. No number of good tests outweighs that.
  ByFigure<bool> was_wrong{};
  /// `healthy` here means only that it is not accused.
  NodeVerdict accusation = NodeVerdict::healthy;
  /// The tests behind the accusation, and the figure when it is slow.
  std::vector<int> proof{};
  Figure slow_figure = pair_busbw;

  [[nodiscard]] bool is_accused() const { return accusation != NodeVerdict::healthy; }
  /// A crossing uses the node's own link too, so it speaks for `pair_busbw`.
  [[nodiscard]] int good_for(Figure figure) const;
  /// Its good tests do not outnumber its bad ones.
  [[nodiscard]] bool is_in_doubt(Figure figure) const;
  /// In doubt about nothing, and has passed alone and in a pair.
  [[nodiscard]] bool is_clear() const;
};

struct Evidence {
  /// By type.
  std::vector<ByFigure<Yardstick>> yardsticks{};
  /// By test: which figures were below their limit.
  std::vector<ByFigure<bool>> is_slow{};
  /// By node.
  std::vector<Record> records{};
  std::vector<SwitchFault> faults{};
  /// By switch, without the tests that an accused node or a fault explains.
  std::vector<SwitchVote> votes{};
};

/// `tests` are in the order of their rounds.
Evidence weigh(const Fleet& fleet, const std::vector<Test>& tests);

/// Wrong, hung or failed.
bool is_broken(const Test& test);

}  // namespace hpclaunch::nodes
