// Finds a test's inspections among the files that its job left. Pure.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "nodes/fleet.hpp"

namespace hpclaunch::nodes {

/// Takes the test's inspections out of a job's `files`, so that no other test counts them again.
/// The files are named `LABEL.WORKLOAD.NODE`, or `NODE` for one taken after a step failed.
std::vector<Inspection> take_inspections(const Fleet& fleet, const TestResult& test,
                                         const std::string& label,
                                         std::map<std::string, std::string>& files);

}  // namespace hpclaunch::nodes
