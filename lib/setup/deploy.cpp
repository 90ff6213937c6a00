#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/workload_build.hpp"
#include "embedded/workload_prebuilt.hpp"
#include "embedded/workload_replace.hpp"
#include "embedded/workload_sources.hpp"
#include "hpclaunch/setup.hpp"
#include "hpclaunch/version.hpp"
#include "setup/prebuilt.hpp"
#include "setup/workload_program.hpp"
#include "slurm/nodes.hpp"

namespace hpclaunch {
namespace {

/// A script that replaces the program: build.sh or prebuilt.sh.
struct Installer {
  const char* file;
  /// For messages: `the build`.
  const char* title;
  /// The installer compiles nothing.
  bool is_quick;
};

struct InstallerFailed : ClusterError {
  InstallerFailed(const Installer& script, const std::string& log_tail, const std::string& log_path)
      : ClusterError(text::printable(fmt::format(
            "{} failed, and the old program, if any, is still in place. The end of {}:\n{}\n{}",
            script.title, log_path, text::trim(log_tail),
            script.is_quick
                ? "If job_setup works only on a compute node, add --as-job."
                : "It needs CMake 3.22, a C++17 compiler, and MPI or nvcc with NCCL. Load them in "
                  "the cluster file's job_setup, or build where they are with --as-job or "
                  "--container."))),
        log(log_path) {}

  std::string log;
};

/// Why prebuilt.sh left the old program in place.
struct Declined {
  std::string reason;
  /// The prebuilt program fits, but a build would add the site's MPI.
  bool is_for_mpi;
};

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
    old_ = setup::find_workload_program(bench_, user_.workload_dir);
    recipe_ = next_recipe();
    if (options_.source == Source::prebuilt) return deploy_prebuilt();
    if (!options_.force && is_up_to_date(old_)) return describe(old_, false);

    prebuilt_ =
        options_.source == Source::build ? std::nullopt : setup::read_prebuilt(options_.prebuilt);
    if (!prebuilt_) return build();
    if (const auto reason = reason_to_build(); !reason.empty()) return build(reason);
    const auto declined = install_prebuilt(!needs_only_gpus());
    if (!declined) return await_program(true);
    if (!declined->is_for_mpi) return build(declined->reason);
    try {
      return build(declined->reason, true);
    } catch (const InstallerFailed& failure) {
      tell(fmt::format("the build failed, so the prebuilt program is used after all; see {}",
                       failure.log));
    }
    return deploy_prebuilt();
  }

 private:
  using Source = DeployOptions::Source;

  /// The last build's options still apply, so that an upgrade needs no flags.
  [[nodiscard]] setup::Recipe next_recipe() const {
    std::string inputs = user_.container.value_or(Container{}).image + '\0' +
                         text::join(bench_.cluster().job_setup, "\n");
    for (const auto& [path, content] : embedded::workload_sources())
      inputs.append(path).append(1, '\0').append(content);
    for (const auto& argument : options_.cmake) {
      if (argument.starts_with('-') && text::one_line(argument) == argument) continue;
      throw InputError(
          "an argument for CMake is one line that starts with -, such as -DNCCL_HOME=/opt/nccl");
    }
    auto last = old_.recipe.value_or(setup::Recipe{});
    if (options_.source == Source::prebuilt) {
      if (!options_.cmake.empty())
        throw InputError("a prebuilt program takes no arguments for CMake; leave one out");
      last.cmake.clear();
    }
    return {text::fingerprint(inputs), options_.cmake.empty() ? last.cmake : options_.cmake,
            options_.as_job || user_.container || last.in_job};
  }

  [[nodiscard]] std::set<std::string> needed_backends() const {
    std::set<std::string> needed(options_.backends.begin(), options_.backends.end());
    const auto& chosen = user_.options.at("backend");
    if (chosen == "nccl" || bench_.cluster().backend == Backend::mpi ||
        options_.like.options.contains("backend"))
      needed.insert(chosen);
    return needed;
  }

  /// Whether it is known that no job will use MPI.
  [[nodiscard]] bool needs_only_gpus() const {
    const bool is_known = bench_.cluster().backend == Backend::nccl || !options_.backends.empty() ||
                          options_.like.options.contains("backend");
    return is_known && !needed_backends().contains("mpi");
  }

  /// A back end that jobs need and the program lacks; empty when there is none.
  [[nodiscard]] std::string missing_backend(const setup::WorkloadProgram& program) const {
    for (const auto& backend : needed_backends()) {
      if (!program.has_backend(backend)) return backend;
    }
    return {};
  }

  /// A back end that is needed, or that jobs may be using, must not be left out in silence.
  [[nodiscard]] bool keeps(const std::string& backend) const {
    return needed_backends().contains(backend) || (old_.has_backend(backend) && !user_.container);
  }

  /// True too where sinfo does not tell.
  bool may_have_gpus() {
    if (needed_backends().contains("nccl")) return true;
    auto calls = bench_.program();
    calls.call(slurm::node_list_call());
    const auto listing = bench_.run(calls).get("sinfo");
    const auto nodes = slurm::list_nodes(listing.at(1) == "0" ? listing.at(2) : "");
    return nodes.empty() ||
           std::ranges::any_of(nodes, [](const SlurmNode& node) { return node.gpus > 0; });
  }

  bool is_up_to_date(const setup::WorkloadProgram& program) {
    if (!program.is_usable() || !missing_backend(program).empty()) return false;
    if (program.is_prebuilt && options_.source == Source::build) return false;
    if (program.recipe) {
      return program.recipe->fingerprint == recipe_.fingerprint &&
             program.recipe->cmake == recipe_.cmake;
    }
    // A program of this version that came another way, such as in a package, is as good.
    return !user_.container && recipe_.cmake.empty() && (!program.is_prebuilt || may_have_gpus());
  }

  /// Why the prebuilt program cannot serve the jobs, wherever it runs. Empty when it can.
  [[nodiscard]] std::string objection(const setup::Prebuilt& prebuilt) const {
    if (prebuilt.version != version())
      return fmt::format("it is version {}, and this launcher is {}", prebuilt.version, version());
    return needed_backends().contains("mpi") ? "it has no MPI back end, which the jobs need" : "";
  }

  /// Empty when the prebuilt program is worth sending.
  std::string reason_to_build() {
    if (auto reason = objection(prebuilt_.value()); !reason.empty()) return reason;
    if (!recipe_.cmake.empty()) return "there are options for CMake";
    if (keeps("mpi")) return "it has no MPI back end, which the old program has";
    // A built program also looks for NCCL where the build found it, and jobs may rely on that.
    if (old_.recipe && !old_.is_prebuilt) return "the old program was built here";
    return may_have_gpus() ? "" : "it runs only on GPUs, and Slurm lists none";
  }

  /// With no build to fall back on.
  Deployment deploy_prebuilt() {
    if (!prebuilt_) prebuilt_ = setup::read_prebuilt(options_.prebuilt);
    if (!prebuilt_) throw InputError("no prebuilt hpclaunch-workload lies beside this program");
    constexpr const char* misfit = "the prebuilt program does not fit: ";
    if (const auto reason = objection(*prebuilt_); !reason.empty())
      throw InputError(misfit + reason);
    if (const auto declined = install_prebuilt(false))
      throw ClusterError(misfit + declined->reason +
                         "\nThe old program, if any, is still in place.");
    return await_program(true);
  }

  /// No value when it has replaced the old program.
  std::optional<Declined> install_prebuilt(bool prefers_mpi) {
    const auto& prebuilt = prebuilt_.value();
    auto calls = new_folder("prebuilt.sh", embedded::workload_prebuilt);
    calls.call({"put_prebuilt", prebuilt.sha256()});
    calls.attach(prebuilt.bytes);
    std::vector<std::string> words{prebuilt.processor, prebuilt.glibc};
    if (prefers_mpi) words.emplace_back("--prefer-mpi");
    const auto line = run_script(calls, {"prebuilt.sh", "the install", true}, words);
    const auto fields = text::split(line, '|', 3);
    if (fields.size() < 3) return std::nullopt;
    return Declined{text::shorten(text::one_line(fields[2]), 400), fields[1] == "mpi"};
  }

  /// `reason` says why the prebuilt program is not used.
  Deployment build(const std::string& reason = {}, bool with_both = false) {
    std::vector<std::string> arguments;
    if (with_both || keeps("mpi")) arguments.emplace_back("-DHPCLAUNCH_MPI=ON");
    if (bench_.cluster().backend == Backend::mpi && !needed_backends().contains("nccl")) {
      arguments.emplace_back("-DHPCLAUNCH_CUDA=OFF");
    } else if (with_both || keeps("nccl")) {
      arguments.emplace_back("-DHPCLAUNCH_CUDA=ON");
    }
    arguments.insert(arguments.end(), recipe_.cmake.begin(), recipe_.cmake.end());

    auto calls = new_folder("build.sh", embedded::workload_build);
    for (const auto& [path, content] : embedded::workload_sources())
      calls.call({"put_file", fmt::format("source/{}", path), std::string(content)});
    if (!reason.empty()) tell("the prebuilt program is not used: " + reason);
    tell(fmt::format("building hpclaunch-workload {}; it takes a few minutes",
                     user_.container  ? "in a job, in " + user_.container->image
                     : recipe_.in_job ? "in a job"
                                      : "on the login node"));
    run_script(calls, {"build.sh", "the build", false}, arguments);
    return await_program(false);
  }

  /// Calls that make a folder inside the `workload_dir`, with the stamp and this script.
  [[nodiscard]] shell::Program new_folder(const std::string& script, std::string_view text) const {
    auto calls = bench_.program();
    calls.call({"make_build_folder", old_.folder});
    calls.call({"put_file", script, std::string(text)});
    calls.call({"put_file", "replace.sh", std::string(embedded::workload_replace)});
    calls.call({"put_file", "stamp", recipe_.to_stamp()});
    return calls;
  }

  /// Makes the folder, and runs the script where the recipe says. Returns the line in which it
  /// declined, if any.
  std::string run_script(const shell::Program& making, const Installer& script,
                         const std::vector<std::string>& arguments) {
    const auto folder = bench_.run(making, std::chrono::minutes(30)).get("build-folder").at(1);
    std::string declined;
    try {
      declined = recipe_.in_job ? run_in_job(folder, script, arguments)
                                : run_here(folder, script, arguments);
    } catch (const ClusterError&) {
      // A build on the login node outlives the connection, but not its folder.
      if (options_.stop.stop_requested()) remove(folder);
      throw;
    }
    remove(folder);
    return declined;
  }

  std::string run_here(const std::string& folder, const Installer& script,
                       std::vector<std::string> words) {
    words.insert(words.begin(), {"run_here", folder, script.file});
    auto calls = bench_.program();
    calls.call(words);
    calls.call({"send_declined", folder + "/log"});
    const auto reply = bench_.run(calls, std::chrono::hours(2));
    if (const auto& ran = reply.get("ran"); ran.at(1) != "0")
      throw InstallerFailed(script, ran.at(2), folder + "/log");
    return reply.get("declined").at(1);
  }

  std::string run_in_job(const std::string& folder, const Installer& script,
                         std::vector<std::string> words) {
    words.insert(words.begin(), {"bash", folder + "/" + script.file});
    auto job = bench_.command_job(script.is_quick ? "install" : "build", text::shell_join(words));
    job.cpus_per_task = options_.like.cpus_per_task.value_or(script.is_quick ? 1 : 4);
    job.walltime = options_.like.walltime.value_or(Walltime(std::chrono::minutes(30)));
    if (user_.container) {
      const auto user = bench_.workload_job(1);
      job.container = user.container;
      job.mounts = user.mounts;
      job.srun = user.srun;
      job.mounts.push_back({old_.folder});
    }
    std::string declined;
    const auto read_log = [&](const Report& report) {
      if (report.exit_code() != 0) return;
      auto calls = bench_.program();
      calls.call({"send_declined", report.jobs.at(0).outcome().log});
      declined = bench_.run(calls).get("declined").at(1);
    };
    const auto outcome = bench_.run_jobs("deploy", {job}, {.on_event = options_.on_event}, read_log)
                             .jobs.at(0)
                             .outcome();
    if (outcome.verdict == Verdict::passed) return declined;
    if (outcome.verdict == Verdict::failed)
      throw InstallerFailed(script, outcome.log_tail, outcome.log);
    remove(folder);
    throw ClusterError(
        fmt::format("{} job ended as {}: {}\nThe old program, if any, is still in place.",
                    script.title, to_string(outcome.verdict), outcome.reason));
  }

  /// What a compute node wrote may take a while to show here.
  Deployment await_program(bool is_prebuilt) {
    const auto give_up = std::chrono::steady_clock::now() + bench_.cluster().file_delay;
    while (true) {
      const auto program = setup::find_workload_program(bench_, user_.workload_dir);
      if (program.recipe && program.is_prebuilt == is_prebuilt) {
        if (is_up_to_date(program)) return describe(program, true);
        if (program.recipe->to_stamp() == recipe_.to_stamp() && program.is_usable()) {
          throw ClusterError(
              fmt::format("{} was built without the {} back end, which its jobs need; "
                          "change the arguments for CMake",
                          program.path, missing_backend(program)));
        }
      }
      if (std::chrono::steady_clock::now() > give_up) {
        throw ClusterError(
            fmt::format("the {} ended well, but {} does not hold its program. Is the "
                        "folder shared, and was no other deploy running?",
                        is_prebuilt ? "install" : "build", program.folder));
      }
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }

  static Deployment describe(const setup::WorkloadProgram& program, bool is_new) {
    return {program.path, is_new, program.backends, program.is_prebuilt};
  }

  void remove(const std::string& build_folder) {
    auto calls = bench_.program();
    calls.call({"remove_build_folder", build_folder});
    bench_.clean_up(calls);
  }

  void tell(const std::string& message) const {
    if (options_.on_event) options_.on_event({.message = message});
  }

  const DeployOptions& options_;
  setup::Workbench bench_;
  /// A job that will run the program.
  Job user_;
  setup::WorkloadProgram old_;
  setup::Recipe recipe_;
  std::optional<setup::Prebuilt> prebuilt_;
};

}  // namespace

Deployment deploy(const Cluster& cluster, const DeployOptions& options) {
  return Deployer(cluster, options).deploy();
}

}  // namespace hpclaunch
