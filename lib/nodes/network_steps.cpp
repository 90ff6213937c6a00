#include "nodes/network_steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "nodes/scores.hpp"
#include "plan/script/words.hpp"

namespace hpclaunch::nodes {
namespace {

/// The workload's flags for a test of the network: those of a pair, changed for this kind of test.
Flags network_flags(const Fleet& fleet, const TestSettings& settings, const TestTarget& target) {
  auto flags = settings.flags.at(node_tests[pair_metric].workload);
  flags.erase("groups");
  if (!settings.takes_fastest_iteration) flags.emplace("min-time", "1s");
  if (settings.backend == "nccl") flags.emplace("timing", "single");
  if (target.network->change_flags != nullptr) target.network->change_flags(fleet, target, flags);
  return flags;
}

}  // namespace

bool is_nic_name(std::string_view name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-";
  return !name.empty() && name.size() <= 64 &&
         name.find_first_not_of(allowed) == std::string_view::npos;
}

std::string network_suffix(const TestTarget& target) {
  if (target.network == nullptr) return {};
  return fmt::format("@{}{}{}", target.network->name, target.nic.empty() ? "" : "-", target.nic);
}

int network_ranks(const TestSettings& settings, const TestTarget& target) {
  return target.network->is_of_one_nic ? 1 : settings.ranks_in[pair_metric];
}

std::string network_function(const TestTarget& target) {
  // All pairs of a rail share a function, and find their nodes in their label.
  const auto key =
      target.others.empty() ? target.nic : fmt::format("{} {}", target.first, target.second);
  return fmt::format("{}_{}", target.network->name, text::fingerprint(key));
}

std::string network_functions(const Fleet& fleet, const TestSettings& settings,
                              const Batch& batch) {
  std::map<std::string, const TestTarget*> by_function;
  for (const auto& target : batch) {
    if (target.network != nullptr) by_function.emplace(network_function(target), &target);
  }
  std::string lines;
  for (const auto& [function, target] : by_function) {
    const auto names = fleet.hosts(target->members()).names;
    lines += fmt::format(
        "check_{}() {{ check_label=$1 check_step {} {} \"$2\" {} {}; }}\n", function,
        target->others.empty() ? "\"${1%@*}\"" : script::bash_word(text::join(names, "+")),
        network_ranks(settings, *target), node_tests[pair_metric].workload,
        flag_words(network_flags(fleet, settings, *target)));
  }
  return lines;
}

std::string describe_network_round(const std::vector<Batch>& batches) {
  std::int64_t tests = 0;
  for (const auto& batch : batches) tests += std::ssize(batch);
  return fmt::format("{} {}", text::count_of(tests, "test"),
                     batches.front().front().network->words);
}

void heed_refusal(const verdict::StepFiles& step, TestResult& test) {
  if (test.network == nullptr || !is_broken(test)) return;
  // Search the log too: the result may be the partner's, which knows only that the other rank is
  // gone.
  const auto said = test.reason + "\n" + step.log_tail;
  for (auto line : text::lines(said)) {
    const bool is_too_old = text::contains(line, "has no flag");
    test.is_unsupported = is_too_old || text::contains(line, " has no NIC ");
    if (!test.is_unsupported && !text::contains(line, " has no link on ")) continue;
    constexpr std::string_view prefix = "hpclaunch-workload: failed: ";
    if (line.starts_with(prefix)) line.remove_prefix(prefix.size());
    test.reason = is_too_old ? "a node's workload program is too old for it; run hpclaunch deploy"
                             : text::shorten(text::one_line(line), 300);
    if (test.is_unsupported) test.verdict = Verdict::error;
    return;
  }
}

void note_network(const verdict::WorkloadResult& result, TestResult& test) {
  constexpr std::uint64_t most_bytes_for_latency = 64;
  if (test.network == nullptr && test.is_pair())
    std::ranges::copy_if(result.nics, std::back_inserter(test.nics), is_nic_name);
  if (test.network == nullptr || !test.network->is_of_one_nic || result.sizes.empty()) return;
  const auto& smallest = result.sizes.front();
  if (std::cmp_less_equal(smallest.bytes, most_bytes_for_latency) && smallest.min_us > 0)
    test.latency_us = smallest.min_us;
}

}  // namespace hpclaunch::nodes
