#include "verdict/slurm_words.hpp"

#include <algorithm>
#include <array>

#include "text/strings.hpp"

namespace hpclaunch::verdict {
namespace {

struct Refusal {
  std::string_view phrase;
  bool about_size;
  std::string_view fix;
};

constexpr std::array<Refusal, 20> refusals{{
    {"Invalid account", false, "set account to one that `sacctmgr show assoc user=$USER` lists"},
    {"nvalid partition", false, "set partition to one that `sinfo` lists"},
    {"No partition specified", false, "set partition to one that `sinfo` lists"},
    {"Invalid qos", false, "set qos to one that `sacctmgr show assoc user=$USER` lists"},
    {"reservation", false, "set reservation to one that `scontrol show reservation` lists"},
    {"Invalid feature", true, "set constraint to features that `sinfo -o %f` lists"},
    {"Invalid node name", false, "check nodelist and exclude against `sinfo -N`"},
    {"time limit is invalid", true, "lower walltime to the limit that `sinfo` shows"},
    {"WallDuration", true, "lower walltime, or choose another qos"},
    {"Node count specification", true, "lower nodes, or choose a larger partition"},
    {"More processors requested", true, "lower nodes, tasks_per_node or cpus_per_task"},
    {"CPU count", true, "lower tasks_per_node or cpus_per_task"},
    {"Memory specification", true, "lower memory to what `sinfo -o %m` shows"},
    {"generic resource", true, "check gpus_per_node against `sinfo -o %G`"},
    {"node configuration is not available", true,
     "check nodes, gpus_per_node, memory and constraint against `sinfo -o '%P %D %c %m %G %f'`"},
    {"PerJob", true, "ask for less, or choose another qos"},
    {"accounting/QOS policy", false,
     "check the job against `sacctmgr show qos` and your account's limits"},
    {"unrecognized option", false, "remove it from sbatch, or from the script's #SBATCH lines"},
    {"permission denied", false, "ask the administrators for access, or choose another partition"},
    {"not permitted", false, "ask the administrators for access, or choose another partition"},
}};

const Refusal* refusal_in(std::string_view message) {
  const auto* found = std::find_if(refusals.begin(), refusals.end(), [&](const Refusal& refusal) {
    return text::contains(message, refusal.phrase);
  });
  return found == refusals.end() ? nullptr : found;
}

}  // namespace

std::string_view fix_for_refusal(std::string_view message) {
  const auto* refusal = refusal_in(message);
  return refusal != nullptr ? refusal->fix : "see the job's options with `hpclaunch render`";
}

bool is_about_size(std::string_view message) {
  const auto* refusal = refusal_in(message);
  return refusal != nullptr && refusal->about_size;
}

std::optional<Obstacle> obstacle_for(const SlurmJob& job) {
  constexpr std::chrono::seconds at_once(2);
  // These also show for a while after the controller or its database restarts.
  constexpr std::chrono::minutes after_a_while(10);
  const auto& reason = job.reason;
  if (job.state != "PENDING") return std::nullopt;
  if (reason == "DependencyNeverSatisfied")
    return Obstacle{at_once, "remove or mend the dependency"};
  if (reason == "InvalidAccount" || reason == "InvalidQOS") {
    return Obstacle{after_a_while, "check account and qos"};
  }
  if (text::contains(reason, "requeued held")) {
    return Obstacle{after_a_while, "ask the administrators why it could not be launched"};
  }
  // With several partitions the reason is that of only one, and another may still take the job.
  if (text::contains(job.partition, ",")) return std::nullopt;
  if (reason == "PartitionTimeLimit")
    return Obstacle{at_once, "lower walltime to the partition's limit"};
  if (reason == "PartitionNodeLimit") return Obstacle{at_once, "change nodes to fit the partition"};
  if (reason == "PartitionConfig" || reason == "BadConstraints" || reason == "MaxMemPerLimit") {
    return Obstacle{at_once, "check nodes, GPUs, memory and constraint against the partition"};
  }
  if (reason == "AccountNotAllowed" || reason == "QOSNotAllowed") {
    return Obstacle{at_once, "choose another partition, account or qos"};
  }
  if (text::contains(reason, "PerJob") || reason.ends_with("PerNode") ||
      reason.starts_with("QOSMin")) {
    return Obstacle{at_once, "keep the job within the limits of its qos and account"};
  }
  return std::nullopt;
}

std::string state_told_by_log(std::string_view log_tail) {
  std::string state;
  for (const auto line : text::lines(log_tail)) {
    if (!text::contains(line, "*** JOB ") || !text::contains(line, " CANCELLED AT ")) continue;
    state = text::contains(line, "TIME LIMIT")     ? "TIMEOUT"
            : text::contains(line, "NODE FAILURE") ? "NODE_FAIL"
            : text::contains(line, "PREEMPTION")   ? "PREEMPTED"
            : text::contains(line, "REQUEUE")      ? "REQUEUED"
                                                   : "CANCELLED";
  }
  return state;
}

std::string node_lost_in_log(std::string_view log_tail) {
  constexpr std::string_view lead = "srun: error: Node failure on ";
  for (const auto line : text::lines(log_tail)) {
    if (line.starts_with(lead)) return std::string(line.substr(lead.size()));
  }
  return {};
}

std::string nodes_blamed_by_log(std::string_view log_tail) {
  constexpr std::string_view lead = "srun: error: ";
  std::string bystander;
  for (auto line : text::lines(log_tail)) {
    if (!line.starts_with(lead)) continue;
    line.remove_prefix(lead.size());
    const auto end = line.find(": task");
    if (end == std::string_view::npos) continue;
    // srun kills the other tasks after the first failure, and may hear of them first.
    if (!line.ends_with("Killed") && !line.ends_with("Terminated"))
      return std::string(line.substr(0, end));
    if (bystander.empty()) bystander = line.substr(0, end);
  }
  return bystander;
}

}  // namespace hpclaunch::verdict
