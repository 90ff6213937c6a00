// The causes that name a node. A good node must never be among those named.
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <set>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "verdict/cause_finder.hpp"

namespace hpclaunch::verdict {
namespace {

using namespace std::chrono_literals;

/// How far the clocks of the controller, the login node and a compute node may differ.
constexpr auto clock_slack = 30s;
/// How long Slurm may take to give up on a silent node: twice the default SlurmdTimeout.
constexpr auto time_to_notice = 10min;

}  // namespace

NodeNames CauseFinder::own_nodes_in(const NodeNames& names) const {
  const std::set<std::string> wanted(names.begin(), names.end());
  auto nodes = ending_.nodes;
  std::erase_if(nodes, [&](const std::string& node) { return !wanted.contains(node); });
  return nodes;
}

NodeNames CauseFinder::nodes_named(const std::vector<std::string>& lines,
                                   const RE2& pattern) const {
  NodeNames names;
  for (const auto& line : lines) {
    std::string list;
    if (!RE2::PartialMatch(line, pattern, &list)) continue;
    for (auto& name : node_names(list)) names.push_back(std::move(name));
  }
  return own_nodes_in(names);
}

NodeNames CauseFinder::nodes_down(const std::function<bool(const NodeTrouble&)>& counts) const {
  NodeNames names;
  for (const auto& [name, trouble] : evidence_.down_nodes) {
    if (counts(trouble)) names.push_back(name);
  }
  return own_nodes_in(names);
}

std::string CauseFinder::with_reasons(NodeNames nodes) const {
  for (auto& node : nodes) {
    const auto down = evidence_.down_nodes.find(node);
    if (down != evidence_.down_nodes.end()) node += fmt::format(" ({})", down->second.reason);
  }
  return text::shorten(text::join(nodes, ", "), 600);
}

bool CauseFinder::began_by_end(const NodeTrouble& trouble, std::chrono::seconds slack) const {
  const auto began = evidence_.started.value_or(Started{}).time;
  return !ending_.ran || !began ||
         trouble.since.value_or(evidence_.now) <= *began + ending_.elapsed + slack;
}

bool CauseFinder::failed_apart_from(const NodeNames& nodes) const {
  if (!evidence_.is_script || !ending_.failure || end_.ran_elsewhere) return false;
  const std::set<std::string> names(nodes.begin(), nodes.end());
  const auto has_one = [&](const NodeNames& others) {
    return std::ranges::any_of(others, [&](const auto& node) { return names.contains(node); });
  };
  const auto log = evidence_.log_at_failure.value_or(evidence_.log_tail);
  if (has_one(first_node()) ||
      text::contains(log + text::join(ending_.lines, "\n"), "going to /tmp instead"))
    return false;
  // A step that failed unseen, with its output in a file, may have run anywhere.
  if (ending_.failed_step.empty())
    return end_.failed_srun == 0 && end_.worst_step.ok() && slurm_.worst_step.ok();
  return std::ranges::none_of(ending_.failed_step,
                              [&](const TaskExit& exit) { return has_one(exit.nodes); });
}

/// Slurm cancels a job whose Prolog failed, or requeues and holds it if the job allows that.
void CauseFinder::find_prolog_failure() {
  const bool was_held = !evidence_.held_for.empty();
  const bool may_be_slurms = state_ == "CANCELLED" || state_ == "STOPPED" || state_.empty() ||
                             ((state_ == "FAILED" || state_ == "TIMEOUT") && !ending_.ran);
  if (!was_held && !may_be_slurms) return;
  static const RE2 in_line(R"((?:Prolog failure|failed) on node ([^\s:]+))");
  const auto& lines = signs_["prolog-failed"];
  auto nodes = nodes_named(lines, in_line);
  // A job that ran may only quote a line that has no job id, so Slurm must have drained the node.
  if (ending_.ran && !text::contains(text::join(lines, "\n"), "StepId="))
    std::erase_if(nodes, [&](const auto& node) { return !evidence_.down_nodes.contains(node); });
  // A line that names no node is from slurmd on the first node, in place of starting the script.
  if (nodes.empty() && !lines.empty() && !ending_.ran) nodes = first_node();
  const auto drained_by_prolog = [&](const NodeTrouble& trouble) {
    if (!trouble.since || *trouble.since + 2s < evidence_.submitted.value_or(0s)) return false;
    const bool says_so = text::contains(text::lower(trouble.reason), "prolog") ||
                         text::contains(trouble.reason, "Job env setup error");
    // A health check may drain its node with a reason of its own, and then fail.
    if (was_held) return says_so;
    if (!ending_.ran)
      return says_so || (state_ == "CANCELLED" && *trouble.since + 5min > evidence_.now);
    // Another job's Prolog may have drained it long before someone cancelled this one.
    return says_so && began_by_end(trouble, clock_slack) && !began_by_end(trouble, -clock_slack);
  };
  if (nodes.empty()) nodes = nodes_down(drained_by_prolog);
  if (nodes.empty() && was_held && ending_.nodes.empty()) {
    // Slurm forgets the nodes of a job that it requeues, so only a lone candidate is certain.
    for (const auto& [name, trouble] : evidence_.down_nodes) {
      if (drained_by_prolog(trouble)) nodes.push_back(name);
    }
    if (nodes.size() > 1) nodes.clear();
  }
  if (!nodes.empty()) {
    add("prolog-failed", "the Prolog failed on " + with_reasons(nodes), nodes);
  } else if (was_held) {
    add("launch-held", "Slurm could not launch it: " + evidence_.held_for);
  } else if (slurm_.was_cancelled_at_start() && !ending_.ran && !slurm_.cancelled_by_user &&
             evidence_.has_controller_prolog) {
    add("controller-prolog-failed",
        "Slurm cancelled it before its script began, as it does when PrologSlurmctld fails");
  }
}

void CauseFinder::find_lost_nodes() {
  static const RE2 in_line(R"(srun: error: Node failure on (\S+))");
  const auto named = nodes_named(ending_.lines, in_line);
  const auto is_silent = [&](const NodeTrouble& trouble) {
    return trouble.is_down && cause_in(Source::node_reason, trouble.reason) != nullptr &&
           began_by_end(trouble, time_to_notice);
  };
  if (const auto* cause = cause_in(Source::state, state_); cause && cause->owner == Owner::node) {
    auto nodes = nodes_down([&](const NodeTrouble& trouble) {
      return trouble.is_down && trouble.since && began_by_end(trouble, clock_slack);
    });
    if (nodes.empty()) nodes = named;
    if (nodes.empty()) nodes = nodes_down(is_silent);
    // Any node of a pack's allocation ends all of its jobs.
    const bool is_packed = !criteria_.keys.pack.empty();
    if (nodes.empty() && ending_.nodes.size() == 1 && !is_packed) nodes = ending_.nodes;
    const auto where = is_packed ? " in its pack's allocation" : on_nodes(ending_.nodes);
    add(cause->id, "node failure" + (nodes.empty() ? where : ": " + with_reasons(nodes)), nodes);
    return;
  }
  // The job's other tasks, or its walltime, can end it before Slurm gives up on a node.
  if (!ending_.ran || state_ == "CANCELLED" || state_ == "PREEMPTED") return;
  const bool srun_gave_up = std::ranges::any_of(ending_.lines, [](const std::string& line) {
    return text::contains(line, "srun: error: Timed out waiting for job step to complete");
  });
  // A node may also be lost just after the job has failed by itself.
  const bool was_missed = !ending_.by_itself || end_.stages.ended_for == "silence" ||
                          slurm_.is_completing() || srun_gave_up || !named.empty();
  const auto nodes = nodes_down([&](const NodeTrouble& trouble) {
    return is_silent(trouble) && (was_missed || (trouble.since && began_by_end(trouble, 0s)));
  });
  if (!nodes.empty()) add("node-not-responding", "node failure: " + with_reasons(nodes), nodes);
  // Slurm can miss that a node restarted, and then keeps its job until the time is up. A job that
  // was alive at that time has Slurm's line in its log. A full run_dir could lose that too, so the
  // node is no suspect.
  const bool gets_the_line = criteria_.keys.pack.empty() || !evidence_.is_script;
  if (nodes.empty() && state_ == "TIMEOUT" && !evidence_.end && gets_the_line &&
      !text::contains(text::join(ending_.lines, "\n"), "DUE TO TIME LIMIT")) {
    advise("job-lost", fmt::format("it had vanished{} when its time ran out, and left no record",
                                   on_nodes(first_node())));
  }
}

void CauseFinder::find_broken_step() {
  static const RE2 in_line(R"(node (\d+))");
  const auto& lines = signs_["step-lost-node"];
  if (lines.empty()) return;
  // The guard's line, for a step whose srun wrote nothing to the log, names no node.
  std::size_t place = ending_.nodes.size();
  RE2::PartialMatch(lines.back(), in_line, &place);
  // srun kills the step after this line, so a job that then fails by itself has only quoted it.
  const auto& first = ending_.first_failure;
  const auto at = std::ranges::find(ending_.lines, lines.back()) - ending_.lines.begin();
  if (first && first->code != 128 + SIGKILL && first->line > static_cast<std::size_t>(at)) return;
  if (evidence_.is_script && end_.exit_code != 0 && end_.failed_srun <= 1 &&
      slurm_.worst_step.ok() && nodes_down(&NodeTrouble::is_down).empty())
    return;
  // The line gives the node's place in the step, which in a script may have only some of the nodes.
  const auto count = ending_.nodes.size();
  const auto nodes = place + 1 == count || (place < count && !evidence_.is_script)
                         ? NodeNames{ending_.nodes[place]}
                         : NodeNames{};
  add("step-lost-node",
      fmt::format("srun lost contact with {} during a step",
                  nodes.empty() ? "a node" : with_reasons(nodes)),
      nodes);
}

/// slurmstepd kills a step when its PMIx plugin cannot connect to another node. The fault may be at
/// either end, so neither is blamed.
void CauseFinder::find_broken_pmix_link() {
  static const RE2 in_line(R"((\S+) \[\d+\]: .*connection to (\S+))");
  const auto& lines = signs_["pmix-lost-link"];
  const auto& first = ending_.first_failure;
  if (lines.empty() || !first || first->code != 128 + SIGKILL) return;
  const auto at = std::ranges::find(ending_.lines, lines.front()) - ending_.lines.begin();
  std::string from;
  std::string to;
  if (first->line < static_cast<std::size_t>(at) ||
      !RE2::PartialMatch(lines.front(), in_line, &from, &to))
    return;
  advise(
      "pmix-lost-link",
      text::shorten(fmt::format("Slurm killed the step, because PMIx on {} could not connect to {}",
                                from, to),
                    300));
}

/// Finds a step that srun could not launch. srun logs every task that fails, so a failure with no
/// such line is srun's own.
void CauseFinder::find_launch_failure() {
  const auto& step = ending_.failed_step;
  const int srun_code = evidence_.is_script ? end_.failed_srun : end_.exit_code;
  if (std::ranges::any_of(step, [&](const TaskExit& exit) {
        return exit.code == srun_code && first_to_fail(step) != nullptr;
      }))
    return;
  if (!evidence_.is_script && step.empty() && srun_code != 0 &&
      had_node_not_up(criteria_, ending_)) {
    add("step-not-started",
        "Slurm refused its step: one of its nodes was not up, or short of memory");
    return;
  }
  static const RE2 jobs_mistake("(?i)cpu.bind|gres|MPI plugin|memory limit|Argument list");
  static const RE2 in_line(R"(failed on node ([^\s:]+))");
  for (const std::string_view id : {"prolog-failed", "launch-failed", "step-not-started"}) {
    const auto& lines = signs_[id];
    if (lines.empty()) continue;
    if (RE2::PartialMatch(lines.front(), jobs_mistake)) return;
    // The guard takes srun's words in a script's log for a call that ended with 1.
    const bool names_job = std::ranges::any_of(lines, [&](const std::string& line) {
      return text::contains(line, "for job " + ending_.raw_id + ":");
    });
    const bool gave_up = std::ranges::any_of(ending_.lines, [&](const std::string& line) {
      return text::contains(line, "StepId=" + ending_.raw_id + ".") &&
             text::contains(line, "aborted before step completely launched");
    });
    if (evidence_.is_script && srun_code <= 1 && !names_job && !gave_up && slurm_.worst_step.ok() &&
        end_.worst_step.ok())
      return;
    const auto words = lines.front().substr(lines.front().rfind(": ") + 2);
    const auto nodes = nodes_named(lines, in_line);
    if (id == "step-not-started") {
      add(id, fmt::format("srun could not launch a step from {}: {}",
                          HostList{first_node()}.to_string(),
                          text::shorten(lines.front().substr(lines.front().find("srun: ")), 300)));
    } else if (id == "prolog-failed" && !nodes.empty()) {
      add(id, "the Prolog failed on " + with_reasons(nodes), nodes);
    } else if (!nodes.empty()) {
      // When most cannot be reached, the fault may as well be the caller's, or the site's.
      const bool are_few = nodes.size() == 1 || 2 * nodes.size() <= ending_.nodes.size();
      add(are_few ? id : "step-not-started",
          fmt::format("srun could not launch a step{}: {}", on_nodes(nodes), words),
          are_few ? nodes : NodeNames{});
    } else {
      continue;
    }
    return;
  }
}

/// The path must be one that the job could expect on every node. One that it made, or left on some
/// nodes' own disks, is not.
void CauseFinder::find_missing_path() {
  NodeNames without;
  std::vector<PathOnNode> with;
  std::set<std::string> mounts_without;
  for (const auto& path : end_.path_on_nodes) {
    if (path.is_new) return;
    if (path.exists) {
      with.push_back(path);
    } else {
      without.push_back(path.node);
      mounts_without.insert(path.mount_point);
    }
  }
  without = own_nodes_in(without);
  const auto failing = failing_nodes();
  if (without.size() > with.size() || std::ranges::find_first_of(failing, without) == failing.end())
    return;

  const int code = ending_.first_failure ? ending_.first_failure->code : end_.exit_code;
  // slurmstepd exits with the errno of execve.
  const bool is_program =
      code == command_not_found ||
      (code == ENOENT &&
       text::contains(evidence_.log_at_failure.value_or(evidence_.log_tail), "execve(): "));
  if (!is_program && !text::contains(excerpt_.last_words, "No such file or directory")) return;
  const bool lacks_mount =
      !mounts_without.contains("") && std::ranges::none_of(with, [&](const PathOnNode& path) {
        return mounts_without.contains(path.mount_point);
      });
  // A job that leaves a program on one node alone leaves it on its first, and owns it.
  const bool is_installed = with.size() > without.size() || with.front().is_others ||
                            without.front() == ending_.nodes.front();
  if (!lacks_mount && !(is_program && is_installed)) return;
  advise(is_program ? "program-missing-on-node" : "file-missing-on-node",
         fmt::format("{} is missing{}, and the job's other nodes have it",
                     text::shorten(end_.missing_path, 300), on_nodes(without)),
         without);
}

/// The disk is the node's fault when the job failed there for lack of space, and did not fill the
/// disk itself.
void CauseFinder::find_full_disk() {
  if (!ending_.failure) return;
  const auto failing = failing_nodes();
  const bool says_so = text::contains(excerpt_.last_words, "No space left on device");
  const int code = ending_.first_failure ? ending_.first_failure->code : end_.exit_code;
  // MPI may fail to start on a full disk without saying why.
  const bool workload_did_not_start =
      !criteria_.workload.empty() && !evidence_.result && end_.stages.last_stage.empty();
  NodeNames nodes;
  std::string folder;
  for (const auto& disk : end_.full_disks) {
    if (10 * (disk.free + disk.written) >= disk.size) continue;
    // A write to a mapped file on a full disk raises SIGBUS.
    const bool explains =
        says_so || (disk.free == 0 && (code == 128 + SIGBUS || workload_did_not_start));
    if (!explains) continue;
    nodes.push_back(disk.node);
    if (folder.empty() && std::ranges::find(failing, disk.node) != failing.end())
      folder = disk.folder;
  }
  if (folder.empty()) return;
  nodes = own_nodes_in(nodes);
  advise("local-disk-full",
         fmt::format("the disk of {} is full{}", text::shorten(folder, 300), on_nodes(nodes)),
         nodes);
  found_.back().log_excerpt = excerpt_.lines;
}

void CauseFinder::find_missing_workload() {
  if (criteria_.workload.empty() || !end_.stages.last_stage.empty()) return;
  static const RE2 missing("hpclaunch-workload: (No such file|Permission denied|not found)");
  // The workload exits with 2 only for bad usage, and then says so in words of no fixed form.
  static const RE2 own_verdict("hpclaunch-workload: (failed|hung): ");
  auto log = evidence_.log_at_failure.value_or(evidence_.log_tail);
  RE2::GlobalReplace(&log, own_verdict, "");
  // slurmstepd's line about execve does not always reach the log.
  const bool ended_mutely = ending_.first_failure && ending_.first_failure->code == ENOENT &&
                            !text::contains(log, "hpclaunch-workload: ");
  if (!ended_mutely && !RE2::PartialMatch(log + text::join(ending_.lines, "\n"), missing)) return;
  NodeNames without;
  bool others_started = evidence_.result.has_value();
  for (const auto& exit : ending_.failed_step) {
    // slurmstepd exits with the errno of execve, and a shell in a container with 126 or 127.
    if (exit.code == ENOENT || exit.code == EACCES || exit.code == command_not_found ||
        exit.code == command_not_found - 1) {
      without.insert(without.end(), exit.nodes.begin(), exit.nodes.end());
    } else {
      others_started = true;
    }
  }
  without = own_nodes_in(without);
  if (others_started && !without.empty() && without.size() < ending_.nodes.size()) {
    advise("workload-missing-on-node",
           "hpclaunch-workload is missing, or cannot be run," + on_nodes(without), without);
  } else {
    advise("workload-missing",
           "hpclaunch-workload was not found" + on_nodes(without.empty() ? ending_.nodes : without),
           {}, Verdict::failed);
  }
}

}  // namespace hpclaunch::verdict
