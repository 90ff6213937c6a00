// The life of NCCL's communicators.
#include "double/comm.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

using namespace emulated;

namespace {

const char* last_nccl_error = "";

std::set<ncclComm_t>& live() {
  static auto* const comms = new std::set<ncclComm_t>;
  return *comms;
}

ncclComm& alive(ncclComm_t comm) {
  require(live().count(comm) != 0, "a communicator is null, destroyed or aborted");
  return *comm;
}

ncclComm_t create_comm(const std::string& prefix, int rank, int ranks) {
  require(rank >= 0 && rank < ranks, "a rank is outside its communicator");
  return *live().insert(new ncclComm{Mailbox(prefix, rank, ranks)}).first;
}

void check_at_exit(int code, void* /*unused*/) {
  require(code != 0 || live().empty(), "the program passes and leaves a communicator open");
}

}  // namespace

ncclComm& ncclComm::ready(ncclComm_t comm) {
  require(!alive(comm).in_progress, "a communicator is used while its last call is in progress");
  require(!comm->is_finalized, "a communicator is used after ncclCommFinalize");
  return *comm;
}

ncclResult_t ncclGetVersion(int* version) {
  if (fails("ncclGetVersion")) return ncclInternalError;
  *version = std::stoi(variable("EMULATED_NCCL", std::to_string(NCCL_VERSION_CODE)));
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "emulated error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_nccl_error; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (fails("ncclGetUniqueId")) return ncclSystemError;
  // A real one is binary too. What follows the zero must survive the trip.
  std::fill_n(uniqueId->internal, sizeof uniqueId->internal, '\n');
  std::snprintf(uniqueId->internal, sizeof uniqueId->internal - 1, "%s/emulated-nccl-XXXXXX",
                variable("TMPDIR", "/tmp").c_str());
  return mkdtemp(uniqueId->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  if (fails("ncclCommInitRankConfig")) return ncclSystemError;
  require(commId.internal[sizeof commId.internal - 1] == '\n', "the id is not ncclGetUniqueId's");
  require(config != nullptr && config->magic == 0xcafebeef && config->blocking == 0,
          "a blocking communicator cannot be aborted");
  on_exit(check_at_exit, nullptr);
  std::string gpu =
      variable("NCCL_HOSTID", variable("SLURMD_NODENAME")) + " " + std::to_string(current_gpu());
  ncclComm_t made = *comm = create_comm(std::string(commId.internal) + "/world", rank, nranks);
  return made->begin([=, table = RoundTable()]() mutable {
    const std::string subject = "the start-up of " + std::to_string(nranks) + " ranks";
    if (strikes("stuck start-up") || !table.advance(made->mailbox, subject, [&] { return gpu; })) {
      return false;
    }
    if (std::count(table.answers().begin(), table.answers().end(), gpu) > 1) {
      last_nccl_error = "Duplicate GPU detected";
      made->error = ncclInvalidUsage;
    }
    return true;
  });
}

// As in NCCL, it returns success while the parent is still in progress.
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config) {
  if (fails("ncclCommSplit")) return ncclSystemError;
  ncclComm& parent = ncclComm::ready(comm);
  require(color >= 0 && key == parent.mailbox.rank() && config == nullptr,
          "only splits that keep all ranks, their order and the configuration are emulated");
  *newcomm = nullptr;
  std::string mine = std::to_string(color);
  const std::string prefix =
      parent.mailbox.prefix() + "." + std::to_string(++parent.splits) + "." + mine;
  parent.begin([=, table = RoundTable()]() mutable {
    if (!table.advance(comm->mailbox, "a split", [&] { return mine; })) return false;
    const auto count_before = [&](int rank) {
      return static_cast<int>(
          std::count(table.answers().begin(), table.answers().begin() + rank, mine));
    };
    *newcomm = create_comm(prefix, count_before(key), count_before(comm->mailbox.ranks()));
    return true;
  });
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  if (fails("ncclCommGetAsyncError")) return ncclInternalError;
  if (alive(comm).in_progress && std::exchange(comm->was_polled, true)) {
    if (comm->in_progress()) {
      comm->in_progress = nullptr;
    } else {
      usleep(200);
    }
  }
  *asyncError = comm->in_progress ? ncclInProgress : comm->error;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int* count) {
  *count = ncclComm::ready(comm).mailbox.ranks();
  return fails("ncclCommCount") ? ncclInternalError : ncclSuccess;
}

ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank) {
  *rank = ncclComm::ready(comm).mailbox.rank();
  return fails("ncclCommUserRank") ? ncclInternalError : ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (fails("ncclCommFinalize")) return ncclInternalError;
  require(live_graphs() == 0, "ncclCommFinalize waits for ever for a graph that is still alive");
  ncclComm::ready(comm).is_finalized = true;
  return comm->begin([comm, table = RoundTable()]() mutable {
    return table.advance(comm->mailbox, "ncclCommFinalize", [] { return std::string(); });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (fails("ncclCommDestroy")) return ncclInternalError;
  require(alive(comm).is_finalized && !comm->in_progress,
          "ncclCommDestroy blocks, since ncclCommFinalize has not finished");
  live().erase(comm);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  alive(comm);
  std::fprintf(stderr, "emulated GPU: rank %d aborted its communicator\n", comm->mailbox.rank());
  while (strikes("stuck kernel")) pause();
  // Queued work may still look at it, so it is not freed.
  live().erase(comm);
  return ncclSuccess;
}
