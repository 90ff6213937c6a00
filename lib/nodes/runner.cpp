#include "nodes/runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <set>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "nodes/inspection_files.hpp"
#include "nodes/watch.hpp"
#include "plan/plan_data.hpp"
#include "run/secrets.hpp"
#include "shell/reconnect.hpp"
#include "slurm/client.hpp"

namespace hpclaunch::nodes {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

struct EndedJob {
  /// Holds its log and its output folder; empty when it never ran.
  std::string folder{};
  /// The reason to give for those of its tests that did not run.
  std::string reason{};
  /// The job's script ran to the end, so any file that is missing is only late.
  bool is_complete = false;
  bool was_cancelled = false;
  /// The node that ran its script, and what went wrong there if that may be why no test began.
  std::string first_node{};
  std::string start_failure{};
};

std::string last_words_in(const std::string& log_tail) {
  const auto lines = text::lines(log_tail);
  return lines.empty() ? "" : ": " + text::shorten(text::one_line(lines.back()), 300);
}

class RoundRunner {
 public:
  RoundRunner(const CheckContext& context, int round, const std::vector<Batch>& batches)
      : context_(context),
        fleet_(context.scope.fleet),
        round_(round),
        batches_(batches),
        plan_(context.builder.plan_for(batches, context.token)) {}

  RoundResults run() {
    const auto start = steady_clock::now();
    auto jobs = run_jobs();
    const auto why_stopped = context_.why_stopped();
    results_.was_stopped |= !why_stopped.empty();
    const auto files_due = steady_clock::now() + context_.cluster.file_delay;
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      if (!why_stopped.empty()) jobs[i].reason = why_stopped;
      read_job_results(i, jobs[i], files_due);
    }
    excuse_lost_nodes(context_.query_state(context_.reading_stop));
    results_.elapsed = std::chrono::round<std::chrono::seconds>(steady_clock::now() - start);
    return std::move(results_);
  }

 private:
  [[nodiscard]] std::vector<std::string> secrets_of(std::size_t job) const {
    return run::Secrets({plan_.jobs()[job]}).of(PlanData::of(plan_).stored[job]);
  }

  [[nodiscard]] Run open_round(Cluster cluster) const {
    auto name = context_.run_of(round_);
    if (!context_.scope.allocation.empty()) {
      // A round inside an allocation has no jobs in the queue. It is stored with its check, which
      // keeps it out of the list of runs.
      cluster.run_dir = context_.store.folder();
      cluster.max_jobs.reset();
      cluster.min_poll_interval = 0s;
      name = fmt::format("round{}", round_);
    }
    try {
      return Run::open_or_create(cluster, name, plan_,
                                 {.accept_finished = true, .stop = context_.stop});
    } catch (const InputError&) {
      // A round that an earlier release began has another script, so its plan does not match.
      // Follow it as it is.
      const auto header = context_.store.header();
      if (!header || header->schema == record_schema) throw;
      const auto refusal = std::current_exception();
      try {
        auto begun = Run::open({cluster}, name, context_.stop);
        const auto report = begun.report();
        if (report.suite == fleet::check_suite && report.jobs.size() == batches_.size() &&
            report.created >= header->created)
          return begun;
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the first refusal says more.
      }
      std::rethrow_exception(refusal);
    }
  }

  std::vector<EndedJob> run_jobs() {
    Watch watch(context_);
    auto round = open_round(watch.cluster());
    const auto report = watch.wait(round);
    std::vector<EndedJob> jobs;
    jobs.reserve(report.jobs.size());
    for (const auto& job : report.jobs) jobs.push_back(ending_of(job.outcome()));
    return jobs;
  }

  EndedJob ending_of(const Outcome& outcome) {
    EndedJob job{.folder = std::filesystem::path(outcome.log).parent_path(),
                 .reason = "its result did not reach the login node; raise file_delay",
                 .is_complete = outcome.verdict == Verdict::passed,
                 .was_cancelled = outcome.verdict == Verdict::cancelled};
    if (!outcome.nodes.empty()) job.first_node = outcome.nodes.front();
    if (job.is_complete) return job;
    const auto why = outcome.reason +
                     (outcome.verdict == Verdict::failed ? last_words_in(outcome.log_tail) : "");
    job.reason = "its job gave no result: " + why;
    for (const auto& node : outcome.suspect_nodes) {
      if (outcome.cause == "prolog-failed") results_.failed[node] = outcome.reason;
      // Count the node as lost now, since it may be back in service by the next query.
      if (outcome.cause == "node-failure" || outcome.cause == "node-not-responding")
        results_.lost[node] = outcome.reason;
    }
    const bool never_began = outcome.cause == "script-not-started";
    if (!job.first_node.empty() && (never_began || outcome.cause == "job-setup-failed" ||
                                    outcome.verdict == Verdict::failed)) {
      job.start_failure = never_began
                              ? fmt::format("{} ({})", missing_run_dir_on(job.first_node), why)
                              : fmt::format("no test could begin on {}: {}", job.first_node, why);
    }
    return job;
  }

  /// Sets `output` to the folder that the files are in.
  JobFiles fetch_files(const std::string& job_folder, std::string& output) {
    auto calls = context_.store.program();
    calls.call({"send_steps", job_folder});
    const auto reply = context_.store.run(calls, context_.reading_stop);
    output = reply.get("output").at(1);
    JobFiles files;
    for (const auto& record : reply.records()) {
      const auto& kind = record.front();
      files.was_abandoned |= kind == "abandoned";
      if (record.size() < 3) continue;
      const auto name = record[2].substr(0, record[2].rfind('.'));
      if (kind == "silent") files.silent[name] = record[1];
      if (kind == "inspection") files.inspections[name] = record[1];
      if (kind == "probe") files.probes[name] = record[1];
      if (kind == "result") files.steps[name].result = record[1];
      if (kind != "status") continue;
      if (const auto status = text::parse_digits(text::trim(record[1]))) {
        files.steps[name].status = static_cast<int>(*status);
        files.steps[name].log_tail = record.at(3);
      }
    }
    return files;
  }

  /// Gives a reason to a test that did not run to its end.
  void explain(TestResult& test, const EndedJob& job, const JobFiles& files) const {
    test.reason = job.reason;
    if (!files.silent.empty())
      test.reason = fmt::format("its job lost {}", files.silent.begin()->first);
    if (job.start_failure.empty() || !files.steps.empty() || !files.silent.empty()) return;
    for (const int node : test.members()) {
      if (fleet_.nodes[node].name != job.first_node) continue;
      test.verdict = Verdict::failed;
      test.reason = job.start_failure;
      test.culprit = node;
    }
  }

  void read_job_results(std::size_t index, const EndedJob& job,
                        steady_clock::time_point files_due) {
    const auto& batch = batches_[index];
    const auto& settings =
        context_.builder.test_settings_of(fleet_.nodes[batch.front().first].type);
    std::vector<ReadTest> read;
    std::string output;
    JobFiles files;
    while (true) {
      const bool is_last_look = steady_clock::now() > files_due;
      files = job.folder.empty() ? JobFiles() : fetch_files(job.folder, output);
      read.clear();
      for (const auto& target : batch) read.push_back(read_test(fleet_, settings, target, files));
      const bool is_late = std::any_of(read.begin(), read.end(), [&](const ReadTest& one) {
        return one.lacks_result || (job.is_complete && one.lacks_status);
      });
      if (!is_late || is_last_look || context_.stop.stop_requested()) break;
      shell::sleep_for(1s, context_.stop);
    }
    results_.was_stopped |= job.was_cancelled && !files.was_abandoned;
    for (const auto& [node, why] : files.silent) silent_[node] = silence_of(node, why);
    const auto secrets = secrets_of(index);
    explain_missing_results(read);
    for (auto& one : read) {
      auto& test = one.test;
      test.round = round_;
      if (!output.empty()) test.log = fmt::format("{}/{}.log", output, label_of(fleet_, test));
      test.inspections = take_inspections(fleet_, test, label_of(fleet_, test), files.inspections);
      // Each step's srun runs on the first node, and breaks when that one is cut off.
      if ((test.verdict == Verdict::failed || test.verdict == Verdict::hung) &&
          test.culprit == none && files.silent.contains(job.first_node)) {
        test.verdict = Verdict::error;
        test.reason.clear();
      }
      if (test.verdict == Verdict::error && test.reason.empty()) explain(test, job, files);
      for (const auto& secret : secrets)
        test.reason =
            text::replace_all(test.reason, secret.substr(secret.find('=') + 1), "[MASKED]");
      results_.is_emulated |= one.is_emulated;
      results_.tests.push_back(std::move(test));
    }
  }

  /// A test that died with a node or with its allocation says nothing about the partner.
  void excuse_lost_nodes(const ClusterInfo& info) {
    const auto& scope = context_.scope;
    results_.obstacles = find_obstacles(scope, info);
    std::set<std::string> in_round;
    for (const auto& test : results_.tests) {
      for (const int node : test.members()) in_round.insert(fleet_.nodes[node].name);
    }
    std::set<std::string> dead;
    for (const auto& node : slurm::list_nodes(info.nodes)) {
      if (!in_round.contains(node.name)) continue;
      if (node.is_dead()) dead.insert(node.name);
      // In an allocation, a node that is draining may have been so before the round.
      if (scope.allocation.empty() ? node.is_out_of_service() : node.is_dead())
        results_.lost[node.name] = node.obstacle(true);
      const bool failed_prolog =
          scope.allocation.empty() && node.is_out_of_service() && node.reason == "Prolog error";
      if (node.has_vanished() || failed_prolog)
        results_.failed.emplace(node.name, node.obstacle(true));
      // A silent node that is idle again has answered Slurm since, and can be retested.
      if (const auto silent = silent_.find(node.name);
          silent != silent_.end() && !node.state.starts_with("idle"))
        results_.failed[node.name] = silent->second;
    }
    for (auto& test : results_.tests) {
      if (test.verdict != Verdict::hung && test.verdict != Verdict::failed) continue;
      if (test.culprit != none) continue;
      for (const int node : test.members()) {
        const auto& name = fleet_.nodes[node].name;
        const auto obstacle = results_.obstacles.find(name);
        const auto failure = results_.failed.find(name);
        const bool is_gone = obstacle != results_.obstacles.end() &&
                             (!scope.allocation.empty() || dead.contains(name));
        if (!is_gone && failure == results_.failed.end()) continue;
        test.verdict = Verdict::error;
        const bool is_nodes = !is_gone || dead.contains(name);
        test.reason =
            fmt::format("{} {}: {}", name, is_nodes ? "was lost" : "could no longer be tested",
                        is_gone ? obstacle->second : failure->second);
      }
    }
  }

  const CheckContext& context_;
  const Fleet& fleet_;
  int round_;
  const std::vector<Batch>& batches_;
  Plan plan_;
  RoundResults results_;
  /// By node name: why srun could not reach it.
  std::map<std::string, std::string> silent_;
};

}  // namespace

std::string run_of_round(const std::string& check, int round) {
  return fmt::format("{}{}{}", check, fleet::round_infix, round);
}

std::string CheckContext::run_of(int round) const { return run_of_round(name, round); }

std::string CheckContext::why_stopped() const {
  if (options.stop.stop_requested()) return "the check was interrupted";
  return stop.stop_requested() ? "the budget ran out" : "";
}

ClusterInfo CheckContext::query_state(const std::stop_token& until) const {
  return shell::retry_on_disconnect(remote, cluster.reconnect_for, until, [&] {
    return query_cluster(remote, cluster, {.job_id = scope.allocation, .wants_topology = false},
                         until);
  });
}

RoundResults run_round(const CheckContext& context, int round, const std::vector<Batch>& batches) {
  return RoundRunner(context, round, batches).run();
}

}  // namespace hpclaunch::nodes
