#include "verdict/find_causes.hpp"

#include <fmt/format.h>
#include <re2/re2.h>
#include <sysexits.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <functional>
#include <set>

#include "text/duration.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"
#include "verdict/ending.hpp"
#include "verdict/excerpt.hpp"
#include "verdict/slurm_words.hpp"

namespace hpclaunch::verdict {
namespace {

using namespace std::chrono_literals;
using NodeNames = std::vector<std::string>;

/// What Slurm gives as the signal of a step that ran out of memory.
constexpr int out_of_memory_signal = 125;
constexpr int command_not_found = 127;
/// Between the clocks of the controller, the login node and a compute node.
constexpr auto clock_slack = 30s;
/// How long Slurm may take to give up on a silent node: twice the default SlurmdTimeout.
constexpr auto time_to_notice = 10min;

std::string describe(ExitStatus status) {
  if (status.signal != 0) return fmt::format("was killed by signal {}", status.signal);
  const char* meaning = status.code == command_not_found ? " (a program was not found)"
                        : status.code == 128 + SIGKILL   ? " (killed)"
                        : status.code == 128 + SIGSEGV   ? " (segmentation fault)"
                        : status.code == 128 + SIGPIPE
                            ? " (a pipe was closed early, under pipefail)"
                            : "";
  return fmt::format("exited with code {}{}", status.code, meaning);
}

std::string on_nodes(const NodeNames& nodes) {
  return nodes.empty() ? "" : " on " + HostList{nodes}.to_string();
}

class CauseFinder {
 public:
  CauseFinder(const Criteria& criteria, const Evidence& evidence)
      : criteria_(criteria),
        evidence_(evidence),
        ending_(ending_of(criteria, evidence)),
        state_(ending_.state),
        slurm_(evidence.slurm.value_or(SlurmJob{})),
        end_(evidence.end.value_or(End{})) {
    for (const auto& line : ending_.lines) {
      if (const auto* cause = cause_in(Source::slurm_line, line); cause && is_of_this_job(line))
        signs_[cause->id].push_back(line);
    }
  }

  std::vector<FoundCause> find() {
    if (!ending_.by_itself) {
      find_refusal();
      find_prolog_failure();
      find_lost_nodes();
      if (state_ == "OUT_OF_MEMORY" || state_ == "TIMEOUT") find_lack_of_memory();
      find_state();
      return std::move(found_);
    }
    // A full disk may well be why the job failed, so it comes before the exit code.
    find_lost_output();
    if (!end_.failed_setup.empty()) {
      add("job-setup-failed",
          fmt::format("job_setup {}{}, at this line: {}", describe({.code = end_.exit_code}),
                      on_nodes(first_node()), text::shorten(end_.failed_setup, 300)));
    }
    if (const auto nodes = own_nodes_in(end_.without_run_dir); !nodes.empty()) {
      advise("run-dir-unreachable", "run_dir cannot be reached" + on_nodes(nodes), nodes);
    } else if (end_.ran_elsewhere) {
      advise("run-dir-unreachable", "a task could not enter run_dir, and ran in /tmp");
    }
    if (!ending_.failure) return std::move(found_);
    find_launch_failure();
    find_lost_nodes();
    find_lack_of_memory();
    find_missing_workload();
    find_exit(*ending_.failure);
    return std::move(found_);
  }

 private:
  FoundCause& add(std::string_view id, std::string reason, NodeNames nodes = {},
                  Verdict verdict = Verdict::error) {
    return found_.emplace_back(
        FoundCause{cause_named(id), verdict, std::move(reason), std::move(nodes)});
  }

  /// With the cause's next step after the words.
  void advise(std::string_view id, const std::string& words, NodeNames nodes = {},
              Verdict verdict = Verdict::error) {
    add(id, fmt::format("{}; {}", words, cause_named(id)->next_step), std::move(nodes), verdict);
  }

  [[nodiscard]] bool is_of_this_job(const std::string& line) const {
    static const RE2 job_id(R"((?:StepId=|for job |launch for |in step )(\d+))");
    std::string id;
    return !RE2::PartialMatch(line, job_id, &id) || id == ending_.job_id;
  }

  [[nodiscard]] NodeNames first_node() const {
    return {ending_.nodes.begin(), ending_.nodes.begin() + (ending_.nodes.empty() ? 0 : 1)};
  }

  /// Those of the job's nodes that are among `names`, in the job's order.
  [[nodiscard]] NodeNames own_nodes_in(const NodeNames& names) const {
    const std::set<std::string> wanted(names.begin(), names.end());
    auto nodes = ending_.nodes;
    std::erase_if(nodes, [&](const std::string& node) { return !wanted.contains(node); });
    return nodes;
  }

  /// The job's nodes that the pattern's group names in these lines.
  [[nodiscard]] NodeNames nodes_named(const std::vector<std::string>& lines,
                                      const RE2& pattern) const {
    NodeNames names;
    for (const auto& line : lines) {
      std::string list;
      if (!RE2::PartialMatch(line, pattern, &list)) continue;
      for (auto& name : node_names(list)) names.push_back(std::move(name));
    }
    return own_nodes_in(names);
  }

  [[nodiscard]] NodeNames nodes_down(const std::function<bool(const NodeTrouble&)>& counts) const {
    NodeNames names;
    for (const auto& [name, trouble] : evidence_.down_nodes) {
      if (counts(trouble)) names.push_back(name);
    }
    return own_nodes_in(names);
  }

  /// `n2 (Not responding), n3`.
  [[nodiscard]] std::string with_reasons(NodeNames nodes) const {
    for (auto& node : nodes) {
      const auto down = evidence_.down_nodes.find(node);
      if (down != evidence_.down_nodes.end()) node += fmt::format(" ({})", down->second.reason);
    }
    return text::shorten(text::join(nodes, ", "), 600);
  }

  /// Whether a node's trouble had begun by `slack` after the job's end, as far as can be told.
  [[nodiscard]] bool began_by_end(const NodeTrouble& trouble, std::chrono::seconds slack) const {
    const auto began = evidence_.started.value_or(Started{}).time;
    return !ending_.ran || !began ||
           trouble.since.value_or(evidence_.now) <= *began + ending_.elapsed + slack;
  }

  void find_refusal() {
    const auto receipt = evidence_.receipt.value_or(Receipt{});
    // Slurm keeps a FAILED record of some jobs that it refuses.
    if (receipt.kind != Receipt::Kind::refused || ending_.ran || !ending_.nodes.empty()) return;
    if (const auto& earlier = evidence_.earlier) {
      add(earlier->cause,
          fmt::format("{}; Slurm refused another attempt without {}: {}", earlier->reason,
                      HostList{earlier->suspect_nodes}.to_string(), receipt.message),
          earlier->suspect_nodes, earlier->verdict);
      return;
    }
    const auto& cause = cause_of_refusal(receipt.message);
    const bool skips = evidence_.cluster_was_chosen && cause.about_size;
    advise(cause.id,
           fmt::format("{}: {}",
                       skips ? "not run, as it does not fit this cluster" : "Slurm refused it",
                       receipt.message),
           {}, skips ? Verdict::skipped : Verdict::error);
  }

  /// Slurm cancels a job whose Prolog failed, or requeues and holds it if the job allows that.
  void find_prolog_failure() {
    const bool was_held = !evidence_.held_for.empty();
    const bool may_be_slurms = state_ == "CANCELLED" || state_ == "STOPPED" || state_.empty() ||
                               (state_ == "FAILED" && !ending_.ran);
    if (!was_held && !may_be_slurms) return;
    static const RE2 in_line(R"((?:Prolog failure|failed) on node ([^\s:]+))");
    const auto& lines = signs_["prolog-failed"];
    auto nodes = nodes_named(lines, in_line);
    // A job that ran may only quote a line that has no job id, so Slurm must have drained the node.
    if (ending_.ran && !text::contains(text::join(lines, "\n"), "StepId="))
      std::erase_if(nodes, [&](const auto& node) { return !evidence_.down_nodes.contains(node); });
    // slurmd writes this one, which names no node, in place of starting the script.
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

  void find_lost_nodes() {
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
      if (nodes.empty() && ending_.nodes.size() == 1) nodes = ending_.nodes;
      add(cause->id,
          nodes.empty() ? "node failure" + on_nodes(ending_.nodes)
                        : "node failure: " + with_reasons(nodes),
          nodes);
      return;
    }
    // The job's other tasks, or its walltime, can end it before Slurm gives up on a node.
    if (!ending_.ran || state_ == "CANCELLED" || state_ == "PREEMPTED") return;
    const bool srun_gave_up = std::ranges::any_of(ending_.lines, [](const std::string& line) {
      return text::contains(line, "srun: error: Timed out waiting for job step to complete");
    });
    // A node may also be lost just after the job has failed by itself.
    const bool was_missed =
        !ending_.by_itself || slurm_.is_completing() || srun_gave_up || !named.empty();
    const auto nodes = nodes_down([&](const NodeTrouble& trouble) {
      return is_silent(trouble) && (was_missed || (trouble.since && began_by_end(trouble, 0s)));
    });
    if (!nodes.empty()) add("node-not-responding", "node failure: " + with_reasons(nodes), nodes);
  }

  /// srun tells of every task that fails, so a failure that no such line explains is srun's own.
  void find_launch_failure() {
    const auto& step = ending_.failed_step;
    const int srun_code = evidence_.is_script ? end_.failed_srun : end_.exit_code;
    if (std::ranges::any_of(step, [&](const TaskExit& exit) {
          return exit.code == srun_code && first_to_fail(step) != nullptr;
        }))
      return;
    static const RE2 jobs_mistake("(?i)cpu.bind|gres|MPI plugin|memory limit|Argument list");
    static const RE2 in_line(R"(failed on node ([^\s:]+))");
    for (const std::string_view id : {"prolog-failed", "launch-failed", "step-not-started"}) {
      const auto& lines = signs_[id];
      if (lines.empty()) continue;
      if (RE2::PartialMatch(lines.front(), jobs_mistake)) return;
      // The guard takes srun's words in a script's log for a call that ended with 1.
      const bool names_job = std::ranges::any_of(lines, [&](const std::string& line) {
        return text::contains(line, "for job " + ending_.job_id + ":");
      });
      if (evidence_.is_script && srun_code <= 1 && !names_job && slurm_.worst_step.ok() &&
          end_.worst_step.ok())
        return;
      const auto words = lines.front().substr(lines.front().rfind(": ") + 2);
      const auto nodes = nodes_named(lines, in_line);
      if (id == "step-not-started") {
        add(id, fmt::format(
                    "srun could not launch a step from {}: {}", HostList{first_node()}.to_string(),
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

  /// Any node would have run out, so none is blamed.
  void find_lack_of_memory() {
    static const RE2 in_line(R"(srun: error: (\S+): tasks? \S+: Out Of Memory)");
    const auto& lines = signs_["out-of-memory"];
    const auto nodes = nodes_named(lines, in_line);
    const bool by_log = !nodes.empty() || std::ranges::any_of(lines, [](const std::string& line) {
      return text::contains(line, "Detected ");
    });
    const bool by_step = slurm_.worst_step.signal == out_of_memory_signal ||
                         end_.worst_step.signal == out_of_memory_signal;
    // Under `steps: last`, an earlier step may have run out on purpose.
    const bool is_other_step = criteria_.last_step_decides && ending_.first_failure &&
                               ending_.first_failure->code > 0 &&
                               ending_.first_failure->code != 128 + SIGKILL;
    if (state_ != "OUT_OF_MEMORY" && (is_other_step || (!by_log && !by_step))) return;
    const auto words = "out of memory" + on_nodes(nodes.empty() ? ending_.nodes : nodes);
    if (state_ == "TIMEOUT") {
      advise("out-of-memory", "the walltime ran out after a step was " + words, {},
             Verdict::timeout);
    } else {
      advise("out-of-memory", words, {}, Verdict::failed);
    }
  }

  void find_missing_workload() {
    if (criteria_.workload.empty()) return;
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
      advise(
          "workload-missing",
          "hpclaunch-workload was not found" + on_nodes(without.empty() ? ending_.nodes : without),
          {}, Verdict::failed);
    }
  }

  void find_lost_output() {
    if (end_.write_error.empty()) return;
    const auto* cause = cause_in(Source::output, end_.write_error);
    const bool is_full = cause != nullptr && cause->id == "disk-full";
    add(is_full ? "run-dir-full" : "",
        "part of its output did not reach run_dir: " + end_.write_error);
  }

  void find_exit(ExitStatus status) {
    const auto& first = ending_.first_failure;
    std::string reason = ending_.failed_part + describe(status);
    if (first && first->code > 0 && first->code != status.code) {
      // srun returns the highest code, which is often that of a task that it stopped.
      const auto own = describe({.code = first->code});
      reason = evidence_.is_script && end_.exit_code != 0 ? reason + " after a task " + own
                                                          : ending_.failed_part + own;
      status = {.code = first->code};
    }
    reason += on_nodes(first ? first->nodes : ending_.nodes);
    auto excerpt = excerpt_of(evidence_.log_at_failure.value_or(evidence_.log_tail),
                              first ? ending_.lines[first->line] : "", status.code);
    if (!excerpt.exception.empty()) reason += ", after " + excerpt.exception;

    std::string_view id = criteria_.workload.empty() ? "exit-code" : "workload-failed";
    if (status.code == command_not_found) id = "program-not-found";
    if (!first && !signs_["wait-time"].empty()) {
      id = "wait-time";
      reason += ": srun stopped the tasks that outlasted the first by more than its --wait";
    }
    if (const auto* told = cause_in(Source::output, excerpt.last_words)) id = told->id;
    if (!evidence_.test_failure.empty()) reason += "; " + evidence_.test_failure;
    // A node that tells of the network's or the site's fault is only its victim.
    const auto owner = cause_named(id)->owner;
    const bool blames = first && owner != Owner::network && owner != Owner::site;
    auto& found = add(id, reason, blames ? first->nodes : NodeNames{}, Verdict::failed);
    found.log_excerpt = std::move(excerpt.lines);
    found.is_exit = true;
  }

  /// Always finds something.
  void find_state() {
    const auto after = text::format_duration(ending_.elapsed);
    const auto* cause = cause_in(Source::state, state_);
    if (state_ == "TIMEOUT") {
      add(cause->id, fmt::format("the walltime ran out after {}{}", after, on_nodes(ending_.nodes)),
          {}, Verdict::timeout);
    } else if (state_ == "PREEMPTED") {
      add(cause->id, "preempted after " + after);
    } else if (cause != nullptr || state_ == "OUT_OF_MEMORY") {
      // A node failure, and the lack of memory, have been found already.
    } else if (state_ == "CANCELLED") {
      add("",
          ending_.ran ? "cancelled in Slurm after " + after
                      : "cancelled in Slurm before it started",
          {}, Verdict::cancelled);
    } else if (state_ == "DEADLINE") {
      add("", "it could not start before its sbatch --deadline");
    } else if (state_ == "STOPPED" || state_ == "REQUEUED") {
      add("", fmt::format("stopped after {}, and Slurm no longer says why", after));
    } else if (evidence_.end) {
      add("", fmt::format("Slurm says {}, a state that hpclaunch does not know", state_));
    } else if (!find_guard_failure()) {
      find_missing_end();
    }
  }

  /// The guard exits with EX_TEMPFAIL when it cannot go on, and says why if the log takes that.
  bool find_guard_failure() {
    static const RE2 own_line(R"((?s).*hpclaunch: ([^\n]*))");
    static const RE2 not_mounted("Read-only file system|No such file or directory|Stale file");
    if (!evidence_.end_is_damaged && (state_ != "FAILED" || slurm_.script.code != EX_TEMPFAIL))
      return false;
    const auto log = last_lines(evidence_.log_tail);
    std::string said;
    RE2::PartialMatch(log, own_line, &said);
    if (text::contains(said, "--chdir")) {
      add("exit-code", said, {}, Verdict::failed);
    } else if (text::contains(said, "cannot write") && RE2::PartialMatch(log, not_mounted)) {
      advise("run-dir-unreachable", "run_dir cannot be written" + on_nodes(first_node()),
             first_node());
    } else if (said.empty() || text::contains(said, "cannot write") || evidence_.end_is_damaged) {
      add("run-dir-full",
          fmt::format(
              "it could not write its records{}; the disk of run_dir is full, over quota or "
              "not mounted there",
              on_nodes(first_node())));
    } else {
      return false;
    }
    return true;
  }

  void find_missing_end() {
    const auto where = on_nodes(ending_.nodes);
    if (ending_.ran && state_ == "FAILED" && slurm_.script.code != EX_TEMPFAIL) {
      // The guard died with the job, as under kill -9 or when memory ran out.
      find_lack_of_memory();
      add("exit-code", "the job " + describe(slurm_.script) + where, {}, Verdict::failed);
    } else if (ending_.ran) {
      advise("no-end-record",
             fmt::format("{}, and it left no record of its end{}",
                         state_.empty() ? "Slurm has forgotten the job" : "Slurm says " + state_,
                         where));
    } else if (!evidence_.slurm || state_.empty()) {
      add("", "it left the queue without starting, and Slurm no longer says why");
    } else if (ending_.nodes.empty()) {
      add("", fmt::format("Slurm ended it as {} before it had any node: {}", state_,
                          slurm_.reason.empty() ? "no reason given" : slurm_.reason));
    } else {
      advise("script-not-started",
             fmt::format("the job ended as {} ({}:{}) before its script began{}", state_,
                         slurm_.script.code, slurm_.script.signal, on_nodes(first_node())),
             first_node());
    }
  }

  const Criteria& criteria_;
  const Evidence& evidence_;
  const Ending ending_;
  const std::string& state_;
  const SlurmJob slurm_;
  const End end_;
  /// Slurm's lines about this job, by the id of the cause that they show.
  std::map<std::string_view, std::vector<std::string>> signs_;
  std::vector<FoundCause> found_;
};

}  // namespace

std::vector<FoundCause> find_causes(const Criteria& criteria, const Evidence& evidence) {
  return CauseFinder(criteria, evidence).find();
}

}  // namespace hpclaunch::verdict
