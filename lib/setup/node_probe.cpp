#include "setup/node_probe.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "base/layout.hpp"
#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/node_probe_script.hpp"
#include "hpclaunch/version.hpp"
#include "setup/facts.hpp"
#include "slurm/client.hpp"

namespace hpclaunch::setup {
namespace {

/// A node that cannot run the batch script takes the job with it, so it is tried again elsewhere.
constexpr int most_probe_jobs = 3;

/// From what is wrong to the nodes where it is.
using NodesByFault = std::map<std::string, std::vector<std::string>>;

struct NodeFindings {
  /// The nodes that made all the checks, whatever they found.
  std::vector<std::string> answered{};
  /// By the check's name.
  std::map<std::string, NodesByFault> faults{};
  /// Why the job told nothing, as when it never left the queue. Empty when it did.
  std::string no_answer{};
  /// The log of the last job that a node's fault ended; empty when it wrote nothing.
  std::string log{};
  /// The job as squeue showed it.
  std::optional<SlurmJob> slurms_view{};
};

/// What probe.sh wrote in one job.
struct ProbeLines {
  bool has_started = false;
  bool gave_up = false;
  std::set<std::string> done{};
  std::map<std::string, NodesByFault> faults{};
};

ProbeLines read_probe_lines(std::string_view lines) {
  ProbeLines read;
  for (const auto line : text::lines(lines)) {
    const auto fields = text::split(line, '|', 4);
    if (fields.size() != 4) continue;
    const auto node = text::one_line(fields[1]);
    const std::string kind(fields[2]);
    const auto said = text::one_line(fields[3]);
    if (kind == "started") {
      read.has_started = true;
    } else if (kind == "gave-up") {
      read.gave_up = true;
    } else if (kind == "done") {
      read.done.insert(node);
    } else if (kind != "apptainer") {
      read.faults[kind][said].push_back(node);
    } else if (is_old_apptainer(said)) {
      read.faults["containers"]["jobs find " + said].push_back(node);
    }
  }
  return read;
}

class NodeProber {
 public:
  NodeProber(Workbench& bench, NodeProbe probe) : bench_(bench), probe_(std::move(probe)) {}

  NodeFindings look(const WaitOptions& options) {
    for (int tries = 0; tries < most_probe_jobs; ++tries) {
      const auto job = widest_job();
      if (!job) break;
      ProbeLines lines;
      const auto report = bench_.run_jobs("doctor", {*job}, options, [&](const Report& ended) {
        lines = read_log(ended.jobs.at(0).outcome());
      });
      if (!judge(report.jobs.at(0).outcome(), lines)) break;
      probe_.least_nodes = 1;
    }
    return std::move(found_);
  }

 private:
  /// Slurm gives a job with a range of nodes as many as are free, but no more than it has tasks.
  /// With --overcommit, those tasks need only one CPU on each node.
  [[nodiscard]] Job job_on(int most) const {
    auto job = bench_.command_job("nodes", "");
    job.nodes.reset();
    job.exclude.names.insert(job.exclude.names.end(), avoided_.begin(), avoided_.end());
    job.body = Script{fmt::format(
        "#!/bin/bash\nprobe_program={} probe_version={} probe_container={} probe_runner={} "
        "probe_has_setup={}\n{}",
        text::shell_quote(probe_.program),
        text::shell_quote(fmt::format("hpclaunch-workload {}", version())),
        probe_.is_in_container ? "yes" : "", text::shell_quote(probe_.runner),
        bench_.cluster().job_setup.empty() ? "" : "yes", embedded::node_probe_script)};
    job.sbatch.push_back(fmt::format("--nodes={}-{}", probe_.least_nodes, most));
    if (most > probe_.least_nodes)
      job.sbatch.insert(job.sbatch.end(), {fmt::format("--ntasks={}", most), "--overcommit"});
    return job;
  }

  /// Limits of the partition, the account or the site's rules may refuse a wide range.
  std::optional<Job> widest_job() {
    std::vector<Job> jobs;
    for (int most = probe_.most_nodes; most > probe_.least_nodes; most /= 2)
      jobs.push_back(job_on(most));
    jobs.push_back(job_on(probe_.least_nodes));
    const auto admission = bench_.try_jobs(jobs);
    if (admission.accepted) return jobs[*admission.accepted];
    found_.no_answer = admission.refusals.back();
    return std::nullopt;
  }

  [[nodiscard]] bool tells_nothing(const Outcome& outcome) const {
    return outcome.nodes.empty() || outcome.verdict == Verdict::cancelled ||
           bench_.stop().stop_requested();
  }

  /// The log of a job that passed may still be on its way to the login node.
  ProbeLines read_log(const Outcome& outcome) {
    if (tells_nothing(outcome)) return {};
    const auto give_up = std::chrono::steady_clock::now() + bench_.cluster().file_delay;
    while (true) {
      auto calls = bench_.program();
      calls.call({"send_probe_lines", outcome.log});
      if (!found_.slurms_view) slurm::ask_queue(calls);
      const auto reply = bench_.run(calls);
      if (!found_.slurms_view) {
        for (auto& job : slurm::read_queue(reply).jobs) {
          if (job.id == outcome.job_id) found_.slurms_view = std::move(job);
        }
      }
      auto lines = read_probe_lines(reply.get("probe").at(1));
      if (outcome.verdict != Verdict::passed || lines.done.size() >= outcome.nodes.size() ||
          std::chrono::steady_clock::now() > give_up)
        return lines;
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

  /// Records what the job found. Returns whether another job, without the nodes at fault, could
  /// tell more.
  bool judge(const Outcome& outcome, const ProbeLines& lines) {
    if (tells_nothing(outcome)) {
      found_.no_answer = outcome.reason;
      return false;
    }
    if (lines.done.empty() && outcome.verdict != Verdict::passed) {
      auto culprits = outcome.suspect_nodes;
      // The batch script runs on the job's first node.
      if (culprits.empty() && !lines.has_started) culprits = {outcome.nodes.front()};
      add_failure(outcome, culprits);
      avoided_.insert(avoided_.end(), culprits.begin(), culprits.end());
      return !culprits.empty();
    }
    for (const auto& [check, faults] : lines.faults)
      found_.faults[check].insert(faults.begin(), faults.end());
    std::vector<std::string> silent;
    for (const auto& node : outcome.nodes)
      (lines.done.contains(node) ? found_.answered : silent).push_back(node);
    if (outcome.verdict != Verdict::passed && !lines.gave_up) {
      // A fault of the cluster cuts the step short on good nodes too. A task that dies does not.
      add_failure(outcome, outcome.verdict == Verdict::failed ? silent : outcome.suspect_nodes);
    } else if (!silent.empty()) {
      found_.faults["nodes"]["no answer to srun"] = silent;
    }
    return false;
  }

  /// Records the failure without the job's node list, so that no good node is named and equal
  /// failures merge.
  void add_failure(Outcome outcome, const std::vector<std::string>& culprits) {
    if (culprits.empty()) {
      found_.faults["nodes"][describe_failure(outcome)];
      return;
    }
    for (const auto& nodes : {outcome.nodes, culprits}) {
      const RE2 place(
          fmt::format(R"( on {}([^\w\[]|$))", RE2::QuoteMeta(HostList{nodes}.to_string())));
      RE2::GlobalReplace(&outcome.reason, place, R"(\1)");
    }
    if (!outcome.log_tail.empty()) found_.log = outcome.log;
    outcome.log.clear();
    auto& nodes = found_.faults["nodes"][describe_failure(outcome)];
    nodes.insert(nodes.end(), culprits.begin(), culprits.end());
  }

  Workbench& bench_;
  NodeProbe probe_;
  std::vector<std::string> avoided_;
  NodeFindings found_;
};

std::string describe_faults(const NodesByFault& faults) {
  constexpr std::size_t most_lines = 10;
  std::vector<std::string> lines;
  HostList rest;
  for (auto [fault, nodes] : faults) {
    // Nodes answer in any order. This one folds n9 and n10 into a range.
    std::sort(nodes.begin(), nodes.end(), text::NaturalOrder());
    if (nodes.empty()) {
      lines.push_back(fault);
    } else if (lines.size() < most_lines) {
      lines.push_back(fmt::format("on {}: {}", HostList{nodes}.to_string(), fault));
    } else {
      rest.names.insert(rest.names.end(), nodes.begin(), nodes.end());
    }
  }
  if (!rest.names.empty()) lines.push_back(fmt::format("on {}: other faults", rest.to_string()));
  return text::join(lines, "\n");
}

/// A job_submit or cli_filter plugin, or a wrapper around sbatch, may rename a job and its script.
SiteCheck job_names_check(const SlurmJob& job) {
  static const RE2 tag(R"(@[0-9a-z]+-\d+-\d+a)");
  using Result = SiteCheck::Result;
  if (RE2::PartialMatch(job.name, tag))
    return {"job_names", Result::ok, "jobs keep the tag in their names"};
  const auto renamed = "the site renames jobs, as to " + text::one_line(job.name);
  if (RE2::PartialMatch(text::join(job.paths, " "), tag))
    return {"job_names", Result::ok, renamed + ", and they are found by their scripts' names"};
  return {"job_names", Result::failed,
          renamed +
              ", and their scripts too. A job is then known only by its id, so --no-overlap does "
              "not see it",
          "ask the administrators to keep the end of a job's name, from the @ on"};
}

}  // namespace

std::vector<SiteCheck> probe_nodes(Workbench& bench, const NodeProbe& probe,
                                   const WaitOptions& options) {
  using Result = SiteCheck::Result;
  const auto found = NodeProber(bench, probe).look(options);
  std::vector<SiteCheck> checks;
  const auto add_faults = [&](const char* name, const char* fix) {
    const auto faults = found.faults.find(name);
    if (faults == found.faults.end()) return false;
    checks.push_back({name, Result::failed, describe_faults(faults->second), fix});
    return true;
  };
  const auto nodes = HostList{found.answered}.to_string();
  if (!add_faults("nodes",
                  "put run_dir on storage that the compute nodes mount at the same path, with hard "
                  "links; check that each line of job_setup works there; and drain a node that "
                  "alone is at fault")) {
    if (nodes.empty()) return {{"nodes", Result::unknown, found.no_answer, long_queue_fix}};
    const auto unseen = probe.listed_nodes - std::ssize(found.answered);
    checks.push_back(
        {"nodes", Result::ok,
         fmt::format("{} can write and link in run_dir{}", nodes,
                     unseen > 0 ? fmt::format("; {} of the partition did not get the job",
                                              text::count_of(unseen, "node"))
                                : "")});
  }
  if (!found.log.empty()) checks.back().detail += "\nLog: " + found.log;
  if (nodes.empty())
    checks.back().detail += "\nNo node ran the checks, so the fault may be common to all.";
  add_faults("workload",
             "put workload_dir on storage that every node mounts, or install this version there; "
             "its libraries must be there too");
  // Many sites install the runtime on the compute nodes alone.
  if (!add_faults("containers", probe.runner == "apptainer"
                                    ? apptainer_fix
                                    : "install it there, or load it in job_setup") &&
      !probe.runner.empty() && !nodes.empty())
    checks.push_back(
        {"containers", Result::ok, fmt::format("jobs find {} on {}", probe.runner, nodes)});
  checks.push_back(found.slurms_view
                       ? job_names_check(*found.slurms_view)
                       : SiteCheck{"job_names", Result::skipped, "squeue did not show the job"});
  return checks;
}

std::string describe_failure(const Outcome& outcome) {
  auto lines = text::lines(outcome.log_tail);
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("hpclaunch-probe|"); });
  std::vector<std::string> parts{outcome.reason};
  parts.insert(parts.end(), lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 6),
               lines.end());
  if (!lines.empty() && !outcome.log.empty()) parts.push_back("Log: " + outcome.log);
  return text::join(parts, "\n");
}

}  // namespace hpclaunch::setup
