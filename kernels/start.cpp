#include "start.hpp"

#include <cstdlib>
#include <tuple>

#include "backend/device_team.hpp"
#include "backend/mpi.hpp"
#include "backend/nccl.hpp"
#include "cpu/device.hpp"
#include "faults/drill.hpp"
#include "flags/workloads.hpp"
#include "run/nccl_log.hpp"
#include "run/nics.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// Whether MPI is sure to find the other ranks. Open MPI needs PMIx. Another MPI may lack PMIx, so
/// only PMI counts for it.
bool mpi_finds_its_ranks(const Launch& launch) {
  if (mpi_needs_process_manager()) return launch.has_pmix;
  return !environment("PMI_RANK").empty() || !environment("PMI_FD").empty();
}

/// A GPU job does without MPI unless MPI is sure to find the other ranks.
bool meets_through_mpi(const Options& options, const Launch& launch) {
  if (options.backend == Backend::mpi) return true;
  return has_mpi() && std::max(launch.ranks, launch.started_ranks) > 1 &&
         mpi_finds_its_ranks(launch);
}

Outcome wrong_world(const Launch& launch, int found) {
  const char* fix = found == 1 && !launch.by_mpirun
                        ? "start it with srun --mpi=pmix, or another type from `srun --mpi=list` "
                          "that this MPI supports; to run one rank alone, give --ranks 1"
                        : "check --ranks, and that mpirun belongs to the MPI this was built with";
  if (found == 1 && !launch.by_mpirun && launch.has_pmix && !mpi_needs_process_manager()) {
    fix =
        "this MPI did not use PMIx, so start it with srun --mpi=pmi2, or another type from "
        "`srun --mpi=list` that it supports";
  }
  return {Verdict::failed,
          format("%d ranks were expected, but rank %d on %s is in an MPI world of %d; %s",
                 launch.ranks, launch.rank, launch.node.c_str(), found, fix)};
}

Outcome lacks_backend(const Launch& launch, const char* rest) {
  return {Verdict::failed, format("the program that rank %d on %s runs has no %s", launch.rank,
                                  launch.node.c_str(), rest)};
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

void report_versions(Reporter& reporter, const GpuOffer& offer, bool with_mpi) {
  Json::Members versions;
  const auto add = [&](const char* name, const std::string& version) {
    if (!version.empty()) versions.emplace_back(name, Json::string(version));
  };
  add("mpi", with_mpi ? mpi_library_version() : "");
  add("nccl", offer.nccl_version);
  add("cuda", offer.cuda_version);
  add("driver", offer.driver_version);
  reporter.set("versions", Json::object(versions));
}

Connection connect_cpus(const Options& options, const Launch& launch, Progress& progress,
                        Reporter& reporter) {
  Connection connection;
  connection.device = cpu_device(options.simd, options.threads);
  connection.team = join_team(launch, progress, reporter);
  connection.communicator = mpi_communicator(options);
  connection.library = mpi_library_version();
  return connection;
}

/// Rank 0's part of the start-up: gives each rank a GPU, or reports those that cannot run. It
/// reports before it answers, since the first rank to exit has the others killed.
std::vector<std::string> assign_gpus(const std::vector<std::string>& texts, const Options& options,
                                     Reporter& reporter, const Board& board) {
  std::vector<GpuOffer> offers;
  Hosts hosts;
  for (const std::string& text : texts) hosts.push_back(offers.emplace_back(read_offer(text)).node);
  reporter.set_hosts(hosts);
  const GpuChoice choice = choose_gpus(offers);
  if (!choice.suspects.empty()) {
    if (offers.size() > 1 && board.claim_report()) board.set_reported();
    reporter.publish(choice.refusal(hosts));
    return {offers.size(), "refused"};
  }
  if (find_workload(options.workload)->measures_nccl) {
    for (const std::string& warning : choice.warnings(hosts)) reporter.warn(warning);
  }
  std::vector<std::string> answers;
  std::vector<Json> cpus;
  for (const GpuAssignment& assignment : choice.assignments) {
    answers.push_back(assignment_text(assignment));
    cpus.push_back(Json::number(assignment.cpus));
  }
  reporter.set("cpus", Json::array(cpus));
  return answers;
}

Connection connect_gpus(const Options& options, const Launch& launch, Progress& progress,
                        Reporter& reporter, const Board& board) {
  std::unique_ptr<Team> team;
  if (meets_through_mpi(options, launch)) team = join_team(launch, progress, reporter);
  const int ranks = team ? team->size() : std::max(launch.ranks, 1);
  const int rank = team ? team->rank() : std::min(launch.rank, ranks - 1);
  Hosts hosts(ranks);
  hosts[rank] = launch.node;
  reporter.set_hosts(hosts);

  // Not inside a `Waiting`, so that a rank that hangs in the GPU driver is blamed for it.
  GpuOffer offer = offer_gpus(launch.node, rank == 0);
  offer.cpus = allowed_cpus();
  // A rank gets the first free GPU of those that it offers.
  const std::vector<VisibleGpu> by_ordinal = offer.visible;
  if (!options.collective.nic.empty())
    sort_by_distance(offer.visible, options.collective.nic, sysfs_root());
  report_versions(reporter, offer, team != nullptr);
  std::optional<GpuAssignment> mine;
  {
    const Waiting waiting(progress, "start-up");
    const Answerer answerer = [&](const auto& texts) {
      return assign_gpus(texts, options, reporter, board);
    };
    const std::string text = offer_text(offer);
    mine = read_assignment(team ? ask_first_mpi_rank(text, answerer)
                                : board.ask_first_rank(rank, ranks, text, answerer));
  }
  if (!mine) std::exit(1);
  for (size_t ordinal = 0; ordinal < by_ordinal.size() && !options.collective.nic.empty();
       ++ordinal) {
    if (by_ordinal[ordinal].bus_id == mine->name.bus_id) mine->ordinal = static_cast<int>(ordinal);
  }
  reporter.set_gpu(rank, mine->name);

  GpuBackend gpu = open_gpu(*mine, launch.node);
  const Waiting waiting(progress, "NCCL's start-up");
  Connection connection{std::move(gpu.device), gpu.join(mine->nccl_id, rank, ranks),
                        std::move(team), "NCCL " + offer.nccl_version,
                        mine->cpus > 0 && mine->cpus < least_cpus_for_gpu};
  reporter.update_settings();
  if (!connection.team) {
    if (rank == 0 && ranks > 1) board.remove_answers();
    connection.team = device_team(*connection.device, *connection.communicator, rank, ranks);
  }
  const std::vector<std::string> gpus = connection.team->gather(pack_gpu(mine->name));
  for (int other = 0; other < ranks; ++other) {
    reporter.set_gpu(other, unpack_gpu(gpus[other]).value_or(GpuName{}));
  }
  return connection;
}

}  // namespace

std::string sysfs_root() { return nccl_is_emulated() ? environment("EMULATED_SYSFS") : "/sys"; }

void keep_to_nic(const Options& options) {
  const std::string& nic = options.collective.nic;
  if (nic.empty()) return;
  for (const auto& [name, value] : variables_for_nic(nic, options.backend, sysfs_root())) {
    if (value.empty()) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
}

void prepare_for_gpus(const Options& options) {
  // Loading a kernel at its first launch may wait for the GPU. Behind a call that hangs, every rank
  // would then seem stuck in its own work, and none would see NCCL's error.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);

  // The program's own messages need neither, and NCCL fails in them where cgroups hide its peers.
  if (!find_workload(options.workload)->measures_nccl) {
    setenv("NCCL_P2P_DISABLE", "1", 1);
    setenv("NCCL_NVLS_ENABLE", "0", 1);
  }

  // NCCL's nth retry of a connection waits n tenths of a second, and only after the last does it
  // give its error. Its 34 take a minute, so make them end within half the time-out.
  constexpr int nccl_retries = 34;
  int retries = nccl_retries;
  while (retries > 5 && 0.1 * retries * (retries + 1) / 2 > options.timeout_seconds / 2) --retries;
  if (retries < nccl_retries && nccl_setting("NCCL_SOCKET_RETRY_CNT").empty() &&
      nccl_setting("NCCL_SOCKET_RETRY_SLEEP_MSEC").empty()) {
    setenv("NCCL_SOCKET_RETRY_CNT", std::to_string(retries).c_str(), 1);
  }
}

Backend automatic_backend(const Launch& launch) {
  return launch.was_given_gpus || !has_mpi() ? Backend::nccl : Backend::mpi;
}

std::optional<Outcome> refusal(const Options& options, const Launch& launch) {
  if (options.backend == Backend::nccl && !has_nccl()) {
    return lacks_backend(launch,
                         "NCCL back end, and a GPU job never falls back to the CPU; build it where "
                         "nvcc and NCCL are, or to test CPUs and the network, give --backend mpi");
  }
  if (options.backend == Backend::mpi && !has_mpi()) {
    return lacks_backend(
        launch, "MPI back end; build it where MPI is, or to test GPUs, give --backend nccl");
  }
  if (const std::string& nic = options.collective.nic; !nic.empty()) {
    const std::string problem = nic_problem(nic, sysfs_root());
    if (!problem.empty()) return Outcome{Verdict::failed, launch.node + " " + problem};
  }
  if (launch.ranks <= 1) return std::nullopt;
  if (meets_through_mpi(options, launch)) {
    const bool is_alone = !launch.has_process_manager && mpi_needs_process_manager();
    return is_alone ? std::optional(wrong_world(launch, 1)) : std::nullopt;
  }
  if (launch.started_ranks == launch.ranks && !launch.id.empty()) return std::nullopt;
  return Outcome{Verdict::failed,
                 format("%d ranks were expected, but rank %d on %s is one of %d; start them all "
                        "with one srun, or to run one rank alone, give --ranks 1",
                        launch.ranks, launch.rank, launch.node.c_str(),
                        launch.id.empty() ? 1 : std::max(launch.started_ranks, 1))};
}

void fail_before_meeting(const Outcome& outcome, const Launch& launch, Reporter& reporter) {
  reporter.settle(outcome);
  if (launch.rank != 0) sleep_seconds(2);
  std::exit(reporter.publish(outcome));
}

Connection connect(const Options& options, const Launch& launch, Progress& progress,
                   Reporter& reporter, const Board& board) {
  Drill(options.injection, launch.rank, launch.node).hang_or_crash(Stage::startup);
  return options.backend == Backend::nccl ? connect_gpus(options, launch, progress, reporter, board)
                                          : connect_cpus(options, launch, progress, reporter);
}

}  // namespace hpclaunch::workload
