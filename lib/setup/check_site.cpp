#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "hpclaunch/hpclaunch.hpp"
#include "script/runtime.hpp"
#include "setup/survey.hpp"
#include "setup/workload_program.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"
#include "verdict/slurm_words.hpp"

namespace hpclaunch {
namespace {

using Result = SiteCheck::Result;

constexpr int oldest_slurm = 2011;
constexpr std::array check_names{"connection", "slurm", "accounting", "partition",
                                 "account",    "mpi",   "containers", "run_dir",
                                 "workload",   "nodes", "allreduce"};

constexpr const char* write_and_link =
    R"(cd "$HPCLAUNCH_OUTPUT_DIR"; echo x >"draft.$SLURM_PROCID"; ln "draft.$SLURM_PROCID" "link.$SLURM_PROCID")";

class Doctor {
 public:
  Doctor(const Cluster& cluster, const CheckSiteOptions& options)
      : options_(options),
        bench_(cluster, {}, options.stop),
        cluster_(bench_.cluster()),
        user_(bench_.planned(bench_.workload_job(1))) {}

  SiteReport examine() {
    // The check that an exception belongs to.
    const char* current = "connection";
    try {
      check_connection();
      current = "slurm";
      if (check_slurm()) {
        check_accounting();
        check_partition();
        current = "account";
        check_account();
        current = "run_dir";
        check_run_dir();
        current = "workload";
        check_workload();
        check_mpi();
        check_containers();
        current = "nodes";
        run_probes();
      }
    } catch (const ClusterError& error) {
      blame(current, error);
    }
    SiteReport report{cluster_.name};
    for (const std::string name : check_names)
      report.checks.push_back(checks_.contains(name)
                                  ? checks_[name]
                                  : SiteCheck{name, Result::skipped, "needs the checks above"});
    return report;
  }

 private:
  void note(const std::string& name, Result result, const std::string& detail,
            const std::string& fix = {}) {
    checks_[name] = {name, result, detail, fix};
  }

  [[nodiscard]] bool is_ok(const std::string& name) const {
    return checks_.contains(name) && checks_.at(name).result == Result::ok;
  }

  void blame(const std::string& name, const ClusterError& error) {
    const auto said =
        text::replace_all(error.what(), fmt::format("cluster {}: ", cluster_.name), "");
    if (dynamic_cast<const remote::LostContact*>(&error) != nullptr) {
      note(name, Result::unknown, said,
           "check the cluster file's ssh and the network, and that plain ssh logs in; then try "
           "again");
      return;
    }
    // Such a message ends with what to do.
    const auto cut = said.rfind('\n');
    note(name, Result::failed, said.substr(0, cut),
         cut == std::string::npos ? "do as that says; the manual's troubleshooting page has more"
                                  : said.substr(cut + 1));
  }

  void check_connection() {
    note("connection", Result::ok,
         fmt::format("{}{}", bench_.identify(),
                     cluster_.ssh.destination.empty() ? "" : ", whose host key is known"));
  }

  bool check_slurm() {
    survey_ = setup::survey_site(bench_);
    const auto found =
        survey_.version.empty() ? "a version that it does not tell" : "version " + survey_.version;
    if (survey_.release > 0 && survey_.release < oldest_slurm) {
      note("slurm", Result::failed, found,
           "use Slurm 20.11 or later; login_setup can load another");
    } else if (!survey_.controller_failure.empty()) {
      note("slurm", Result::unknown, survey_.controller_failure,
           "see what `scontrol ping` says there, and tell the administrators");
    } else {
      note("slurm", Result::ok, found + "; the controller answers");
    }
    return is_ok("slurm");
  }

  void check_accounting() {
    if (!survey_.accounting_failure) {
      note("accounting", Result::absent, "none; the jobs' own records stand in for it");
    } else if (survey_.accounting_failure->empty()) {
      note("accounting", Result::ok, "sacct answers");
    } else {
      note("accounting", Result::unknown, *survey_.accounting_failure,
           "tell the administrators that slurmdbd does not answer");
    }
  }

  void check_partition() {
    std::vector<std::string> names;
    for (const auto& partition : survey_.partitions) names.push_back(partition.name);
    std::vector<std::string> found;
    for (const auto name : text::split(user_.partition, ',')) {
      const auto* partition = survey_.partition(std::string(name));
      if (partition == nullptr) {
        note("partition", Result::failed,
             name.empty() ? "there is no default partition"
                          : fmt::format("there is no partition {}", name),
             "set partition under defaults in the cluster file; " + text::suggest(name, names));
        return;
      }
      found.push_back(fmt::format("{}: {}", partition->name, partition->describe()));
      if (partition->is_up) nodes_ = std::max(nodes_, std::min(partition->usable_nodes, 2));
    }
    nodes_ = std::min(nodes_, cluster_.max_nodes.value_or(nodes_));
    note("partition", nodes_ > 0 ? Result::ok : Result::failed, text::join(found, "; "),
         nodes_ > 0 ? ""
                    : "no node there can run a job; see `sinfo -R`, or choose another partition");
  }

  void check_account() {
    if (!is_ok("partition")) return;
    const auto trial = bench_.try_jobs(
        {bench_.command_job("nodes", "true", nodes_), bench_.command_job("nodes", "true", 1)});
    const auto account =
        user_.account.empty() ? "your default account" : "account " + user_.account;
    if (trial.accepted) {
      if (trial.accepted != 0) nodes_ = 1;
      note("account", Result::ok, "Slurm would take a job from " + account);
      return;
    }
    const auto& refusal = trial.refusals.back();
    std::string fix(verdict::fix_for_refusal(refusal));
    if (text::contains(refusal, "Invalid account") && !survey_.accounts.empty())
      fix = "set account under defaults in the cluster file; yours are: " +
            text::join(survey_.accounts, ", ");
    note("account", Result::failed,
         fmt::format("Slurm refuses a job from {}: {}", account, refusal), fix);
  }

  void check_run_dir() {
    auto calls = bench_.program();
    calls.call({"try_run_dir", cluster_.run_dir});
    const auto tried = bench_.run(calls).get("run-dir");
    if (tried.at(1) == "0") {
      note("run_dir", Result::ok, "the login node can write and link in " + tried.at(3));
    } else {
      note("run_dir", Result::failed, std::string(text::trim(tried.at(2))),
           "point run_dir at a shared folder that you can write to, and that allows hard links");
    }
  }

  void check_workload() {
    program_ = setup::find_workload_program(bench_, user_.workload_dir);
    const auto& backend = user_.options.at("backend");
    const auto found = fmt::format("{}: version {}, with {}", program_.path, program_.version,
                                   text::join(program_.backends, " and "));
    const bool is_unasked = backend == "mpi" && cluster_.backend == Backend::automatic;
    if (program_.path.empty() && user_.workload_dir.empty()) {
      note("workload", Result::absent,
           "hpclaunch-workload is not on PATH; only workload jobs need it",
           "set workload_dir in the cluster file, and run deploy");
    } else if (program_.path.empty()) {
      note("workload", Result::failed, "there is no hpclaunch-workload in " + program_.folder,
           "run deploy");
    } else if (!program_.problem.empty() && !(program_.recipe && program_.recipe->in_job)) {
      note("workload", Result::failed,
           fmt::format("{} does not start: {}", program_.path, program_.problem),
           "load its libraries in job_setup, or run deploy");
    } else if (program_.version != version()) {
      note("workload", Result::failed,
           fmt::format(
               "{} is {}, and this launcher is {}", program_.path,
               program_.version.empty() ? "of no known version" : "version " + program_.version,
               version()),
           "run deploy");
    } else if (!program_.has_backend(backend) && !is_unasked) {
      note("workload", Result::failed, fmt::format("{}, and jobs here use {}", found, backend),
           "load what that needs in job_setup, and run deploy");
    } else {
      note("workload", Result::ok, found);
    }
  }

  void check_mpi() {
    const auto wanted = cluster_.mpi.empty() ? "pmix" : cluster_.mpi;
    if (survey_.mpi_plugins.contains(wanted)) {
      note("mpi", Result::ok, "srun has --mpi=" + wanted);
      return;
    }
    const bool needed = !cluster_.mpi.empty() || !program_.path.empty();
    note("mpi", needed ? Result::failed : Result::absent, "srun has no --mpi=" + wanted,
         fmt::format("set mpi in the cluster file to the one that the site's MPI uses, of: {}",
                     text::join({survey_.mpi_plugins.begin(), survey_.mpi_plugins.end()}, ", ")));
  }

  void check_containers() {
    if (cluster_.container_runtime.kind == ContainerRuntime::Kind::pyxis) {
      const bool needed = user_.container || !cluster_.image_cache.folder.empty();
      if (survey_.has_pyxis) return note("containers", Result::ok, "srun has pyxis's options");
      return note("containers", needed ? Result::failed : Result::absent,
                  "srun has no pyxis; only jobs with a container need it",
                  survey_.programs.contains("apptainer")
                      ? "add container_runtime: apptainer to the cluster file"
                      : "ask for pyxis, or load apptainer in job_setup and set container_runtime: "
                        "apptainer");
    }
    const auto& runner = script::described(cluster_.container_runtime).run.front();
    if (runner.starts_with('-'))
      return note("containers", Result::skipped, "it is a part of srun; try --container IMAGE");
    if (survey_.programs.contains(runner))
      return note("containers", Result::ok, "jobs find " + runner);
    note("containers", Result::failed, runner + " is not on a job's PATH",
         "load it in job_setup, or correct container_runtime");
    runner_to_seek_ = runner;
  }

  void run_probes() {
    if (!options_.submit_jobs) {
      for (const char* name : {"nodes", "allreduce"})
        note(name, Result::skipped, "no job was wanted");
      return;
    }
    if (!is_ok("account") || !is_ok("run_dir")) return;
    std::vector<Job> jobs{bench_.command_job("nodes", write_and_link, nodes_)};
    // Many sites install it on the compute nodes alone.
    if (!runner_to_seek_.empty())
      jobs.push_back(
          bench_.command_job("containers", "type -P " + text::shell_quote(runner_to_seek_)));
    if (is_ok("workload") && is_ok("mpi")) {
      if (program_.has_backend(user_.options.at("backend"))) {
        jobs.push_back(bench_.workload_job(nodes_));
      } else {
        note("allreduce", Result::skipped, "the program runs only on GPUs; try --gpus-per-node 1");
      }
    }
    const auto report = bench_.run_jobs(
        "doctor", jobs, {.on_event = options_.on_event, .max_pending = options_.max_pending});
    for (const auto& job : report.jobs) {
      if (job.name == "nodes" || is_ok("nodes")) judge_probe(job.name, job.outcome());
    }
  }

  void judge_probe(const std::string& name, const Outcome& outcome) {
    const auto nodes = HostList{outcome.nodes}.to_string();
    if (name == "containers") {
      if (outcome.verdict == Verdict::passed)
        note(name, Result::ok, fmt::format("{} has {}", nodes, runner_to_seek_));
    } else if (outcome.verdict == Verdict::passed) {
      note(name, Result::ok,
           name == "nodes" ? nodes + " can write and link in run_dir"
                           : fmt::format("passed on {}, over {}", nodes, outcome.backend));
    } else if (outcome.nodes.empty() || outcome.verdict == Verdict::cancelled) {
      note(name, Result::unknown, outcome.reason,
           "try again when the queue is shorter, with another partition, or with a longer "
           "--max-pending");
    } else {
      const auto lines = text::lines(outcome.log_tail);
      const auto shown = lines.end() - std::min<std::ptrdiff_t>(std::ssize(lines), 6);
      note(name, Result::failed,
           fmt::format("on {}: {}\n{}\nLog: {}", nodes, outcome.reason,
                       text::join({shown, lines.end()}, "\n"), outcome.log),
           name == "nodes" ? "put run_dir on storage that the compute nodes mount at the same "
                             "path, with hard links; "
                             "and check that each line of job_setup works there"
                           : "load the MPI that the program was built with in job_setup, and set "
                             "mpi to the plugin "
                             "that it uses; if the nodes differ from the login node, run deploy "
                             "--as-job --force");
    }
  }

  const CheckSiteOptions& options_;
  setup::Workbench bench_;
  const Cluster& cluster_;
  /// A workload job as it would be submitted.
  Job user_;
  setup::Survey survey_;
  setup::WorkloadProgram program_;
  /// How many nodes the probes get.
  int nodes_ = 0;
  std::string runner_to_seek_;
  std::map<std::string, SiteCheck> checks_;
};

}  // namespace

SiteReport check_site(const Cluster& cluster, const CheckSiteOptions& options) {
  return Doctor(cluster, options).examine();
}

}  // namespace hpclaunch
