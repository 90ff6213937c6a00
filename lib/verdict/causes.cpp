#include "verdict/causes.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "verdict/output_causes.hpp"

namespace hpclaunch::verdict {
namespace {

Cause retried(Cause cause) {
  cause.retryable = true;
  return cause;
}

Cause refusal(std::string_view id, std::string_view signature, std::string_view sample,
              std::string_view next_step) {
  return {id, Owner::job, "got a refusal from Slurm", next_step, Source::sbatch, signature, sample};
}

Cause too_large(Cause cause) {
  cause.about_size = true;
  return cause;
}

Cause never_starts(std::string_view id, std::string_view signature, std::string_view sample,
                   std::string_view next_step, std::chrono::seconds must_last = Cause{}.must_last) {
  Cause cause{id, Owner::job, "could never start", next_step, Source::pending, signature, sample};
  cause.must_last = must_last;
  return cause;
}

/// Of two rows of one source that match, the earlier counts.
std::vector<Cause> make_cause_table() {
  using enum Owner;
  using enum Source;
  constexpr std::string_view went_wrong = "ran and went wrong";
  constexpr std::string_view see_code = "look at the code";
  constexpr std::string_view test_nodes =
      "look at the cluster, and test the nodes with check-nodes";
  return {
      // The job's own.
      {"exit-code", job, went_wrong, see_code},
      {"check-failed", job, went_wrong, see_code},
      {"wrong-value", job, went_wrong, see_code},
      {"slowdown", job, went_wrong, see_code},
      {"golden-differs", job, "did not match a golden curve",
       "look at the code, or accept the run if the change is meant"},
      {"time-limit", job, "ran out of walltime", "look for a hang in the log, or raise walltime",
       state, "^TIMEOUT$", "TIMEOUT"},
      {"log-silent", job, "hung", "look at the log's last lines, or raise max_silence"},
      {"before-failed", job, "failed in before", "look at its commands"},
      {"after-failed", job, "failed in after", "look at its commands"},
      {"out-of-memory", job, "ran out of memory", "raise memory, or use less", slurm_line,
       R"(: tasks? \S+: Out Of Memory|Detected \d+ oom.kill event|)"
       R"((stepd\S*|error): .*[Ee]xceeded (job |step )?memory limit)",
       "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."},
      {"wait-time", job, "had tasks killed for outlasting the others",
       "give srun --wait=0, which lifts the site's WaitTime", slurm_line,
       R"(srun: First task exited \d+s ago)", "srun: First task exited 5s ago"},

      // A node.
      retried({"node-failure", node, "lost a node", "see `sinfo -R`", state, "^(NODE|BOOT)_FAIL$",
               "NODE_FAIL"}),
      retried({"node-not-responding", node, "lost a node", "see `sinfo -R`", node_reason,
               "Not responding|unexpectedly rebooted", "Not responding"}),
      retried({"job-lost", node, "was lost by its node", "see whether the node restarted"}),
      retried({"prolog-failed", node, "met a failed Prolog",
               "ask the administrators, or see `sinfo -R`", slurm_line,
               "Prolog failure on node|Job prolog failed|^Error running slurm prolog",
               "slurmstepd: error: Prolog failure on node n2"}),
      retried({"launch-failed", node, "had a step that srun could not launch",
               "ask the administrators to look at slurmd there", slurm_line,
               R"(srun: error: Task launch for \S+ failed on node)",
               "srun: error: Task launch for StepId=7.0 failed on node n2: Communication "
               "connection failure"}),
      retried({"step-lost-node", node, "lost a node during a step", "see `sinfo -R`", slurm_line,
               "srun: error: (.*[Aa]borting, (io error|step missing|can not test)|Cannot "
               "communicate with node)|hpclaunch: (a step for job|step) \\S+ lost a node",
               "srun: error: Aborting, io error and missing step on node 1"}),
      retried({"script-not-started", node, "ended before the script began",
               "check that the node can write to run_dir"}),
      retried({"run-dir-unreachable", node, "could not reach run_dir", "check the node's mounts"}),
      retried({"workload-missing-on-node", node, "did not find hpclaunch-workload on a node",
               "check the node's mounts, or install it there"}),
      retried({"preflight-node", node, "met a bad node in the preflight", test_nodes}),
      retried({"workload-lost-rank", node, "lost a rank of the workload", test_nodes, workload,
               "dead or cut off",
               "rank 2 on n3 did not arrive at start-up within 60s, and does not answer: it is "
               "stopped, dead or cut off"}),
      {"workload-node", node, "went wrong in the workload", test_nodes},

      // What a workload finds out about the site.
      {"nccl-sockets", site, "ran NCCL over TCP sockets",
       "give the job libibverbs or the network's NCCL plugin, and check the nodes' ports", workload,
       "fell back to TCP sockets",
       "NCCL fell back to TCP sockets on n1, n2; the RDMA port mlx5_0:1 of n1 is active"},
      {"nccl-path", site, "ran NCCL without a required path",
       "read the reason, and test the nodes with check-nodes", workload,
       "is required, and NCCL ran without it", "nvls is required, and NCCL ran without it on n1"},
      {"workload-outdated", site, "found the workload too old", "run hpclaunch deploy", workload,
       "too old for this job", "the workload on the cluster is too old for this job"},
      {"workload-library", site, "lacked a library that the workload needs",
       "install the one that the reason names, or load its module in job_setup", workload,
       "finds no MKL|cannot load (cuBLAS|NCCL|the BLAS|lib(mkl|openblas|blis))",
       "rank 0 on n1 finds no MKL, OpenBLAS or BLIS; install one or load its module"},
      {"workload-setup", site, "met a problem with the workload's libraries or settings",
       "read the reason, and check job_setup and the job's options", workload,
       "BLAS_LIBRARY|cannot start cuBLAS|use another library|suspect the library|a MIG instance",
       "rank 0 on n1 has no bf16 product in its OpenBLAS; use another library"},

      // The network.
      retried({"workload-lost-link", network, "lost a link between nodes", test_nodes, workload,
               "cannot reach ", "n1 cannot reach n2, and the fault may be at either end"}),
      retried({"workload-stalled", network, "stalled between nodes", test_nodes, workload,
               "suspect the network",
               "rank 0 on n1 waited 60s in allreduce; every rank arrived and is waiting, so "
               "suspect the network"}),
      retried({"pmix-lost-link", network, "could not start MPI between nodes", test_nodes,
               slurm_line, R"(mpi/pmix\w*: .*Cannot establish direct connection)",
               "slurmstepd: error:  mpi/pmix_v4: pmixp_dconn_connect: n2 [1]: pmixp_dconn.h:245: "
               "Cannot establish direct connection to n1 (0)"}),
      retried(
          {"preflight-network", network, "lost contact with a node in the preflight", test_nodes}),
      {"workload-slow", network, "ran slowly between nodes", test_nodes},

      // The site.
      retried({"preempted", site, "got preempted", "set retries, or choose another qos", state,
               "^PREEMPTED$", "PREEMPTED"}),
      retried({"controller-prolog-failed", site, "got cancelled by Slurm at the start",
               "ask the administrators whether PrologSlurmctld failed"}),
      retried(
          {"step-not-started", site, "had a step that srun could not launch",
           "set retries, and tell the administrators if it goes on", slurm_line,
           R"(srun: (error|fatal): (Application launch failed|.*all ports in range|)"
           R"(task \d+ launch failed: Slurmd could not connect IO|timeout waiting for task launch|)"
           R"(unable to initialize .*socket|Unable to (confirm allocation|create step) for )"
           R"(job \d+: (Socket timed out|Unable to contact|Communication|Zero Bytes|)"
           R"(Connection |Address already|Protocol authentication|Rate limit)))",
           "srun: fatal: unable to initialize stdio listen socket: Address already in use"}),
      retried({"launch-held", site, "got held after a failed launch",
               "ask the administrators, or see `sinfo -R`", pending, "requeued held",
               "launch failed requeued held"}),
      retried({"run-dir-full", site, "could not write to run_dir",
               "free space on its disk, for example with hpclaunch prune"}),
      {"job-setup-failed", site, "stopped in job_setup",
       "check the mounts there if the line works on other nodes, or else mend it in the cluster "
       "file"},
      {"workload-missing", site, "did not find hpclaunch-workload",
       "set workload_dir to its folder, and run deploy"},
      {"preflight-failed", site, "failed the preflight, through no one node",
       "run hpclaunch doctor, and test the nodes with check-nodes"},
      {"files-late", site, "left files that did not arrive", "raise file_delay"},

      // Nobody's for certain.
      {"workload-failed", unknown, "went wrong in the workload",
       "read the reason, and test the nodes with check-nodes"},
      {"no-end-record", unknown, "left no record of the end",
       "check run_dir for space, or raise file_delay"},

      // sbatch's refusals.
      refusal("invalid-account", "Invalid account",
              "Invalid account or account/partition combination specified",
              "set account to one that `sacctmgr show assoc user=$USER` lists"),
      refusal("invalid-partition", "nvalid partition|No partition specified",
              "invalid partition specified: nowhere", "set partition to one that `sinfo` lists"),
      refusal("invalid-qos", "Invalid qos", "Invalid qos specification",
              "set qos to one that `sacctmgr show assoc user=$USER` lists"),
      refusal("invalid-reservation", "reservation", "Requested reservation is invalid",
              "set reservation to one that `scontrol show reservation` lists"),
      too_large(refusal("invalid-feature", "Invalid feature", "Invalid feature specification",
                        "set constraint to features that `sinfo -o %f` lists")),
      refusal("invalid-node-name", "Invalid node name", "Invalid node name specified",
              "check nodelist and exclude against `sinfo -N`"),
      too_large(refusal("walltime-too-long", "time limit is invalid",
                        "Requested time limit is invalid (missing or exceeds some limit)",
                        "lower walltime to the limit that `sinfo` shows")),
      too_large(refusal("walltime-over-qos", "WallDuration", "QOSMaxWallDurationPerJobLimit",
                        "lower walltime, or choose another qos")),
      too_large(refusal("too-many-nodes", "Node count specification",
                        "Node count specification invalid",
                        "lower nodes, or choose a larger partition")),
      too_large(refusal("too-many-processors", "More processors requested",
                        "More processors requested than permitted",
                        "lower nodes, tasks_per_node or cpus_per_task")),
      too_large(refusal("too-many-cpus-per-node", "CPU count",
                        "CPU count per node can not be satisfied",
                        "lower tasks_per_node or cpus_per_task")),
      too_large(refusal("too-much-memory", "Memory specification",
                        "Memory specification can not be satisfied",
                        "lower memory to what `sinfo -o %m` shows")),
      too_large(refusal("invalid-gres", "generic resource",
                        "Invalid generic resource (gres) specification",
                        "check gpus_per_node against `sinfo -o %G`")),
      too_large(refusal("no-such-nodes", "node configuration is not available",
                        "Requested node configuration is not available",
                        "check nodes, gpus_per_node, memory and constraint against `sinfo -o '%P "
                        "%D %c %m %G %f'`")),
      too_large(refusal("over-job-limit", "PerJob", "QOSMaxGRESPerJob",
                        "ask for less, or choose another qos")),
      too_large(refusal("array-too-large", "Invalid job array specification",
                        "Invalid job array specification",
                        "keep each index of --array below the MaxArraySize that `scontrol show "
                        "config` shows")),
      refusal("against-policy", "accounting/QOS policy", "Job violates accounting/QOS policy",
              "check the job against `sacctmgr show qos` and your account's limits"),
      refusal("unknown-option", "unrecognized option", "sbatch: unrecognized option '--nope'",
              "remove it from sbatch, or from the script's #SBATCH lines"),
      refusal("not-permitted", "permission denied|not permitted", "Access/permission denied",
              "ask the administrators for access, or choose another partition"),
      refusal("refused", "", "sbatch: error: jobs here need a project",
              "see the job's options with `hpclaunch render`"),

      // Reasons for which a pending job never starts.
      never_starts("dependency-failed", "DependencyNeverSatisfied", "DependencyNeverSatisfied",
                   "remove or mend the dependency"),
      // These also show for a while after the controller or its database restarts.
      never_starts("account-or-qos-invalid", "Invalid(Account|QOS)", "InvalidQOS",
                   "check account and qos", std::chrono::minutes(10)),
      never_starts("partition-time-limit", "PartitionTimeLimit", "PartitionTimeLimit",
                   "lower walltime to the partition's limit"),
      never_starts("partition-node-limit", "PartitionNodeLimit", "PartitionNodeLimit",
                   "change nodes to fit the partition"),
      never_starts("partition-config", "PartitionConfig|BadConstraints|MaxMemPerLimit",
                   "BadConstraints",
                   "check nodes, GPUs, memory and constraint against the partition"),
      never_starts("partition-not-allowed", "(Account|QOS)NotAllowed", "QOSNotAllowed",
                   "choose another partition, account or qos"),
      never_starts("partition-qos-limit", R"(PerJob|PerNode\b|\bQOSMin)", "QOSMaxCpuPerNode",
                   "keep the job within the limits of its qos and account"),
  };
}

}  // namespace

std::span<const Cause> all_causes() {
  static const auto table = [] {
    auto rows = make_cause_table();
    std::ranges::copy(make_output_causes(), std::back_inserter(rows));
    std::ranges::copy(make_unclear_causes(), std::back_inserter(rows));
    return rows;
  }();
  return table;
}

const Cause* cause_named(std::string_view id) {
  const auto table = all_causes();
  const auto found = std::ranges::find(table, id, &Cause::id);
  return found == table.end() ? nullptr : &*found;
}

const Cause* cause_in(Source source, std::string_view text) {
  const auto table = all_causes();
  static const auto signatures = [&] {
    std::deque<RE2> compiled;
    for (const auto& cause : table) compiled.emplace_back(std::string(cause.signature));
    return compiled;
  }();
  for (std::size_t i = 0; i < table.size(); ++i) {
    if (table[i].source == source && RE2::PartialMatch({text.data(), text.size()}, signatures[i]))
      return &table[i];
  }
  return nullptr;
}

bool is_clusters(Owner owner) { return owner != Owner::job && owner != Owner::unknown; }

}  // namespace hpclaunch::verdict
