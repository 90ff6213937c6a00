#include <fmt/format.h>

#include <thread>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/workload_build.hpp"
#include "embedded/workload_sources.hpp"
#include "hpclaunch/setup.hpp"
#include "setup/workload_program.hpp"

namespace hpclaunch {
namespace {

class Deployer {
 public:
  Deployer(const Cluster& cluster, const DeployOptions& options)
      : options_(options),
        bench_(cluster, options.like, options.stop),
        user_(bench_.planned(bench_.workload_job(1))) {}

  Deployment deploy() {
    if (user_.workload_dir.empty()) {
      throw InputError(
          fmt::format("cluster {} has no workload_dir; add one to its file, on storage "
                      "that the compute nodes share",
                      bench_.cluster().name));
    }
    const auto old = setup::find_workload_program(bench_, user_.workload_dir);
    const auto recipe = recipe_after(old);
    if (!options_.force && is_up_to_date(old, recipe)) return {old.path, false, old.backends};

    const auto folder = send_sources(old.folder, recipe);
    try {
      const auto arguments = cmake_arguments(old, recipe);
      recipe.in_job ? build_in_job(old.folder, folder, arguments) : build_here(folder, arguments);
    } catch (const ClusterError&) {
      // A build on the login node outlives the connection, but not its folder.
      if (options_.stop.stop_requested()) remove(folder);
      throw;
    }
    remove(folder);
    const auto fresh = await_program(recipe);
    return {fresh.path, true, fresh.backends};
  }

 private:
  /// The last build's options still apply, so that an upgrade needs no flags.
  [[nodiscard]] setup::Recipe recipe_after(const setup::WorkloadProgram& old) const {
    std::string inputs = user_.container.value_or(Container{}).image + '\0' +
                         text::join(bench_.cluster().job_setup, "\n");
    for (const auto& [path, content] : embedded::workload_sources())
      inputs.append(path).append(1, '\0').append(content);
    for (const auto& argument : options_.cmake) {
      if (argument.starts_with('-') && text::one_line(argument) == argument) continue;
      throw InputError(
          "an argument for CMake is one line that starts with -, such as -DNCCL_HOME=/opt/nccl");
    }
    const auto last = old.recipe.value_or(setup::Recipe{});
    return {text::fingerprint(inputs), options_.cmake.empty() ? last.cmake : options_.cmake,
            options_.as_job || user_.container || last.in_job};
  }

  /// The back end that jobs need; empty when either will do.
  [[nodiscard]] std::string needed_backend() const {
    const auto& chosen = user_.options.at("backend");
    const bool is_settled = chosen == "nccl" || bench_.cluster().backend == Backend::mpi ||
                            options_.like.options.contains("backend");
    return is_settled ? chosen : "";
  }

  [[nodiscard]] bool is_up_to_date(const setup::WorkloadProgram& old,
                                   const setup::Recipe& recipe) const {
    if (!old.is_usable() || !(needed_backend().empty() || old.has_backend(needed_backend())))
      return false;
    // A program of this version that came another way, such as in a package, is as good.
    if (!old.recipe) return !user_.container && recipe.cmake.empty();
    return old.recipe->fingerprint == recipe.fingerprint && old.recipe->cmake == recipe.cmake;
  }

  /// A back end that is needed, or that jobs may be using, must not be left out in silence.
  [[nodiscard]] std::vector<std::string> cmake_arguments(const setup::WorkloadProgram& old,
                                                         const setup::Recipe& recipe) const {
    const auto keeps = [&](const char* backend) {
      return needed_backend() == backend || (old.has_backend(backend) && !user_.container);
    };
    std::vector<std::string> arguments;
    if (keeps("mpi")) arguments.emplace_back("-DHPCLAUNCH_MPI=ON");
    if (bench_.cluster().backend == Backend::mpi && needed_backend() != "nccl") {
      arguments.emplace_back("-DHPCLAUNCH_CUDA=OFF");
    } else if (keeps("nccl")) {
      arguments.emplace_back("-DHPCLAUNCH_CUDA=ON");
    }
    arguments.insert(arguments.end(), recipe.cmake.begin(), recipe.cmake.end());
    return arguments;
  }

  std::string send_sources(const std::string& workload_dir, const setup::Recipe& recipe) {
    auto calls = bench_.program();
    calls.call({"make_build_folder", workload_dir});
    calls.call({"put_file", "build.sh", std::string(embedded::workload_build)});
    calls.call({"put_file", "stamp", recipe.to_stamp()});
    for (const auto& [path, content] : embedded::workload_sources())
      calls.call({"put_file", fmt::format("source/{}", path), std::string(content)});
    return bench_.run(calls).get("build-folder").at(1);
  }

  void build_here(const std::string& folder, std::vector<std::string> words) {
    announce("on the login node");
    words.insert(words.begin(), {"build_here", folder});
    auto calls = bench_.program();
    calls.call(words);
    const auto built = bench_.run(calls, std::chrono::hours(2)).get("built");
    if (built.at(1) != "0") fail_build(built.at(2), folder + "/log");
  }

  void build_in_job(const std::string& workload_dir, const std::string& folder,
                    std::vector<std::string> words) {
    announce(user_.container ? "in a job, in " + user_.container->image : "in a job");
    words.insert(words.begin(), {"bash", folder + "/build.sh"});
    auto job = bench_.command_job("build", text::shell_join(words));
    job.cpus_per_task = options_.like.cpus_per_task.value_or(4);
    job.walltime = options_.like.walltime.value_or(Walltime(std::chrono::minutes(30)));
    if (user_.container) {
      const auto user = bench_.workload_job(1);
      job.container = user.container;
      job.mounts = user.mounts;
      job.srun = user.srun;
      job.mounts.push_back({workload_dir});
    }
    const auto outcome =
        bench_.run_jobs("deploy", {job}, {.on_event = options_.on_event}).jobs.at(0).outcome();
    if (outcome.verdict == Verdict::passed) return;
    if (outcome.verdict == Verdict::failed) fail_build(outcome.log_tail, outcome.log);
    remove(folder);
    throw ClusterError(
        fmt::format("the build job ended as {}: {}\nThe old program, if any, is still in place.",
                    to_string(outcome.verdict), outcome.reason));
  }

  [[noreturn]] static void fail_build(const std::string& log_tail, const std::string& log) {
    throw ClusterError(text::printable(fmt::format(
        "the build failed, and the old program, if any, is still in place. The end of {}:\n{}\n"
        "It needs CMake 3.22, a C++17 compiler, and MPI or nvcc with NCCL. Load them in the "
        "cluster "
        "file's job_setup, or build where they are with --as-job or --container.",
        log, text::trim(log_tail))));
  }

  /// What a compute node wrote may take a while to show here.
  setup::WorkloadProgram await_program(const setup::Recipe& recipe) {
    const auto give_up = std::chrono::steady_clock::now() + bench_.cluster().file_delay;
    while (true) {
      auto program = setup::find_workload_program(bench_, user_.workload_dir);
      if (program.recipe && is_up_to_date(program, recipe)) return program;
      if (program.recipe && program.recipe->to_stamp() == recipe.to_stamp() &&
          program.is_usable()) {
        throw ClusterError(
            fmt::format("{} was built without the {} back end, which its jobs need; "
                        "change the arguments for CMake",
                        program.path, needed_backend()));
      }
      if (std::chrono::steady_clock::now() > give_up) {
        throw ClusterError(
            fmt::format("the build ended well, but {} does not hold its program. Is the "
                        "folder shared, and was no other deploy running?",
                        program.folder));
      }
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

  void remove(const std::string& build_folder) {
    auto calls = bench_.program();
    calls.call({"remove_build_folder", build_folder});
    bench_.clean_up(calls);
  }

  void announce(const std::string& place) const {
    if (options_.on_event)
      options_.on_event({.message = fmt::format(
                             "building hpclaunch-workload {}; it takes a few minutes", place)});
  }

  const DeployOptions& options_;
  setup::Workbench bench_;
  /// A job that will run the program.
  Job user_;
};

}  // namespace

Deployment deploy(const Cluster& cluster, const DeployOptions& options) {
  return Deployer(cluster, options).deploy();
}

}  // namespace hpclaunch
