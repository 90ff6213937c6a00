#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/strings.hpp"
#include "hpclaunch/version.hpp"
#include "model/request.hpp"
#include "plan/script/runtime.hpp"
#include "setup/facts.hpp"
#include "setup/node_probe.hpp"
#include "setup/workload_program.hpp"
#include "verdict/slurm_words.hpp"

namespace hpclaunch {
namespace {

using Result = SiteCheck::Result;

constexpr int oldest_slurm = 2011;
constexpr std::array check_names{"connection", "slurm",     "accounting", "partition", "account",
                                 "busy",       "mpi",       "containers", "run_dir",   "workload",
                                 "nodes",      "job_names", "allreduce"};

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
        check_busy();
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
    if (dynamic_cast<const shell::LostContact*>(&error) != nullptr) {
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
    facts_ = setup::gather_facts(bench_);
    const auto found =
        facts_.version.empty() ? "a version that it does not tell" : "version " + facts_.version;
    if (facts_.release > 0 && facts_.release < oldest_slurm) {
      note("slurm", Result::failed, found,
           "use Slurm 20.11 or later; login_setup can load another");
    } else if (!facts_.controller_failure.empty()) {
      note("slurm", Result::unknown, facts_.controller_failure,
           "see what `scontrol ping` says there, and tell the administrators");
    } else {
      note("slurm", Result::ok, found + "; the controller answers");
    }
    return is_ok("slurm");
  }

  void check_accounting() {
    if (!facts_.accounting_failure) {
      note("accounting", Result::absent, "none; the jobs' own records stand in for it");
    } else if (facts_.accounting_failure->empty()) {
      note("accounting", Result::ok, "sacct answers");
    } else {
      note("accounting", Result::unknown, *facts_.accounting_failure,
           "tell the administrators that slurmdbd does not answer");
    }
  }

  /// Named as a key or as an option. Empty when there is none.
  [[nodiscard]] std::string reservation() const { return request_of(user_).value("reservation"); }

  /// Empty means the default one.
  [[nodiscard]] std::string partitions() const {
    auto names = request_of(user_).value("partition");
    for (const auto& each : facts_.reservations) {
      if (names.empty() && each.name == reservation()) names = each.partition;
    }
    return names;
  }

  [[nodiscard]] std::string fix_for_reserved_nodes() const {
    return fmt::format(
        "nodes are reserved{}; set reservation under defaults in the cluster file if you may use "
        "one, or try again after its end",
        facts_.reservations.empty() ? "" : " by " + facts_.describe_reservations());
  }

  void check_partition() {
    if (!facts_.sinfo_failure.empty()) {
      // Assume two nodes; check_account lowers that if Slurm refuses them.
      nodes_ = 2;
      const auto said = "sinfo says: " + facts_.sinfo_failure;
      if (text::contains(said, "denied")) return note("partition", Result::skipped, said);
      return note("partition", Result::unknown, said,
                  "try sinfo there, and tell the administrators");
    }
    std::vector<std::string> names;
    names.reserve(facts_.partitions.size());
    for (const auto& partition : facts_.partitions) names.push_back(partition.name);
    const bool counts_reserved = !reservation().empty() ||
                                 std::any_of(facts_.reservations.begin(), facts_.reservations.end(),
                                             [](const auto& each) { return each.is_magnetic; });
    std::vector<std::string> found;
    bool has_reserved = false;
    const auto wanted = partitions();
    for (const auto name : text::split(wanted, ',')) {
      const auto* partition = facts_.partition(std::string(name));
      if (partition == nullptr) {
        note("partition", Result::failed,
             name.empty() ? "there is no default partition"
                          : fmt::format("there is no partition {}, or it has no node", name),
             "set partition under defaults in the cluster file; " + text::suggest(name, names));
        nodes_ = 0;
        return;
      }
      found.push_back(fmt::format("{}: {}", partition->name, partition->describe()));
      if (!partition->is_up) continue;
      const int usable =
          partition->usable_nodes + (counts_reserved ? partition->reserved_nodes : 0);
      nodes_ = std::max(nodes_, std::min(usable, 2));
      listed_nodes_ = std::max(listed_nodes_, partition->nodes);
      has_reserved = has_reserved || partition->reserved_nodes > 0;
    }
    if (nodes_ > 0) return note("partition", Result::ok, text::join(found, "; "));
    note("partition", Result::failed, text::join(found, "; "),
         has_reserved ? fix_for_reserved_nodes()
                      : "no node there can run a job; see `sinfo -R`, or choose another partition");
  }

  /// The count, or less where the cluster or the caller sets a limit.
  [[nodiscard]] int capped(int nodes) const {
    return std::min({nodes, cluster_.max_nodes.value_or(nodes),
                     std::max(options_.max_nodes.value_or(nodes), 1)});
  }

  void check_account() {
    if (nodes_ == 0) return;
    nodes_ = capped(nodes_);
    const auto admission = bench_.try_jobs(
        {bench_.command_job("nodes", "true", nodes_), bench_.command_job("nodes", "true", 1)});
    const auto account =
        user_.account.empty() ? "your default account" : "account " + user_.account;
    if (admission.accepted) {
      if (admission.accepted != 0) nodes_ = 1;
      note("account", Result::ok, "Slurm would take a job from " + account);
      return;
    }
    const auto& refusal = admission.refusals.back();
    std::string fix(verdict::fix_for_refusal(refusal));
    if (text::contains(refusal, "Invalid account") && !facts_.accounts.empty()) {
      fix = "set account under defaults in the cluster file; yours are: " +
            text::join(facts_.accounts, ", ");
    } else if (text::contains(refusal, "reservation")) {
      fix = fmt::format("name a reservation that you may use, or none; in force now: {}",
                        facts_.reservations.empty() ? "none" : facts_.describe_reservations());
    } else if (text::contains(refusal, "not available") && reservation().empty() &&
               !facts_.reservations.empty()) {
      fix = fix_for_reserved_nodes();
    }
    note("account", Result::failed,
         fmt::format("Slurm refuses a job from {}: {}", account, refusal), fix);
  }

  void check_busy() {
    const auto& limits = cluster_.busy;
    constexpr const char* hidden =
        "PrivateData hides other users' jobs, so pending_jobs counts only yours";
    if (!limits.pending_jobs && !limits.start_delay) {
      note("busy", Result::absent, "not set; it matters only when a run chooses among clusters");
    } else if (!limits.pending_jobs || !facts_.shows_only_own_jobs) {
      note("busy", Result::ok, "Slurm shows what its limits need");
    } else if (limits.start_delay) {
      note("busy", Result::ok, fmt::format("start_delay decides; {}", hidden));
    } else {
      note("busy", Result::failed, hidden, "use busy: {start_delay: 1h} in the cluster file");
    }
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

  [[nodiscard]] std::string mpi_plugin() const {
    return cluster_.mpi.empty() ? "pmix" : cluster_.mpi;
  }

  /// Words on the site's `MpiDefault` when jobs get another kind of plugin; else empty.
  [[nodiscard]] std::string about_mpi_default() const {
    const auto kind = [](const std::string& plugin) { return plugin.substr(0, plugin.find("_v")); };
    if (facts_.default_mpi.empty() || kind(facts_.default_mpi) == kind(mpi_plugin())) return {};
    return fmt::format(" (the site's MpiDefault is {})", facts_.default_mpi);
  }

  void check_mpi() {
    const auto wanted = mpi_plugin();
    if (facts_.mpi_plugins.contains(wanted))
      return note("mpi", Result::ok, "srun has --mpi=" + wanted + about_mpi_default());
    const bool needed = !cluster_.mpi.empty() || !program_.path.empty();
    note("mpi", needed ? Result::failed : Result::absent, "srun has no --mpi=" + wanted,
         fmt::format("set mpi in the cluster file to the one that the site's MPI uses, of: {}{}",
                     text::join({facts_.mpi_plugins.begin(), facts_.mpi_plugins.end()}, ", "),
                     about_mpi_default()));
  }

  void check_containers() {
    if (cluster_.container_runtime.kind == ContainerRuntime::Kind::pyxis) {
      if (facts_.has_pyxis && facts_.has_container_env)
        return note("containers", Result::ok, "srun has pyxis's options");
      const bool needed = user_.container || !cluster_.image_cache.folder.empty();
      return note("containers", needed ? Result::failed : Result::absent,
                  fmt::format("{}; only jobs with a container need it",
                              facts_.has_pyxis ? "pyxis is older than 0.15" : "srun has no pyxis"),
                  facts_.programs.contains("apptainer")
                      ? "add container_runtime: apptainer to the cluster file"
                      : "ask for pyxis 0.15 or later, or load apptainer in job_setup and set "
                        "container_runtime: apptainer");
    }
    const auto& runner = script::described(cluster_.container_runtime).run.front();
    if (runner.starts_with('-'))
      return note("containers", Result::skipped, "it is a part of srun; try --container IMAGE");
    runner_ = runner;
    if (!facts_.programs.contains(runner)) {
      note("containers", Result::failed, runner + " is not on a job's PATH",
           "load it in job_setup, or correct container_runtime");
    } else if (cluster_.container_runtime.kind == ContainerRuntime::Kind::apptainer &&
               setup::is_old_apptainer(facts_.apptainer_version)) {
      note("containers", Result::failed, "jobs find " + facts_.apptainer_version,
           setup::apptainer_fix);
    } else {
      note("containers", Result::ok, "jobs find " + runner);
    }
  }

  void run_probes() {
    if (!options_.submit_jobs) {
      for (const char* name : {"nodes", "job_names", "allreduce"})
        note(name, Result::skipped, "no job was wanted");
      return;
    }
    if (!is_ok("account") || !is_ok("run_dir")) return;
    constexpr int any_number = 16384;
    const WaitOptions wait{.on_event = options_.on_event, .max_pending = options_.max_pending};
    const setup::NodeProbe probe{
        .least_nodes = nodes_,
        .most_nodes = capped(listed_nodes_ > 0 ? listed_nodes_ : any_number),
        .listed_nodes = listed_nodes_,
        .program = is_ok("workload") ? program_.path : "",
        .is_in_container = user_.container.has_value(),
        .runner = runner_};
    for (const auto& check : setup::probe_nodes(bench_, probe, wait)) checks_[check.name] = check;
    if (!is_ok("nodes") || !is_ok("workload") || !is_ok("mpi")) return;
    if (!program_.has_backend(user_.options.at("backend")))
      return note("allreduce", Result::skipped,
                  "the program runs only on GPUs; try --gpus-per-node 1");
    judge_allreduce(
        bench_.run_jobs("doctor", {bench_.workload_job(nodes_)}, wait).jobs.at(0).outcome());
  }

  void judge_allreduce(const Outcome& outcome) {
    const auto nodes = HostList{outcome.nodes}.to_string();
    if (outcome.verdict == Verdict::passed) {
      note("allreduce", Result::ok, fmt::format("passed on {}, over {}", nodes, outcome.backend));
    } else if (outcome.nodes.empty() || outcome.verdict == Verdict::cancelled) {
      note("allreduce", Result::unknown, outcome.reason, setup::long_queue_fix);
    } else if (user_.options.at("backend") == "nccl") {
      note("allreduce", Result::failed,
           fmt::format("on {}: {}", nodes, setup::describe_failure(outcome)),
           "check the nodes' NVIDIA driver with nvidia-smi, and load NCCL in job_setup, and also "
           "MPI if the program was built with it");
    } else {
      note("allreduce", Result::failed,
           fmt::format("on {}: {}", nodes, setup::describe_failure(outcome)),
           fmt::format("load the MPI that the program was built with in job_setup, and set mpi to "
                       "the plugin that it uses{}; if the nodes differ from the login node, run "
                       "deploy --as-job --force",
                       about_mpi_default()));
    }
  }

  const CheckSiteOptions& options_;
  setup::Workbench bench_;
  const Cluster& cluster_;
  /// A workload job as it would be submitted.
  Job user_;
  setup::SetupFacts facts_;
  setup::WorkloadProgram program_;
  /// How many nodes a job gets at least: 2 where Slurm allows that, and 0 where none can run.
  int nodes_ = 0;
  /// The size of the largest partition that jobs use; 0 when sinfo does not tell.
  int listed_nodes_ = 0;
  /// The container runtime's program; empty when that is a part of srun.
  std::string runner_;
  std::map<std::string, SiteCheck> checks_;
};

}  // namespace

SiteReport check_site(const Cluster& cluster, const CheckSiteOptions& options) {
  return Doctor(cluster, options).examine();
}

}  // namespace hpclaunch
