// Gathers all that is known of one job, and has it diagnosed.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "slurm/events.hpp"
#include "slurm/login.hpp"
#include "slurm/nodes.hpp"
#include "slurm/rows.hpp"
#include "verdict/diagnosis/secrets.hpp"
#include "verdict/evidence.hpp"
#include "verdict/slurm_words.hpp"
#include "why/explanation.hpp"
#include "why/inspect.hpp"
#include "why/job_choice.hpp"
#include "why/job_logs.hpp"
#include "why/node_history.hpp"
#include "why/other_jobs.hpp"
#include "why/own_jobs.hpp"
#include "why/submit_line.hpp"

namespace hpclaunch {
namespace why {
namespace {

using Result = Explanation::Result;

/// Slurm may mark a node down only minutes after it has ended a job.
constexpr std::chrono::minutes outage_margin(15);

/// Why Slurm has nothing on the job.
std::string reason_for_absence(Login& login, const slurm::JobLookup& lookup) {
  if (!lookup.queue_failure.empty()) return lookup.queue_failure;
  if (!lookup.accounting_failure.empty()) return lookup.accounting_failure;
  auto calls = login.slurm_program();
  slurm::ask_whose_jobs_show(calls);
  if (slurm::shows_only_own_jobs(login.run(calls)))
    return "it is not one of your jobs, and PrivateData hides those of other users";
  return lookup.has_accounting ? "it is in neither the queue nor accounting"
                               : "it is not in the queue, and this cluster has no accounting";
}

ExplainedJob explained(const slurm::JobStart& start) {
  const auto& job = start.job;
  ExplainedJob shown{job.id,
                     job.name,
                     start.user,
                     job.state,
                     job.script.code,
                     job.script.signal,
                     verdict::node_names(job.nodes)};
  if (start.started) shown.started.emplace(*start.started);
  if (start.ended) shown.ended.emplace(*start.ended);
  return shown;
}

/// Makes the answer safe to print. Job names, paths and drain reasons can hold any text, as a log
/// can.
void make_safe(Explanation& answer) {
  const auto clean = [](std::string& words) { words = verdict::safe_to_show(words); };
  for (auto* list : {&answer.notes, &answer.unread}) std::ranges::for_each(*list, clean);
  for (auto& line : answer.evidence) clean(line.text);
  for (auto& log : answer.logs) log = text::one_line(log);
  clean(answer.summary);
  if (answer.job) clean(answer.job->name);
  if (verdict::safe_to_show(answer.resubmit) != answer.resubmit) answer.resubmit.clear();
}

class Inquiry {
 public:
  Inquiry(Login& login, const ExplainOptions& options, JobChoice choice, Explanation& answer)
      : login_(login),
        options_(options),
        choice_(std::move(choice)),
        start_(choice_.start),
        answer_(answer),
        logs_(login, answer) {}

  void run() {
    answer_.job = explained(start_);
    answer_.notes = choice_.notes;
    ask_slurm();
    const auto attempt =
        is_own_job(start_) ? find_own_attempt(login_, start_, details_) : std::nullopt;
    read_logs(attempt);
    const auto signs = logs_.finish();
    if (start_.job.state == "COMPLETED" && has_failed(start_)) {
      answer_.notes.emplace_back("the script exited with 0, but one of its steps had failed");
      facts_.state = "FAILED";
      facts_.exit = start_.job.worst_step;
    }
    std::optional<NodeHistory> history;
    if (!facts_.nodes.empty() && (has_failed(start_) || options_.inspect))
      consult_nodes(*signs, history);
    if (history && has_failed(start_)) look_at_other_jobs(*signs, *history);
    judge(*signs);
    logs_.renumber_evidence();
    if (!attempt) doubt_without_log(answer_);
    const bool is_of_check = attempt && !attempt->check.empty();
    if (attempt && attempt->outcome && !choice_.is_requeued)
      apply_outcome(answer_, *attempt->outcome);
    if (is_of_check && start_.job.state == "COMPLETED") refer_to_check(answer_, attempt->check);
    weigh_doubts();
    advise();
    make_safe(answer_);
    if (history && answer_.result != Result::no_failure) history->add_notes();
    // The failure is not stored for a node check, which stores its own verdicts, or for a drill,
    // whose fault is no node's.
    const bool counts = !is_of_check && !(attempt && attempt->outcome && attempt->outcome->drill);
    if (history && has_failed(start_) && counts && !login_.stop().stop_requested())
      history->store_failure(facts_.faults, is_node_in_doubt_);
  }

 private:
  /// The diagnosis from Slurm's record and the ends of the logs alone.
  verdict::Diagnosis skim() {
    ask_slurm();
    logs_.read_only_ends();
    read_logs(std::nullopt);
    return verdict::diagnose(*logs_.finish(), facts_);
  }

  void look_at_other_jobs(const verdict::LogSigns& signs, const NodeHistory& history) {
    const auto node = node_in_doubt(signs, facts_);
    if (node.empty()) return;
    is_node_in_doubt_ = true;
    facts_.earlier = other_failures(login_, start_, node, history.failures_begun_on(node),
                                    [&](const JobChoice& other) {
                                      Explanation unused;
                                      return Inquiry(login_, {}, other, unused).skim();
                                    });
  }

  void ask_slurm() {
    const auto& job = start_.job;
    facts_ = {.id = start_.raw_id,
              .state = job.state,
              .exit = job.script,
              .nodes = verdict::node_names(job.nodes),
              .cancelled_by_user = job.cancelled_by_user,
              .started = start_.started,
              .ended = start_.ended};
    auto calls = login_.slurm_program();
    calls.call({"send_time"});
    calls.call({"send_user"});
    slurm::ask_job_details(calls, start_);
    if (start_.started) {
      slurm::ask_node_details(calls, facts_.nodes);
      calls.call(slurm::node_list_call());
      const auto end = start_.ended.value_or(*start_.started + job.elapsed);
      slurm::ask_outages(calls, job.nodes, *start_.started, end + outage_margin);
    }
    reply_ = login_.run(calls);
    now_ = slurm::time_in(reply_.get("time").at(1)).value_or(std::chrono::seconds(0));
    details_ = slurm::read_job_details(reply_, start_);
    facts_.failed_node = details_.failed_node;
    for (const auto& [step, tasks, line] : details_.steps)
      facts_.steps.push_back(
          {step.id, step.state, step.script, verdict::node_names(step.nodes), tasks});
    if (start_.started) read_events();
    facts_.aliases = slurm::read_node_aliases(reply_);
    read_script();
  }

  void read_events() {
    const auto outages = slurm::read_outages(reply_).value_or(slurm::Outages{});
    if (!outages.failure.empty()) answer_.unread.push_back("node events: " + outages.failure);
    std::set<std::pair<std::string, std::string>> lasting;
    for (const auto& outage : outages.all) {
      facts_.events.push_back({outage.node, outage.trouble, outage.until});
      if (!outage.until) lasting.emplace(outage.node, outage.trouble.reason);
    }
    const auto& sinfo = reply_.get("sinfo");
    if (const auto failure = slurm::failure_of(sinfo); !failure.empty())
      answer_.unread.push_back("the state of the nodes: " + failure);
    nodes_ = slurm::list_nodes(sinfo.at(2));
    const std::set<std::string> own(facts_.nodes.begin(), facts_.nodes.end());
    auto troubled = nodes_;
    std::erase_if(troubled, [&](const SlurmNode& node) {
      return !own.contains(node.name) || !node.is_out_of_service();
    });
    for (const auto& [node, trouble] : slurm::troubles_of(troubled)) {
      // A node that has only now stopped answering says nothing about a job that ended long ago.
      if (!trouble.since && start_.ended && now_ > *start_.ended + outage_margin) continue;
      if (!lasting.contains({node, trouble.reason})) facts_.events.push_back({node, trouble});
    }
  }

  /// Where Slurm has no copy of the script, the file stands in for it, though it may have changed.
  void read_script() {
    const auto path = script_path_of(parse_submit_line(details_.submit_line), start_);
    if (path.empty()) return;
    auto calls = Login::program();
    calls.call({"send_script", path});
    const auto reply = login_.run(calls);
    const auto* file = reply.find("script-file");
    script_exists_ = file != nullptr && file->at(1).starts_with("#!");
    if (script_exists_ && details_.script.empty()) details_.script = file->at(1);
  }

  void read_logs(const std::optional<OwnAttempt>& attempt) {
    if (!options_.logs.empty()) {
      logs_.read_named(options_.logs);
    } else if (choice_.is_requeued && choice_.last.started) {
      answer_.unread.emplace_back("the log: The job's next start has written to it");
    } else if (attempt) {
      logs_.read_own(start_, {{literal_glob(attempt->log)}}, false);
    } else if (start_.started || start_.job.restarts > 0) {
      // Of a requeued job, the controller has only the last start.
      auto named = start_;
      named.output = choice_.last.output;
      named.error = choice_.last.error;
      logs_.read_own(start_, log_names(named, details_), !choice_.last.is_in_queue);
    }
    facts_.last_output = logs_.last_output();
  }

  void consult_nodes(const verdict::LogSigns& signs, std::optional<NodeHistory>& history) {
    std::vector<NodeReading> readings;
    if (options_.inspect) readings = inspect_nodes(login_, nodes_, start_.job, options_, answer_);
    std::set<std::string> nodes(facts_.nodes.begin(), facts_.nodes.end());
    std::map<std::string, std::vector<std::string>> addresses;
    for (const auto& reading : readings) {
      answer_.inspected_nodes.push_back(reading.counters.node);
      nodes.insert(reading.counters.node);
      addresses[reading.counters.node] = reading.addresses;
    }
    if (!readings.empty()) facts_.aliases = slurm::read_node_aliases(reply_, addresses);

    history.emplace(login_, start_, std::vector(nodes.begin(), nodes.end()), answer_);
    CounterFindings found;
    if (!readings.empty()) {
      const auto past = history->past(slurm::read_node_details(reply_));
      found = compare_counters(readings, past, facts_, verdict::diagnose(signs, facts_));
      readings = readings_to_store(std::move(readings), past, found.faults);
    }
    facts_.faults = history->faults_found_before();
    if (facts_.faults.empty()) {
      facts_.faults = std::move(found.faults);
      doubts_ = std::move(found.doubts);
    }
    history->store_readings(readings);
  }

  void judge(const verdict::LogSigns& signs) {
    const auto& job = start_.job;
    const auto& last = choice_.last;
    answer_.result = has_failed(last)       ? Result::failed
                     : last.job.has_ended() ? Result::no_failure
                                            : Result::unfinished;
    if (has_failed(start_)) return adopt(answer_, verdict::diagnose(signs, facts_));

    // Slurm knows of no failure, so it is the log alone that may show one.
    facts_.state.clear();
    facts_.exit.reset();
    facts_.steps.clear();
    const auto diagnosis = verdict::diagnose(signs, facts_);
    if (job.has_ended()) {
      answer_.summary = "it succeeded";
      if (diagnosis.cause.empty()) return;
      answer_.summary += ", though its log has an error";
      adopt(answer_, {.summary = answer_.summary,
                      .next_step = "if that ended its work, have the script pass on the exit code, "
                                   "as with `set -eo pipefail`",
                      .evidence = diagnosis.evidence,
                      .first_error = diagnosis.first_error});
    } else if (const auto* obstacle = verdict::obstacle_for(job)) {
      adopt(answer_, {obstacle->owner, std::string(obstacle->id),
                      fmt::format("it is pending for {}, and will not start by itself", job.reason),
                      std::string(obstacle->next_step)});
    } else if (!diagnosis.cause.empty()) {
      adopt(answer_, diagnosis);
      answer_.notes.push_back(job.state == "PENDING"
                                  ? "this is from the log of its last start"
                                  : "the job has not ended; this is from its log so far");
    } else {
      answer_.summary = describe_progress();
    }
  }

  [[nodiscard]] std::string describe_progress() const {
    const auto& job = start_.job;
    auto words = "it is " + text::lower(job.state);
    if (!job.reason.empty()) words += fmt::format(" ({})", job.reason);
    if (!facts_.last_output) return words;
    const auto silence = std::max(now_ - *facts_.last_output, std::chrono::seconds(0));
    return fmt::format("{}; its log shows no failure, and was last written {} ago", words,
                       text::format_duration(silence));
  }

  /// Counters that did not decide the matter are still worth knowing of.
  void weigh_doubts() {
    constexpr std::size_t most_shown = 5;
    const bool is_open = !answer_.cause.empty() && answer_.suspect_nodes.empty() &&
                         (answer_.owner != Owner::job || answer_.cause == "time-limit") &&
                         answer_.owner != Owner::storage;
    const auto is_in = [](const auto& nodes, const std::string& node) {
      return std::ranges::count(nodes, node) > 0;
    };
    doubts_.insert(doubts_.begin(), facts_.faults.begin(), facts_.faults.end());
    std::size_t shown = 0;
    for (const auto& [node, words, is_of_link] : doubts_) {
      if (is_in(answer_.suspect_nodes, node)) continue;
      if (shown++ < most_shown) answer_.notes.push_back(fmt::format("on {}, {}", node, words));
      if (is_open && !is_in(answer_.nodes_to_test, node)) answer_.nodes_to_test.push_back(node);
    }
    if (doubts_.empty() && !answer_.inspected_nodes.empty()) {
      answer_.notes.push_back(
          fmt::format("the counters of {} show no fault", list_of(answer_.inspected_nodes)));
    }
  }

  void advise() {
    const auto& suspects = answer_.suspect_nodes;
    // Slurm runs a requeued job again by itself, and a second copy would race with it.
    if (answer_.result != Result::failed || (suspects.empty() && !answer_.retryable)) return;
    // A job that hpclaunch submitted cannot be resubmitted with sbatch: its guard runs each attempt
    // only once.
    if (is_own_job(start_)) return;
    answer_.resubmit = resubmit_command(start_, details_, script_exists_, suspects);
    if (!answer_.resubmit.empty() && reply_.get("user").at(1) != start_.user) {
      answer_.notes.push_back(fmt::format(
          "the Resubmit line is for {} to run; it would run their script as you", start_.user));
    }
  }

  Login& login_;
  const ExplainOptions& options_;
  JobChoice choice_;
  const slurm::JobStart& start_;
  Explanation& answer_;
  JobLogs logs_;

  /// Slurm's answers about the job's details and its nodes.
  shell::Reply reply_{{}};
  /// By the login node's clock.
  std::chrono::seconds now_{0};
  slurm::JobDetails details_;
  bool script_exists_ = false;
  bool is_node_in_doubt_ = false;
  std::vector<SlurmNode> nodes_;
  verdict::JobFacts facts_;
  std::vector<verdict::NodeFault> doubts_;
};

/// For a job that Slurm does not know.
void explain_from_logs(Login& login, const std::string& id, const ExplainOptions& options,
                       Explanation& answer) {
  JobLogs logs(login, answer);
  logs.read_named(options.logs);
  adopt(answer, verdict::diagnose(*logs.finish(), {.id = text::parse_digits(id) ? id : ""}));
  answer.result = answer.cause.empty() ? Result::unknown : Result::failed;
  if (answer.cause.empty()) answer.summary = "the log shows no failure";
}

}  // namespace
}  // namespace why

Explanation explain_job(const Cluster& cluster, const std::string& job_id,
                        const ExplainOptions& options) {
  static const RE2 valid_id(R"(0*([1-9]\d{0,9}(?:[_+]\d{1,9})?)(?:\.\w+)?)");
  std::string id;
  if (!RE2::FullMatch(job_id, valid_id, &id)) {
    throw InputError(
        fmt::format("\"{}\" is not a job id such as 4711 or 4711_3; for a log, use --log",
                    text::one_line(job_id)));
  }
  why::Login login(cluster, options.stop);
  const auto lookup = login.look_up(id);
  Explanation answer;
  if (lookup.jobs.empty()) {
    const auto reason = why::reason_for_absence(login, lookup);
    const auto message = fmt::format("cannot find job {}: {}. Give its log with --log", id, reason);
    const bool has_answered = lookup.queue_failure.empty() && lookup.accounting_failure.empty();
    if (options.logs.empty() && has_answered) throw InputError(message);
    if (options.logs.empty()) throw ClusterError(message);
    answer.unread.push_back("Slurm's record of the job: " + reason);
    why::explain_from_logs(login, id, options, answer);
  } else {
    if (!lookup.queue_failure.empty())
      answer.unread.push_back("the queue: " + lookup.queue_failure);
    if (!lookup.has_accounting || !lookup.accounting_failure.empty()) {
      answer.unread.push_back(
          "the job's steps and its nodes' past events: " +
          (lookup.has_accounting ? lookup.accounting_failure : "this cluster has no accounting"));
    }
    why::Inquiry(login, options, why::choose_start(lookup.jobs), answer).run();
  }
  why::make_safe(answer);
  why::advise_exclusion(answer);
  return answer;
}

}  // namespace hpclaunch
