// Puts into words what went wrong in some tests, and by how much. Pure.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "nodes/scores.hpp"

namespace hpclaunch::nodes {

/// Such as `180 GB/s`.
std::string rate(double value);

class Symptoms {
 protected:
  Symptoms(const Fleet& fleet, const std::vector<TestResult>& tests, const NodeScores& scores)
      : fleet_(fleet), tests_(tests), scores_(scores) {}

  [[nodiscard]] const Threshold& threshold(int node, MetricId metric) const;
  /// Such as `alone and with n[2,5]`.
  [[nodiscard]] std::string partners_in(int node, const std::vector<int>& tests) const;
  /// 0 when none of the tests measured `metric`.
  [[nodiscard]] double median_of(const std::vector<int>& tests, MetricId metric,
                                 Statistic statistic = &TestResult::medians) const;
  [[nodiscard]] std::string shortfall(int node, MetricId metric, double value) const;
  [[nodiscard]] std::string stalls_in(const std::vector<int>& tests, MetricId metric) const;
  /// Describes the commonest symptom of these bad tests. `metric` applies to tests of a node alone;
  /// a pair has only one.
  [[nodiscard]] std::string symptom_of(const std::vector<int>& tests, MetricId metric) const;
  /// Such as `slow to send (...): `. Empty unless the two directions differ by at least half of
  /// what the node's pairs lose.
  [[nodiscard]] std::string direction_of(int node) const;

  const Fleet& fleet_;
  const std::vector<TestResult>& tests_;
  const NodeScores& scores_;
};

}  // namespace hpclaunch::nodes
