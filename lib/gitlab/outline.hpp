// Lays out the suite's defaults, bases and jobs. Each lists only what differs from what it
// inherits. That keeps the pipeline's structure, and gives each job the right values whatever its
// bases say.
#pragma once

#include "gitlab/needs.hpp"

namespace hpclaunch::gitlab {

/// An axis and its values, in a suite's syntax.
using SuiteAxis = std::pair<std::string, std::vector<std::string>>;

struct SuiteEntry {
  std::string name{};
  std::string comment{};
  std::vector<std::string> parents{};
  /// A matrix has either axes, or cells in which each axis has one value.
  std::vector<SuiteAxis> axes{};
  std::vector<std::vector<SuiteAxis>> cells{};
  SuiteKeys keys{};
};

struct Outline {
  SuiteKeys defaults{};
  std::vector<SuiteEntry> bases{};
  std::vector<SuiteEntry> jobs{};
};

/// The bases of the jobs that are left out are kept, for the user to build on.
Outline outline_of(const std::vector<ClusterJob>& jobs, Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
