#include "verdict/step_log.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>

#include "base/strings.hpp"
#include "verdict/evidence.hpp"

namespace hpclaunch::verdict {
namespace {

int code_of_words(std::string_view words) {
  constexpr std::string_view exited = "Exited with exit code ";
  if (words.starts_with(exited)) {
    const auto code = text::parse_digits(words.substr(exited.size())).value_or(-1);
    return code > UINT8_MAX ? -1 : static_cast<int>(code);
  }
  // glibc's names for the signals, as the node prints them. This machine's `strsignal` may differ.
  static const std::map<std::string_view, int> signals{{"Hangup", SIGHUP},
                                                       {"Interrupt", SIGINT},
                                                       {"Quit", SIGQUIT},
                                                       {"Illegal instruction", SIGILL},
                                                       {"Trace/breakpoint trap", SIGTRAP},
                                                       {"Aborted", SIGABRT},
                                                       {"Bus error", SIGBUS},
                                                       {"Floating point exception", SIGFPE},
                                                       {"Killed", SIGKILL},
                                                       {"User defined signal 1", SIGUSR1},
                                                       {"Segmentation fault", SIGSEGV},
                                                       {"User defined signal 2", SIGUSR2},
                                                       {"Broken pipe", SIGPIPE},
                                                       {"Alarm clock", SIGALRM},
                                                       {"Terminated", SIGTERM},
                                                       {"CPU time limit exceeded", SIGXCPU},
                                                       {"File size limit exceeded", SIGXFSZ}};
  const auto found = signals.find(words);
  return found == signals.end() ? -1 : 128 + found->second;
}

/// Gathers steps from the last line to the first. srun's lines about tasks do not name their step,
/// but no task ends twice in one, and `Terminating` follows a step's first failure at once.
class StepGatherer {
 public:
  void add_exit(TaskExit exit, std::int64_t first_task) {
    if (is_whole_ || tasks_.contains(first_task)) close();
    tasks_.insert(first_task);
    step_.push_back(std::move(exit));
    was_aborted_ = was_aborted_ || notice_is_abort_;
    is_whole_ = is_before_terminating_;
    is_before_terminating_ = has_notice_ = notice_is_abort_ = false;
  }

  void add_terminating() { is_before_terminating_ = true; }

  void add_notice(bool is_abort) {
    has_notice_ = true;
    notice_is_abort_ = notice_is_abort_ || is_abort;
  }

  std::vector<FailedStep> finish() {
    close();
    std::reverse(steps_.begin(), steps_.end());
    return std::move(steps_);
  }

 private:
  void close() {
    if (step_.empty()) return;
    std::reverse(step_.begin(), step_.end());
    // srun may hear of the tasks that were stopped before the one that had the step ended, as after
    // MPI_Abort. So a first task that a signal ended counts only if nothing points to such an end.
    const auto all_killed =
        std::ranges::all_of(step_, [](const TaskExit& exit) { return exit.code == 128 + SIGKILL; });
    const bool began_as_stop = has_notice_ || was_aborted_ || (all_killed && step_.size() > 1);
    for (auto& exit : step_) {
      exit.was_stopped = (exit.code == 128 + SIGKILL || exit.code == 128 + SIGTERM) &&
                         (began_as_stop || &exit != &step_.front());
    }
    steps_.push_back(std::move(step_));
    step_.clear();
    tasks_.clear();
    is_whole_ = was_aborted_ = false;
  }

  std::vector<FailedStep> steps_;
  FailedStep step_;
  std::set<std::int64_t> tasks_;
  bool is_whole_ = false;
  bool was_aborted_ = false;
  /// What the lines since the last one about a task have shown.
  bool is_before_terminating_ = false;
  bool has_notice_ = false;
  bool notice_is_abort_ = false;
};

}  // namespace

std::vector<FailedStep> failed_steps_in(const std::vector<std::string>& lines,
                                        const std::vector<std::string>& job_nodes) {
  static const RE2 task_exit(
      R"(srun: error: (\S+): tasks? (\d{1,9})[\d,-]*: (.+?)(?: \(core dumped\))?$)");
  static const RE2 terminating(R"(srun: .*Terminating (StepId=|job step ))");
  static const RE2 notice(R"(\*\*\* STEP \S+ ON |srun: First task exited)");
  const std::set<std::string> own(job_nodes.begin(), job_nodes.end());
  StepGatherer gatherer;
  for (auto i = lines.size(); i-- > 0;) {
    std::string hosts;
    std::int64_t first_task = 0;
    std::string words;
    if (RE2::PartialMatch(lines[i], task_exit, &hosts, &first_task, &words)) {
      auto nodes = node_names(hosts);
      if (nodes.empty() ||
          !std::ranges::all_of(nodes, [&](const std::string& node) { return own.contains(node); }))
        continue;
      gatherer.add_exit({std::move(nodes), code_of_words(words), i}, first_task);
    } else if (RE2::PartialMatch(lines[i], terminating)) {
      gatherer.add_terminating();
    } else if (text::contains(lines[i], "srun: Job step aborted")) {
      gatherer.add_notice(true);
    } else if (RE2::PartialMatch(lines[i], notice)) {
      gatherer.add_notice(false);
    }
  }
  return gatherer.finish();
}

const TaskExit* first_to_fail(const FailedStep& step) {
  const auto found = std::ranges::find(step, false, &TaskExit::was_stopped);
  return found == step.end() ? nullptr : &*found;
}

}  // namespace hpclaunch::verdict
