// What the stored runs say about a job over time.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "hpclaunch/report.hpp"

namespace hpclaunch {

/// How a job ended in one run.
struct HistoryPoint {
  std::string run{};
  std::chrono::system_clock::time_point created{};
  std::string commit{};
  Verdict verdict = Verdict::passed;
  std::map<std::string, double> metrics{};
};

struct JobHistory {
  /// Oldest first.
  std::vector<HistoryPoint> points{};
  /// When the last run did not pass: the first of the runs that have not passed since, and its
  /// commit.
  std::string first_bad_run{};
  std::string first_bad_commit{};
  /// It flips between passing and failing.
  bool flaky = false;
};

/// A node that keeps appearing in failures.
struct RepeatOffender {
  std::string node{};
  /// Of the jobs that ran on it.
  int failures = 0;
  int jobs = 0;
};

struct History {
  /// By the job's name.
  std::map<std::string, JobHistory> jobs{};
  /// Worst first.
  std::vector<RepeatOffender> nodes{};
};

}  // namespace hpclaunch
