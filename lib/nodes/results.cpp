#include "nodes/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "nodes/network_steps.hpp"
#include "nodes/part_steps.hpp"

namespace hpclaunch::nodes {
namespace {

using verdict::WorkloadResult;

std::string gpu_name(const WorkloadResult::Gpu& gpu) {
  return fmt::format("GPU {} ({})", gpu.index, gpu.bus_id);
}

class TestReader {
 public:
  TestReader(const Fleet& fleet, const TestSettings& settings, const TestTarget& target,
             const JobFiles& files)
      : fleet_(fleet), settings_(settings), files_(files), read_{{target}} {}

  ReadTest read() {
    if (test().is_pair()) {
      read_step(workload_of(test()), main_metric(fleet_, test()));
    } else {
      for (const auto metric : metrics_alone()) {
        if (settings_.ranks_in[metric] > 0 && test().verdict == Verdict::passed)
          read_step(node_tests[metric].workload, metric);
      }
    }
    if (test().verdict != Verdict::passed) test().medians = test().means = test().tails = {};
    if (test().verdict == Verdict::failed || test().verdict == Verdict::hung) find_culprit();
    return std::move(read_);
  }

 private:
  TestResult& test() { return read_.test; }

  void rule(Verdict verdict, const std::string& reason) {
    test().verdict = verdict;
    test().reason = text::shorten(text::one_line(reason), 600);
  }

  void read_step(const std::string& workload, MetricId metric) {
    const auto found = files_.steps.find(label_of(fleet_, test()) + "." + workload);
    const auto step = found == files_.steps.end() ? verdict::StepFiles{} : found->second;
    read_.lacks_status = !step.status;
    read_.lacks_result = step.status == 0 && step.result.empty();
    const bool is_of_network = test().network != nullptr;
    const int ranks = is_of_network ? network_ranks(settings_, test()) : settings_.ranks_in[metric];
    const auto outcome = judge_step(step, expected_run(workload, ranks));
    rule(outcome.verdict, outcome.reason);
    heed_refusal(step, test());
    if (!outcome.result) return;
    const auto& result = *outcome.result;
    if (!test().is_pair()) note_version(test().first, result.version);
    read_.is_emulated |= result.emulated;
    if (outcome.verdict != Verdict::error) note_suspect_gpus(result);
    if (outcome.verdict == Verdict::failed && !is_of_network) weigh_failure(result);
    if (outcome.verdict != Verdict::passed) return;
    const auto speed = test().is_one_way ? one_way_speed(result) : node_tests[metric].speed(result);
    if (speed.straggler && settings_.backend == "nccl")
      test().suspect_gpus[result.hosts.at(*speed.straggler)] =
          gpu_name(result.gpus.at(*speed.straggler));
    const double usual = settings_.takes_fastest_iteration ? speed.fastest : speed.median;
    for (const double value : {usual, speed.mean, speed.tail}) {
      if (!std::isfinite(value) || value <= 0)
        return rule(Verdict::error, workload + " measured nothing");
    }
    if (!test().is_one_way && !is_of_network) note_paths(result, metric);
    note_network(result, test());
    test().medians[metric] = usual;
    test().means[metric] = speed.mean;
    test().tails[metric] = speed.tail;
  }

  void note_version(int node, std::string_view its_version) {
    if (its_version.empty()) return;
    test().properties[fleet_.nodes[node].name]["workload version"] =
        text::shorten(text::one_line(its_version), 80);
  }

  void note_paths(const WorkloadResult& result, MetricId metric) {
    for (const auto& [node, fields] : result.paths) {
      for (const auto& [field, label] : node_tests[metric].paths) {
        if (field != nullptr && fields.contains(field))
          test().properties[node][label] = fields.at(field);
      }
    }
  }

  /// A failure of the network's set-up, such as a fall-back to sockets, counts only against a node
  /// that the workload singles out.
  void weigh_failure(const WorkloadResult& result) {
    if (result.cause != "sockets" && result.cause != "path" && result.cause != "setup") return;
    std::set<std::string> suspects;
    for (const auto& suspect : result.suspects) suspects.insert(suspect.node);
    // MIG is the site's choice, and says nothing about the node's health.
    test().is_unsupported = suspects.empty() && text::contains(result.reason, "a MIG instance");
    if (suspects.empty() && (test().is_pair() || test().is_unsupported))
      test().verdict = Verdict::error;
    for (const int node : test().members()) {
      if (suspects == std::set{fleet_.nodes[node].name}) test().culprit = node;
    }
  }

  /// Why a node could not take part, according to the probe after the failure. Empty when it could.
  std::string fault_of(int node) {
    const auto& name = fleet_.nodes[node].name;
    if (const auto silent = files_.silent.find(name); silent != files_.silent.end())
      return silence_of(name, silent->second);
    const auto probe = files_.probes.find(name);
    if (probe == files_.probes.end()) return {};
    constexpr std::string_view version_line = "hpclaunch-workload ";
    constexpr std::string_view no_program = "no program ";
    std::vector<std::string> faults;
    for (const auto line : text::lines(probe->second)) {
      if (line.starts_with(version_line)) note_version(node, line.substr(version_line.size()));
      if (line == "no run_dir") faults.push_back(missing_run_dir_on(name));
      if (line.starts_with(no_program)) {
        faults.push_back(fmt::format("the program {} is missing on {}; install or mount it there",
                                     line.substr(no_program.size()), name));
      }
    }
    return text::join(faults, "; ");
  }

  void find_culprit() {
    std::vector<std::string> faults;
    for (const int node : test().members()) {
      auto fault = fault_of(node);
      if (fault.empty()) continue;
      test().culprit = faults.empty() ? node : none;
      faults.push_back(std::move(fault));
    }
    if (!faults.empty()) rule(Verdict::failed, text::join(faults, "; "));
  }

  verdict::ExpectedRun expected_run(const std::string& workload, int ranks_per_node) {
    verdict::ExpectedRun expected{
        .workload = workload, .backend = settings_.backend, .must_be_checked = true};
    for (const int node : test().members()) {
      expected.ranks += ranks_per_node;
      expected.ranks_by_node[fleet_.nodes[node].name] = ranks_per_node;
    }
    return expected;
  }

  void note_suspect_gpus(const WorkloadResult& result) {
    std::map<std::string, std::set<std::string>> by_node;
    for (const auto& suspect : result.suspects) {
      if (suspect.gpu) by_node[suspect.node].insert(gpu_name(*suspect.gpu));
    }
    for (const auto& [node, gpus] : by_node) {
      if (gpus.size() == 1) test().suspect_gpus[node] = *gpus.begin();
    }
  }

  const Fleet& fleet_;
  const TestSettings& settings_;
  const JobFiles& files_;
  ReadTest read_;
};

}  // namespace

std::string silence_of(const std::string& node, const std::string& why) {
  return fmt::format("{} does not answer: it is off or cut off, or its slurmd is dead (srun: {})",
                     node, text::shorten(text::one_line(text::trim(why)), 200));
}

std::string missing_run_dir_on(const std::string& node) {
  return fmt::format("run_dir is missing or not writable on {}; check its mount there", node);
}

void explain_missing_results(std::vector<ReadTest>& tests) {
  std::set<int> heard_from;
  for (const auto& one : tests) {
    if (!one.test.is_pair() && one.test.verdict == Verdict::passed)
      heard_from.insert(one.test.first);
  }
  for (auto& one : tests) {
    auto& test = one.test;
    if (!one.lacks_result || test.verdict != Verdict::error || !test.reason.empty() ||
        test.is_pair() || !heard_from.contains(test.first))
      continue;
    test.reason =
        "it exited with code 0 and left no result, though the node's other tests left theirs; "
        "check the workload program there";
  }
}

ReadTest read_test(const Fleet& fleet, const TestSettings& settings, const TestTarget& target,
                   const JobFiles& files) {
  if (!target.part_test.empty()) return read_part_test(fleet, settings, target, files);
  return TestReader(fleet, settings, target, files).read();
}

}  // namespace hpclaunch::nodes
