#include "setup/workbench.hpp"

#include <fmt/format.h>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "embedded/setup_functions.hpp"
#include "model/job_fields.hpp"
#include "model/job_keys.hpp"
#include "model/request.hpp"
#include "slurm/client.hpp"
#include "slurm/login.hpp"

namespace hpclaunch::setup {
namespace {

Cluster connected(Cluster cluster) {
  cluster.host = shell::host_of(cluster);
  cluster.defaults = {};
  // Somebody is waiting for the answer.
  cluster.reconnect_for =
      std::min<std::chrono::milliseconds>(cluster.reconnect_for, std::chrono::minutes(1));
  return cluster;
}

Job surroundings_of(Job like, const Job& defaults) {
  apply_defaults(like, defaults);
  Job job = keys_for(JobKey::in_setup, like);
  job.layers = like.layers;
  // These are set for each job here, and are not the cluster's.
  for (const char* key : {"nodes", "tasks_per_node", "cpus_per_task", "walltime"})
    job.layers.erase(key);
  if (like.options.contains("backend")) job.options["backend"] = like.options.at("backend");
  job.walltime = Walltime(std::chrono::minutes(5));
  return job;
}

}  // namespace

Workbench::Workbench(const Cluster& cluster, const Job& like, std::stop_token stop)
    : cluster_(connected(cluster)),
      base_(surroundings_of(like, cluster.defaults)),
      remote_(cluster_),
      stop_(std::move(stop)) {}

Job Workbench::command_job(const std::string& name, const std::string& command, int nodes) const {
  Job job = base_;
  job.name = name;
  job.body = ShellCommand{command};
  job.nodes = nodes;
  job.options.clear();
  job.container.reset();
  job.mounts.clear();
  // srun's options may be for the container runtime, and this job has no container.
  job.srun.clear();
  return job;
}

Job Workbench::workload_job(int nodes) const {
  Job job = base_;
  job.name = "allreduce";
  job.body = Workload{"allreduce"};
  job.nodes = nodes;
  job.options.insert({{"sizes", "64KiB"}, {"iterations", "5"}});
  // A single rank would pass with any MPI plugin.
  if (nodes == 1 && !request_of(job).has_gpus) job.tasks_per_node = 2;
  // Importing an image takes long.
  if (job.container) job.walltime = Walltime(std::chrono::minutes(30));
  return job;
}

Job Workbench::planned(const Job& job) const {
  return make_plan({.jobs = {job}}, cluster_).jobs().front();
}

shell::Program Workbench::program() const {
  shell::Program program;
  slurm::prepare(program, cluster_);
  slurm::use_login_environment(program, cluster_);
  program.use(embedded::setup_functions);
  std::vector<std::string> lines;
  for (const auto& [name, value] : planned(command_job("setup", "true")).variables)
    lines.push_back(fmt::format("export {}={}", name, text::shell_quote(value)));
  lines.insert(lines.end(), cluster_.job_setup.begin(), cluster_.job_setup.end());
  program.call({"use_job_setup", text::join(lines, "\n")});
  return program;
}

shell::Reply Workbench::run(const shell::Program& program, std::chrono::minutes timeout) {
  return remote_.run(program, stop_, timeout);
}

std::string Workbench::identify() {
  shell::Program calls;
  calls.use(embedded::setup_functions);
  calls.call({"identify"});
  return run(calls, std::chrono::minutes(1)).get("identity").at(1);
}

void Workbench::clean_up(const shell::Program& program) { remote_.run(program, {}); }

Admission Workbench::try_jobs(const std::vector<Job>& jobs) {
  std::vector<std::string> words{"try_scripts"};
  // A job that the site's rules refuse is not put to Slurm.
  std::vector<std::string> objections(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    try {
      words.push_back(render(make_plan({.jobs = {jobs[i]}}, cluster_)).front().text);
    } catch (const InputError& error) {
      objections[i] = error.diagnostics().front().message;
    }
  }
  auto calls = program();
  calls.call(words);
  auto answers = run(calls).records();
  std::erase_if(answers, [](const shell::Record& record) { return record.front() != "test-only"; });

  Admission admission;
  for (std::size_t i = 0, next = 0; i < jobs.size() && !admission.accepted; ++i) {
    if (!objections[i].empty()) {
      admission.refusals.push_back(objections[i]);
    } else if (const auto& answer = answers.at(next++); answer.at(1) == "0") {
      admission.accepted = i;
    } else {
      admission.refusals.push_back(
          slurm::read_sbatch_reply(std::stoi(answer.at(1)), answer.at(2)).message);
    }
  }
  return admission;
}

Report Workbench::run_jobs(const std::string& purpose, const std::vector<Job>& jobs,
                           WaitOptions options, const std::function<void(const Report&)>& inspect) {
  Cluster apart = cluster_;
  apart.run_dir += "/.setup";
  options.stop = stop_;
  options.cancel_on_stop = true;
  const auto plan = make_plan({.name = purpose, .jobs = jobs}, apart);
  auto report = Run::open_or_create(apart, "", plan, {.stop = stop_, .on_event = options.on_event})
                    .wait(options);
  if (inspect) inspect(report);
  if (report.exit_code() == 0) {
    auto calls = program();
    calls.call({"remove_setup_run", apart.run_dir, text::file_name_for(report.run)});
    clean_up(calls);
  }
  return report;
}

}  // namespace hpclaunch::setup
