// A site's own launcher: every command of hpclaunch, under the site's name and with its policy.
#include <algorithm>
#include <cstdlib>
#include <hpclaunch/cli.hpp>
#include <hpclaunch/hpclaunch.hpp>

namespace {

using hpclaunch::InputError;
using hpclaunch::Job;

/// The team comes from the job's variable TEAM, or from the caller's ACME_TEAM.
void charge_the_team(Job& job) {
  static const std::map<std::string, std::string> account_of{{"speech", "research"},
                                                             {"ranking", "ml-perf"}};
  const char* callers = std::getenv("ACME_TEAM");
  std::string team = callers != nullptr ? callers : "";
  if (job.variables.contains("TEAM")) team = job.variables.at("TEAM");
  if (!account_of.contains(team))
    throw InputError("set the variable TEAM, or ACME_TEAM, to speech or ranking");
  job.account = account_of.at(team);
}

void mount_the_datasets(Job& job) {
  std::erase_if(job.mounts, [](const hpclaunch::Mount& mount) { return mount.target == "/data"; });
  job.mounts.push_back({.source = "/lustre/datasets", .target = "/data", .flags = {"ro"}});
}

void cap_the_walltime(Job& job) {
  const hpclaunch::Walltime cap(std::chrono::hours(2));
  if (!job.walltime) job.walltime = cap;
  if (*job.walltime > cap)
    throw InputError("the walltime is over this site's cap of 2h; shorten it, or split the job");
}

/// Any other option that is passed on could undo the rules above, as `--time` would.
void limit_sbatch_options(Job& job) {
  const auto is_allowed = [](const std::string& option) {
    return option.starts_with("--network=");
  };
  if (!std::all_of(job.sbatch.begin(), job.sbatch.end(), is_allowed))
    throw InputError("this site passes on only --network= to sbatch; use job keys for the rest");
}

}  // namespace

int main(int argc, char** argv) {
  const auto add_policy = [](hpclaunch::Cluster& cluster) {
    cluster.rules = {charge_the_team, mount_the_datasets, cap_the_walltime, limit_sbatch_options};
  };
  return hpclaunch::cli::run(argc, argv,
                             {.summary = "Runs checked jobs on Acme's clusters",
                              .version = "1.0",
                              .default_clusters = {"acme"},
                              .prepare_cluster = add_policy});
}
