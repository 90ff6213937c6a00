// Starts a rank, runs its workload, and sees that a result is written before any rank exits.
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "backend/mpi.hpp"
#include "collectives/driver.hpp"
#include "cpu/device.hpp"
#include "embedding/driver.hpp"
#include "faults/watchdog.hpp"
#include "flags/command_line.hpp"
#include "run/session.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// For a failure that every rank finds alike, before they have met. Rank 0 speaks. The others hold
/// back so that srun does not kill it first, and speak only if nothing has killed them by then.
[[noreturn]] void fail_before_meeting(const Outcome& outcome, const Launch& launch,
                                      Reporter& reporter) {
  reporter.settle(outcome);
  if (launch.rank != 0) sleep_seconds(2);
  std::exit(reporter.publish(outcome));
}

Outcome wrong_world(const Launch& launch, int found) {
  const char* fix = found == 1 && !launch.by_mpirun
                        ? "start it with srun --mpi=pmix, or another type from `srun --mpi=list` "
                          "that this MPI supports; to run one rank alone, give --ranks 1"
                        : "check --ranks, and that mpirun belongs to the MPI this was built with";
  return {Verdict::failed,
          format("%d ranks were expected, but rank %d on %s is in an MPI world of %d; %s",
                 launch.ranks, launch.rank, launch.node.c_str(), found, fix)};
}

/// What is bound to fail, on every rank alike.
std::optional<Outcome> refusal(const Options& options, const Launch& launch) {
  if (options.backend == Backend::nccl) {
    return Outcome{Verdict::failed,
                   format("the program that rank %d on %s runs has no NCCL back end, and a GPU job "
                          "never falls back to the CPU; to test CPUs and the network, give "
                          "--backend mpi",
                          launch.rank, launch.node.c_str())};
  }
  if (launch.ranks > 1 && !launch.has_process_manager && mpi_needs_process_manager()) {
    return wrong_world(launch, 1);
  }
  return std::nullopt;
}

std::unique_ptr<Team> join_team(const Launch& launch, Progress& progress, Reporter& reporter) {
  // Offered only a PMI that it was not built for, Open MPI ends the process inside MPI_Init.
  const bool at_risk = launch.ranks > 1 && !launch.has_pmix && mpi_needs_process_manager();
  if (at_risk) reporter.write_provisional(wrong_world(launch, 1));
  const Waiting waiting(progress, "start-up");
  std::unique_ptr<Team> team = join_mpi_team();
  if (launch.ranks != 0 && team->size() != launch.ranks) {
    fail_before_meeting(wrong_world(launch, team->size()), launch, reporter);
  }
  if (at_risk) team->barrier();
  if (at_risk && team->rank() == 0) std::ignore = reporter.clear_document();
  return team;
}

/// Learns every rank's node, and whether all ranks see the watchdogs' board.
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

Outcome run_workload(const Session& session) {
  const Options& options = session.options;
  if (auto failure = refuse_aimless_drill(options.injection, session.hosts)) return *failure;
  const std::string device = session.device.description();
  session.reporter.set("device", Json::string(device));
  session.print(format("# hpclaunch-workload %s %s: %d rank%s, %s, %s", HPCLAUNCH_VERSION,
                       options.workload.c_str(), session.ranks, session.ranks == 1 ? "" : "s",
                       mpi_library_version().c_str(), device.c_str()));
  if (options.injection) session.print("# drill: " + options.injection->text);
  return options.is_embedding() ? run_embedding(session) : run_collective(session);
}

/// A failure is written before shutdown, and a pass only after it.
int finish(const Outcome& outcome, const Session& session, Watchdog& watchdog) {
  const bool passed = outcome.verdict == Verdict::passed;
  if (!passed) session.reporter.settle(outcome);
  if (session.rank == 0 && !passed) session.reporter.publish(outcome);
  if (session.rank == 0 && session.ranks > 1) watchdog.board().set_marker();
  session.drill.hang_or_crash(Stage::shutdown);
  session.barrier("shutdown");
  watchdog.begin_shutdown();
  {
    const Waiting waiting(session.progress, "shutdown");
    session.team.leave();
  }
  session.progress.stay_if_halted();
  if (session.ranks > 1) watchdog.board().remove_marker();
  return session.rank == 0 && passed ? session.reporter.publish(outcome) : outcome.exit_code();
}

int run_rank(const Options& options, const Launch& launch, Progress& progress, Reporter& reporter,
             Watchdog& watchdog) {
  const std::unique_ptr<Device> device =
      cpu_device(options.simd, options.is_embedding() ? options.embedding.threads : 1);
  Drill(options.injection, launch.rank, launch.node).hang_or_crash(Stage::startup);
  const std::unique_ptr<Team> team = join_team(launch, progress, reporter);
  const std::unique_ptr<Communicator> communicator = mpi_communicator(options);
  const Drill drill(options.injection, team->rank(), launch.node);
  Session session{options,  *team, *device, *communicator, progress,
                  reporter, drill, {},      team->rank(),  team->size()};
  session.hosts = meet(session, launch, watchdog);
  return finish(run_workload(session), session, watchdog);
}

/// Exits and does not return, so that the watchdog's objects last as long as its thread.
[[noreturn]] void run(const CommandLine& line) {
  const Options& options = line.options;
  const Launch launch = read_launch(options.ranks);
  Reporter reporter(options, launch);
  reporter.set("version", Json::string(HPCLAUNCH_VERSION));
  if (!line.problems.empty()) {
    std::string all = line.problems.front();
    for (size_t i = 1; i < line.problems.size(); ++i) all.append("\n").append(line.problems[i]);
    fail_before_meeting(usage_error(all), launch, reporter);
  }
  reporter.set("versions", Json::object({{"mpi", Json::string(mpi_library_version())}}));
  if (const auto failure = refusal(options, launch))
    fail_before_meeting(*failure, launch, reporter);
  if (!launch.has_process_manager) keep_mpi_to_this_process();

  Progress progress;
  Watchdog watchdog(options, launch, progress, reporter, abort_mpi_job);
  try {
    // A faster rank may already have reported a failure of this launch.
    if (launch.rank == 0 && !watchdog.board().is_claimed()) {
      if (const auto problem = reporter.clear_document()) {
        fail_before_meeting(usage_error(*problem), launch, reporter);
      }
    }
    std::exit(run_rank(options, launch, progress, reporter, watchdog));
  } catch (const CommunicationError& error) {
    watchdog.fail_in_call(error.what());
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
  const CommandLine line = parse_command_line({argv + 1, argv + argc});
  if (line.wants_help) {
    std::fputs(help_text(line.options.workload).c_str(), stdout);
  } else if (line.wants_version) {
    std::printf("hpclaunch-workload %s\nbackends: mpi\n", HPCLAUNCH_VERSION);
  } else {
    run(line);
  }
}
