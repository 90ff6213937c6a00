// NCCL, loaded as the program runs, so that the program starts where there is none.
//
// Communicators are non-blocking: a call may return before it has queued its work, and then neither
// the communicator nor the stream may be used until `NcclHandle::settle` has returned.
#pragma once

#include <nccl.h>

#include <mutex>
#include <string>

namespace hpclaunch::workload {

// All are in NCCL 2.19.
#define HPCLAUNCH_NCCL_FUNCTIONS(X) \
  X(ncclGetErrorString)             \
  X(ncclGetLastError)               \
  X(ncclGetUniqueId)                \
  X(ncclCommInitRankConfig)         \
  X(ncclCommSplit)                  \
  X(ncclCommCount)                  \
  X(ncclCommUserRank)               \
  X(ncclCommGetAsyncError)          \
  X(ncclCommFinalize)               \
  X(ncclCommDestroy)                \
  X(ncclCommAbort)                  \
  X(ncclMemAlloc)                   \
  X(ncclMemFree)                    \
  X(ncclCommRegister)               \
  X(ncclCommDeregister)             \
  X(ncclAllReduce)                  \
  X(ncclAllGather)                  \
  X(ncclReduceScatter)              \
  X(ncclBroadcast)                  \
  X(ncclSend)                       \
  X(ncclRecv)                       \
  X(ncclGroupStart)                 \
  X(ncclGroupEnd)

struct NcclLibrary {
  std::string version;
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name.
#define HPCLAUNCH_MEMBER(name) decltype(&::name) name = nullptr;
  HPCLAUNCH_NCCL_FUNCTIONS(HPCLAUNCH_MEMBER)
#undef HPCLAUNCH_MEMBER
  /// Null before NCCL 2.27. A window is a pointer whose type differs between versions.
  ncclResult_t (*ncclCommWindowRegister)(ncclComm_t, void*, size_t, void** window,
                                         int flags) = nullptr;
  ncclResult_t (*ncclCommWindowDeregister)(ncclComm_t, void* window) = nullptr;
};

/// Loads it at the first call. Throws `MissingPrerequisite` when it is absent or too old.
const NcclLibrary& nccl();

/// The lock to hold during each NCCL call, so that the watchdog does not free a communicator that
/// is in use. Once the watchdog has begun to abort, this never returns.
std::unique_lock<std::mutex> nccl_turn();

/// Throws `CommunicationError` unless `code` is success or "in progress".
void require_nccl(ncclResult_t code, const char* call);

/// Says that this rank cannot see its node's other GPUs, which explains some of NCCL's errors.
void note_hidden_gpus();

#define HPCLAUNCH_NCCL(function, ...) \
  require_nccl((nccl_turn(), nccl().function(__VA_ARGS__)), #function)

/// Refers to a communicator. One that is never closed lasts until it is aborted or the process
/// ends.
class NcclHandle {
 public:
  /// On the current GPU. These two return when all the ranks have joined.
  static NcclHandle join(const ncclUniqueId& id, int rank, int ranks);
  [[nodiscard]] NcclHandle split(int group, int key) const;

  [[nodiscard]] ncclComm_t get() const { return *slot_; }
  /// Returns when the last call has done its part on the host.
  void settle(const char* call) const;
  void close() const;

 private:
  NcclHandle();

  /// NCCL's own thread fills it in, so it never moves.
  ncclComm_t* slot_;
};

/// Throws when any communicator has failed. Its kernels would never end.
void check_communicators();

/// Ends all communicators and their kernels, from any thread. It gives up after a few seconds.
void abort_communicators();

}  // namespace hpclaunch::workload
