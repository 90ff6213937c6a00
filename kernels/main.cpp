// Starts a rank, runs its workload, and sees that a result is written before any rank exits.
#include <cstdio>
#include <cstdlib>
#include <map>

#include "backend/mpi.hpp"
#include "backend/nccl.hpp"
#include "collectives/driver.hpp"
#include "copy/driver.hpp"
#include "embedding/driver.hpp"
#include "faults/watchdog.hpp"
#include "flags/command_line.hpp"
#include "flags/workloads.hpp"
#include "gemm/driver.hpp"
#include "inspect/inspect.hpp"
#include "memory/driver.hpp"
#include "run/session.hpp"
#include "run/system.hpp"
#include "start.hpp"

namespace hpclaunch::workload {
namespace {

using Driver = Outcome (*)(const Session&);

/// Each row of the workload table needs a driver here.
Driver driver_of(const std::string& workload) {
  std::map<std::string, Driver> drivers{
      {"copy", run_copy},
      {"memory", run_memory},
      {"embedding", run_embedding},
      {"gemm", run_gemm},
  };
  for (const char* collective : names_of(Collective{})) drivers.emplace(collective, run_collective);
  return drivers.at(workload);
}

/// Learns every rank's node, and whether all ranks see the shared folder where hangs are reported.
Hosts meet(const Session& session, const Launch& launch, Watchdog& watchdog) {
  const Waiting waiting(session.progress, "start-up");
  Team& team = session.team;
  Hosts hosts = team.gather(launch.node);
  session.reporter.set_hosts(hosts);
  if (team.size() == 1) return hosts;
  if (team.rank() == 0) watchdog.board().set_marker();
  const Board board(session.options, team.gather(watchdog.board().id()).front());
  double blind = board.has_marker() ? 0 : 1;
  team.sum(&blind, 1);
  watchdog.set_team(team.rank(), board, blind == 0);
  if (team.rank() == 0) board.remove_marker();
  if (blind != 0) {
    session.print(
        format("# %.0f ranks cannot see %s, so a hung rank may go unnamed; give "
               "--shared-dir a writable folder that all nodes share",
               blind, folder_of(board.path()).c_str()));
  }
  return hosts;
}

Outcome run_workload(const Session& session, const std::string& library) {
  const Options& options = session.options;
  if (auto failure = refuse_drill_without_target(options.injection, session.hosts)) return *failure;
  const std::string device = session.device.description();
  session.reporter.set("device", Json::string(device));
  session.print(format("# hpclaunch-workload %s %s: %d rank%s, %s, %s", HPCLAUNCH_VERSION,
                       options.workload.c_str(), session.ranks, session.ranks == 1 ? "" : "s",
                       library.c_str(), device.c_str()));
  for (const std::string& line : session.reporter.gpu_lines()) session.print("# " + line);
  if (options.backend == Backend::nccl && nccl_is_emulated()) {
    session.print("# emulated: no GPU ran this, and its times mean nothing");
  }
  if (options.injection) session.print("# drill: " + options.injection->text);
  return driver_of(options.workload)(session);
}

/// Shuts down. A failure is written first, so that a hang cannot hide it, and a pass last, since
/// shutdown can still fail.
int finish(const Outcome& outcome, const Session& session, Watchdog& watchdog,
           inspect::TestWatch& watch) {
  const bool passed = outcome.verdict == Verdict::passed;
  if (!passed) session.reporter.settle(outcome);
  if (session.rank == 0 && !passed) session.reporter.publish(outcome);
  if (session.rank == 0 && session.ranks > 1) watchdog.board().set_marker();
  watch.finish();
  session.drill.hang_or_crash(Stage::shutdown);
  session.barrier("shutdown");
  watchdog.begin_shutdown();
  {
    const Waiting waiting(session.progress, "shutdown");
    session.communicator.close();
    session.team.leave();
  }
  session.progress.stay_if_halted();
  if (session.ranks > 1) watchdog.board().remove_marker();
  return session.rank == 0 && passed ? session.reporter.publish(outcome) : outcome.exit_code();
}

int run_rank(const Options& options, const Launch& launch, Progress& progress, Reporter& reporter,
             Watchdog& watchdog, NcclLog* nccl_log, inspect::TestWatch& watch) {
  const Connection connection = connect(options, launch, progress, reporter, watchdog.board());
  Team& team = *connection.team;
  const Drill drill(options.injection, team.rank(), launch.node);
  Session session{
      options, team,        *connection.device, *connection.communicator, progress, reporter, drill,
      {},      team.rank(), team.size()};
  session.nccl_log = nccl_log;
  session.sysfs = sysfs_root();
  session.is_short_of_cpus = connection.is_short_of_cpus;
  session.hosts = meet(session, launch, watchdog);
  return finish(run_workload(session, connection.library), session, watchdog, watch);
}

/// Exits and does not return, so that the watchdog's objects last as long as its thread.
[[noreturn]] void run(std::vector<std::string> arguments, CommandLine line) {
  const Launch launch = read_launch(line.options.ranks);
  if (line.options.backend == Backend::automatic) {
    const Backend backend = automatic_backend(launch);
    // Some defaults and rules depend on the back end.
    arguments.push_back(std::string("--backend=") + name_of(backend));
    if (line.problems.empty()) line = parse_command_line(arguments);
    line.options.backend = backend;
  }
  const Options& options = line.options;
  keep_to_nic(options);
  Reporter reporter(options, launch);
  reporter.set("version", Json::string(HPCLAUNCH_VERSION));
  if (options.backend == Backend::nccl && nccl_is_emulated()) {
    reporter.set("emulated", Json::boolean(true));
  }
  if (!line.problems.empty()) {
    std::string all = line.problems.front();
    for (size_t i = 1; i < line.problems.size(); ++i) all.append("\n").append(line.problems[i]);
    fail_before_meeting(usage_error(all), launch, reporter);
  }
  Json::Members versions;
  if (options.backend == Backend::mpi && has_mpi()) {
    versions.emplace_back("mpi", Json::string(mpi_library_version()));
  }
  reporter.set("versions", Json::object(versions));
  if (const auto failure = refusal(options, launch))
    fail_before_meeting(*failure, launch, reporter);
  inspect::TestWatch watch(options, launch, HPCLAUNCH_VERSION, inspect::seconds_for_pass(options));
  if (!launch.has_process_manager) keep_mpi_to_this_process();
  std::unique_ptr<NcclLog> nccl_log;
  if (options.backend == Backend::nccl) {
    prepare_for_gpus(options);
    if (find_workload(options.workload)->uses_cublas) prepare_for_cublas();
    nccl_log = std::make_unique<NcclLog>();
  }

  Progress progress;
  Watchdog watchdog(options, launch, progress, reporter, {abort_nccl, abort_mpi_job},
                    nccl_log.get());
  try {
    // A faster rank may already have reported a failure of this launch.
    if (launch.rank == 0 && !watchdog.board().is_claimed()) {
      if (const auto problem = reporter.clear_document()) {
        fail_before_meeting(usage_error(*problem), launch, reporter);
      }
    }
    const int code = run_rank(options, launch, progress, reporter, watchdog, nccl_log.get(), watch);
    if (nccl_log) nccl_log->facts();  // Forwards the log's last lines.
    std::exit(code);
  } catch (const CommunicationError& error) {
    watchdog.fail_in_call(error);
  } catch (const std::bad_alloc&) {
    watchdog.fail("out of memory; use a smaller size or ask for more memory");
  } catch (const std::exception& error) {
    watchdog.fail(error.what());
  }
}

}  // namespace
}  // namespace hpclaunch::workload

int main(int argc, char** argv) {
  using namespace hpclaunch::workload;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == "inspect")
    return inspect::run_command({arguments.begin() + 1, arguments.end()}, HPCLAUNCH_VERSION);
  const CommandLine line = parse_command_line(arguments);
  if (line.wants_help) {
    std::fputs(help_text(line.options.workload).c_str(), stdout);
  } else if (line.wants_version) {
    std::printf("hpclaunch-workload %s\nbackends:%s%s\n", HPCLAUNCH_VERSION,
                has_mpi() ? " mpi" : "", has_nccl() ? " nccl" : "");
#ifdef HPCLAUNCH_PREBUILT_FOR
    // One string, which `deploy` finds in the file without running it.
    std::puts("prebuilt: " HPCLAUNCH_VERSION " for " HPCLAUNCH_PREBUILT_FOR);
#endif
  } else {
    run(arguments, line);
  }
}
