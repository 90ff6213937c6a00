// Telling a fault from bad luck, by a sequential likelihood-ratio test. Odds are natural
// logarithms.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace hpclaunch::nodes {

/// The odds against luck at which a node is flagged: from 440,000 to 1 for up to 8 nodes, to 5
/// million to 1 for 4,096. The chance that a good node ever reaches them on one kind of flaw is
/// below the inverse, however often it is retested.
inline double odds_to_flag(std::size_t nodes) {
  return 13 + 0.4 * std::log(std::max(static_cast<double>(nodes) / 8, 1.0));
}
/// 300 to 1. A node with these odds against it is not called healthy, and its tests are not used to
/// learn the rate of bad luck.
inline constexpr double odds_to_suspect = 5.7;

struct Counts {
  int good = 0;
  int bad = 0;

  void add(bool is_bad, int times = 1) { (is_bad ? bad : good) += times; }
};

/// How often the tests of good nodes go badly. It is learnt from the check's other tests, so a
/// noisy cluster asks for more proof, and so does a small one.
struct Luck {
  /// A beta distribution, as so many bad tests out of `all`.
  double bad = 0;
  double all = 0;

  static Luck of_slowness(Counts others) {
    return {others.bad + 0.25, others.bad + others.good + 8.0};
  }
  static Luck of_breaking(Counts others) {
    return {others.bad + 0.01, others.bad + others.good + 25.0};
  }

  /// The odds that a fault, and not luck, gave these counts. The fault may show in half of the
  /// tests or in 90%; the better fit counts.
  [[nodiscard]] double odds(Counts own) const {
    const auto given = [&](double shows) {
      double sum = own.good * std::log(1 - shows);
      for (int seen = 0; seen < own.bad; ++seen)
        sum += std::log(1 - shows + shows * (all + seen) / (bad + seen));
      return sum;
    };
    return std::max(given(0.5), given(0.9));
  }

  /// How many good tests make up for a bad one. More than 3 would find few more faults.
  [[nodiscard]] double price_of_a_bad_test() const {
    return std::min(std::log2(0.5 + 0.5 * all / bad), 3.0);
  }
};

}  // namespace hpclaunch::nodes
