// How the network's tests run as steps of a round's job, and what is read from them. Pure.
#pragma once

#include <string>

#include "nodes/network_tests.hpp"
#include "nodes/round_builder.hpp"
#include "verdict/workload_step.hpp"

namespace hpclaunch::nodes {

/// Whether the name is safe in a file's name and in a list of NICs.
bool is_nic_name(std::string_view name);

/// What follows `n1+n2` in the test's label: `@rails-mlx5_0`. Empty for a test of the search.
std::string network_suffix(const TestTarget& target);

/// The test's ranks on each node. One NIC gets one rank.
int network_ranks(const TestSettings& settings, const TestTarget& target);

/// The shell functions for the batch's network tests, and the name of one test's.
std::string network_functions(const Fleet& fleet, const TestSettings& settings, const Batch& batch);
std::string network_function(const TestTarget& target);

/// For the progress: `8 tests through one NIC`.
std::string describe_network_round(const std::vector<Batch>& batches);

/// Corrects a broken test of the network by what a rank said as it gave up. An older workload
/// program, or another name for the NIC, makes the test an unsupported one.
void heed_refusal(const verdict::StepFiles& step, TestResult& test);

/// Takes the `latency_us` or the `nics` of a test that passed from its result.
void note_network(const verdict::WorkloadResult& result, TestResult& test);

}  // namespace hpclaunch::nodes
