// The causes that the guard's stages and its watchdog record.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/diagnostics.hpp"
#include "verdict/cause_finder.hpp"
#include "verdict/metrics/log_line.hpp"
#include "verdict/workload_result.hpp"

namespace hpclaunch::verdict {
namespace {

std::string silence_of(const Criteria& criteria) {
  const auto& limit = criteria.keys.max_silence;
  return "printed nothing for " +
         text::format_duration(limit ? limit->limit().value_or(std::chrono::seconds(0))
                                     : std::chrono::seconds(0));
}

/// What the nodes said during a silence. None of it is proof of a node's fault.
std::vector<std::string> describe_node_states(const StageRecord& stages, NodeNames silent) {
  constexpr std::size_t most_named = 3;
  const auto node_count = silent.size();
  bool are_all_ours = true;
  std::vector<std::string> remarks;
  for (const auto& line : stages.node_states) {
    const auto words = text::split(line, ' ', 4);
    if (words.size() == 1) are_all_ours = std::erase(silent, line) > 0 && are_all_ours;
    if (words.size() < 4 || remarks.size() == most_named) continue;
    remarks.push_back(fmt::format("{}{} on {} was {}", words[3],
                                  words[2] == "-" ? "" : fmt::format(" (rank {})", words[2]),
                                  words[0], words[1] == "T" ? "stopped" : "waiting in the kernel"));
  }
  if (are_all_ours && !silent.empty() && silent.size() < node_count)
    remarks.insert(remarks.begin(), HostList{silent}.to_string() + " did not answer");
  return remarks;
}

/// For a log whose lines name their ranks: the one rank whose last line is not the others'.
std::string describe_odd_rank(std::string_view log) {
  struct LastLine {
    std::size_t place = 0;
    std::string text{};
  };
  const auto clean = text::printable(log);
  std::map<std::int64_t, LastLine> last;
  std::size_t place = 0;
  for (const auto line : text::lines(clean)) {
    const auto prefix = metrics::rank_prefix_of(line);
    const auto rank = prefix.rank ? prefix.rank : prefix.label;
    if (rank) last[*rank] = {++place, std::string(line.substr(prefix.size))};
  }
  if (last.size() < 2) return {};
  const auto first =
      std::ranges::min_element(last, {}, [](const auto& entry) { return entry.second.place; });
  std::set<std::string> others;
  for (const auto& [rank, line] : last) {
    if (rank != first->first) others.insert(line.text);
  }
  if (others.size() > 1 || others.contains(first->second.text)) return {};
  return fmt::format("rank {} fell silent first, after {}", first->first,
                     in_quotes(first->second.text));
}

struct PreflightFault {
  std::string node{};
  /// As lib/guard/preflight.sh lists them.
  std::string result{};
  std::string words{};

  [[nodiscard]] bool is_of_hardware() const {
    const auto* told = cause_in(Source::output, words);
    return result == "wrong" || result == "gpu" || (told != nullptr && told->id == "gpu-fault");
  }

  /// srun could not start the test, and did not put that down to the node.
  [[nodiscard]] bool is_untested() const {
    const auto* told = cause_in(Source::slurm_line, words);
    if (told != nullptr && told->owner != Owner::job) return told->owner != Owner::node;
    return result == "no-answer" || words.starts_with("srun: error: Unable to create step");
  }

  [[nodiscard]] std::string describe() const {
    return (result == "run-dir" ? "run_dir cannot be used: " : "") +
           text::replace_all(words, "hpclaunch-workload: wrong: ", "");
  }
};

/// The preflight's faults that count against their nodes. A hardware fault counts, unless all of
/// several nodes have the same one. Other faults count only if the nodes that passed are at least
/// as many as the nodes that have them.
std::vector<PreflightFault> faults_to_blame(const std::vector<PreflightFault>& faults,
                                            std::size_t nodes) {
  const auto passed = static_cast<std::ptrdiff_t>(nodes - faults.size());
  const auto others =
      std::ssize(faults) - std::ranges::count_if(faults, &PreflightFault::is_of_hardware);
  const bool are_all_alike = nodes > 1 && passed == 0 &&
                             std::ranges::count(faults, faults.front().result,
                                                &PreflightFault::result) == std::ssize(faults);
  auto blamed = faults;
  std::erase_if(blamed, [&](const PreflightFault& fault) {
    return fault.is_of_hardware() ? are_all_alike && others == 0
                                  : fault.is_untested() || others > passed;
  });
  return blamed;
}

NodeNames nodes_with(const std::vector<PreflightFault>& faults) {
  NodeNames nodes;
  for (const auto& fault : faults) nodes.push_back(fault.node);
  return nodes;
}

}  // namespace

void CauseFinder::find_early_end() {
  const auto& stages = end_.stages;
  find_lost_nodes();
  const auto where = on_nodes(ending_.nodes);
  if (stages.ended_for != "silence") {
    const auto& failures = evidence_.log.failures;
    const auto match = std::ranges::find_if(failures, [](const std::string& failure) {
      return failure.starts_with("the log must not match ");
    });
    if (match == failures.end()) {
      add(evidence_.log.cut_short ? "files-late" : "",
          fmt::format("stop_on_match ended it at {}, but must_not_match finds no such line in the "
                      "log that reached the login node",
                      in_quotes(stages.line)));
    } else {
      add("check-failed", fmt::format("{}, so stop_on_match ended it{}", *match, where), {},
          Verdict::failed);
    }
    return;
  }
  auto parts = describe_node_states(stages, ending_.nodes);
  if (auto rank = describe_odd_rank(evidence_.log_tail); !rank.empty())
    parts.push_back(std::move(rank));
  if (!end_.failed_setup.empty())
    parts.push_back("it was in job_setup, at " + in_quotes(end_.failed_setup));
  parts.insert(
      parts.begin(),
      fmt::format("{} {}{}, {}", stages.last_stage == "before" ? "`before`" : "it",
                  silence_of(criteria_), where,
                  stages.line.empty() ? "from its start" : "after " + in_quotes(stages.line)));
  auto& found = add("log-silent", text::join(parts, "; "), {}, Verdict::hung);
  found.is_exit = true;
  // A job that has lost a link, a GPU or its storage often says so, and then hangs.
  refine_by_log(found);
}

void CauseFinder::find_preflight_failure() {
  const auto known = found_.size();
  find_lost_nodes();
  if (found_.size() > known) {
    found_.back().cause = cause_named("preflight-node");
    return;
  }
  std::vector<PreflightFault> faults;
  for (const auto& line : end_.stages.preflight_nodes) {
    const auto words = text::split(line, ' ', 3);
    if (words.size() == 3 && words[1] != "passed")
      faults.push_back({std::string(words[0]), std::string(words[1]), std::string(words[2])});
  }
  const auto say = [&](const std::vector<PreflightFault>& some) {
    const auto& first = some.front();
    const bool differ =
        std::ranges::count(some, first.words, &PreflightFault::words) < std::ssize(some);
    return fmt::format("the preflight failed{}{}: {}", on_nodes(own_nodes_in(nodes_with(some))),
                       differ ? "; on " + first.node : "", text::shorten(first.describe(), 400));
  };
  if (const auto blamed = faults_to_blame(faults, end_.stages.preflight_nodes.size());
      !blamed.empty()) {
    add("preflight-node", say(blamed), own_nodes_in(nodes_with(blamed)));
  } else if (faults.empty()) {
    find_preflight_failure_together();
  } else if (std::ranges::all_of(faults, &PreflightFault::is_untested)) {
    add("preflight-network", say(faults));
  } else if (const auto& words = faults.front().words;
             text::contains(words, "hpclaunch-workload: No such file") ||
             text::contains(words, "hpclaunch-workload: not found") ||
             text::contains(words, "Exited with exit code 2")) {
    advise("workload-missing", "the preflight did not find hpclaunch-workload" +
                                   on_nodes(own_nodes_in(nodes_with(faults))));
  } else {
    advise("preflight-failed", say(faults));
  }
}

/// For a preflight that failed in its test of all nodes together, after each had passed alone.
void CauseFinder::find_preflight_failure_together() {
  WorkloadResult result{.verdict = Verdict::failed, .reason = end_.stages.preflight_together};
  try {
    result = parse_workload_result(end_.stages.preflight_together);
  } catch (const UnreadableResult&) {
    if (result.reason.empty()) result.reason = fmt::format("exit code {}", end_.exit_code);
  }
  NodeNames suspects;
  for (const auto& suspect : result.suspects) suspects.push_back(suspect.node);
  suspects = own_nodes_in(suspects);
  const auto* told = cause_in(Source::workload, result.reason);
  if (told == nullptr) told = cause_in(Source::slurm_line, result.reason);
  const bool is_hung_or_wrong = result.verdict == Verdict::hung || result.verdict == Verdict::wrong;
  const auto reason = fmt::format("the preflight failed{}: {}", on_nodes(ending_.nodes),
                                  text::shorten(result.reason, 400));
  // With several suspects, the workload cannot tell which of them is at fault.
  if (suspects.size() == 1 && (told != nullptr ? told->owner == Owner::node : is_hung_or_wrong)) {
    add("preflight-node", reason, suspects);
  } else if (told != nullptr ? told->retryable : is_hung_or_wrong || result.cause == "network") {
    add("preflight-network", reason);
  } else {
    advise("preflight-failed", reason);
  }
}

std::string failure_of_after(const Criteria& criteria, const End& end) {
  const auto& stages = end.stages;
  if (stages.after_ended_for == "silence") return "`after` " + silence_of(criteria);
  if (stages.after_exit_code == 0) return {};
  if (!stages.after_ended_for.empty()) return "`after` was cut short";
  return fmt::format("`after` exited with code {}", stages.after_exit_code);
}

}  // namespace hpclaunch::verdict
