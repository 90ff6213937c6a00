#include <fmt/format.h>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/setup/events.hpp"

namespace hpclaunch::cli {
namespace {

/// For each `workload_dir`, a job that asks the most of the program there.
std::vector<Job> jobs_to_build_for(const Plan& plan) {
  std::map<std::string, Job> job_of_folder;
  for (const auto& job : plan.jobs()) {
    if (!std::holds_alternative<Workload>(job.body)) continue;
    auto& kept = job_of_folder.emplace(job.workload_dir, job).first->second;
    if (kept.container != job.container) {
      throw InputError(fmt::format(
          "jobs \"{}\" and \"{}\" share a workload_dir but not a container; give each its own "
          "workload_dir, or choose the one to build for with --job",
          kept.name, job.name));
    }
    if (job.options.at("backend") == "nccl") kept = job;
  }
  if (job_of_folder.empty())
    throw InputError("the suite has no workload job; leave it out to build for the cluster");
  std::vector<Job> jobs;
  jobs.reserve(job_of_folder.size());
  for (auto& entry : job_of_folder) jobs.push_back(std::move(entry.second));
  return jobs;
}

int run_deploy(const Arguments& arguments, Session& session) {
  if (arguments.has("job") && arguments.positional.empty())
    throw InputError("--job chooses among a suite's jobs; name the suite file");
  const auto cluster = only_cluster_from(arguments, session);
  const auto from_flags = job_from_flags(arguments, cluster);
  const auto jobs = arguments.positional.empty()
                        ? std::vector{from_flags}
                        : jobs_to_build_for(candidates_from(arguments, session).front().plan);
  for (auto job : jobs) {
    // The suite's and the cluster's walltime and CPUs are meant for the workload, so a build takes
    // only the flags'.
    job.walltime = arguments.has("time") ? from_flags.walltime : std::nullopt;
    job.cpus_per_task = arguments.has("cpus-per-task") ? from_flags.cpus_per_task : std::nullopt;
    const auto done = deploy(cluster, {.like = job,
                                       .as_job = arguments.has("as-job"),
                                       .force = arguments.has("force"),
                                       .cmake = arguments.values("cmake"),
                                       .on_event = event_printer(session),
                                       .stop = session.catch_signals()});
    write_output("-", text::printable(fmt::format("{} {}: version {}, with {}\n", done.program,
                                                  done.built ? "was built" : "is up to date",
                                                  version(), text::join(done.backends, " and "))));
  }
  return 0;
}

}  // namespace

Subcommand deploy_command() {
  const OptionGroup options{
      "Options",
      {{"as-job", nullptr, "build in a job, and not on the login node"},
       {"force", nullptr, "build even when it is up to date"},
       {"cmake", "OPTION", "passed to CMake: --cmake=-DNCCL_HOME=/opt/nccl", true},
       {"job", "GLOB", "build only for the suite's jobs with this name", true, 'j'}}};
  return {"deploy",
          "Build hpclaunch-workload on a cluster",
          {"deploy [SUITE] [options]"},
          {"deploy --cluster east", "deploy nightly.yaml --cluster east",
           "deploy --cluster east --container nvcr.io/nvidia/pytorch:25.06-py3"},
          {cluster_options(), options,
           job_options(
               "Where to build, and the build job's keys",
               {"workload-dir", "container", "mount", "account", "partition", "qos", "reservation",
                "constraint", "gpus-per-node", "cpus-per-task", "memory", "time"})},
          1,
          run_deploy};
}

}  // namespace hpclaunch::cli
