// The life of NCCL's communicators.
#include "double/comm.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <utility>

#include "double/log.hpp"
#include "run/system.hpp"

using namespace emulated;

namespace {

namespace libc = hpclaunch::workload;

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
  if (variable("EMULATED_COUNTS").empty()) return;
  const Counts& all = counts();
  std::fprintf(stderr, "counts of rank %s: launches %d, queued %d, registered %d, read %s\n",
               variable("SLURM_PROCID").c_str(), all.launches, all.most_queued_calls,
               all.registered_calls, std::to_string(all.bytes_read).c_str());
}

std::string peer_text(const Peer& peer) {
  return libc::pack_texts(
      {peer.host, std::to_string(peer.gpu), peer.network, std::to_string(peer.call_milliseconds)});
}

Peer read_peer(const std::string& text) {
  const std::vector<std::string> fields = libc::unpack_texts(text);
  return {fields.at(0), std::stoi(fields.at(1)), fields.at(2), std::stod(fields.at(3))};
}

}  // namespace

ncclComm& ncclComm::ready(ncclComm_t comm) {
  require(!alive(comm).in_progress, "a communicator is used while its last call is in progress");
  require(!comm->is_finalized, "a communicator is used after ncclCommFinalize");
  return *comm;
}

ncclResult_t ncclGetVersion(int* version) {
  if (fails("ncclGetVersion")) return ncclInternalError;
  *version = nccl_version();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote process exited" : "emulated error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_warning(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (fails("ncclGetUniqueId")) return ncclSystemError;
  start_log();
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
  counts().bytes_read =
      libc::number_after(libc::read_text("/proc/thread-self/io"), "rchar:").value_or(0);
  start_log();
  ncclComm_t made = *comm = create_comm(std::string(commId.internal) + "/world", rank, nranks);
  std::string own = peer_text(own_peer());
  if (target_of("unreachable peer") >= 0) {
    return made->begin([made, tries = 0, next_try = 0.0]() mutable {
      if (libc::monotonic_seconds() < next_try) return false;
      next_try = libc::monotonic_seconds() + 0.1 * (tries + 1);
      return try_unreachable_peer(*made, tries++);
    });
  }
  return made->begin([=, table = RoundTable()]() mutable {
    const std::string subject = "the start-up of " + std::to_string(nranks) + " ranks";
    if (strikes("stuck start-up") || !table.advance(made->mailbox, subject, [&] { return own; })) {
      return false;
    }
    for (const std::string& answer : table.answers()) made->peers.push_back(read_peer(answer));
    finish_start(*made);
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
    for (size_t rank = 0; rank < comm->peers.size(); ++rank) {
      if (table.answers()[rank] == mine) (*newcomm)->peers.push_back(comm->peers[rank]);
    }
    finish_start(**newcomm);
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
