#include "nccl/library.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <thread>
#include <tuple>
#include <utility>

#include "backend/communicator.hpp"
#include "run/gpu_choice.hpp"
#include "run/nccl_log.hpp"
#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

/// Before this, a network error ends NCCL's own thread and is never reported.
constexpr int oldest_nccl = 21900;
constexpr int first_nccl_with_windows = 22700;
constexpr double turn_seconds = 0.5;
constexpr double abort_seconds = 2;

/// Never destroyed: the watchdog may need it while the process exits.
struct Communicators {
  std::mutex turn;
  std::atomic<bool> aborting{false};
  std::atomic<bool> aborted{false};
  std::deque<ncclComm_t> slots;
  bool has_hidden_gpus = false;
};

Communicators& communicators() {
  static auto* const all = new Communicators;
  return *all;
}

void* open_nccl() {
  const std::string chosen = environment("HPCLAUNCH_NCCL_LIBRARY");
  void* library = dlopen(chosen.empty() ? "libnccl.so.2" : chosen.c_str(), RTLD_NOW);
  if (library != nullptr) return library;
  const std::string cause = dlerror();
  // Some sites' modules set only these.
  for (const char* variable : {"NCCL_HOME", "NCCL_ROOT"}) {
    const std::string prefix = environment(variable);
    if (!chosen.empty() || prefix.empty()) continue;
    library = dlopen((prefix + "/lib/libnccl.so.2").c_str(), RTLD_NOW);
    if (library != nullptr) return library;
  }
#ifdef HPCLAUNCH_NCCL_FOUND_AT
  // The build may have found NCCL where the loader does not look, such as in a Python package.
  if (chosen.empty()) library = dlopen(HPCLAUNCH_NCCL_FOUND_AT, RTLD_NOW);
  if (library != nullptr) return library;
#endif
  throw MissingPrerequisite("cannot load NCCL (" + cause +
                            "); put the folder of libnccl.so.2 on LD_LIBRARY_PATH, or name the "
                            "file in HPCLAUNCH_NCCL_LIBRARY");
}

template <typename Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function != nullptr) return;
  throw MissingPrerequisite(
      format("loaded a library with no %s in place of NCCL; check HPCLAUNCH_NCCL_LIBRARY", name));
}

NcclLibrary load_nccl() {
  void* library = open_nccl();
  decltype(&ncclGetVersion) get_version = nullptr;
  find_function(library, "ncclGetVersion", get_version);
  int code = 0;
  if (get_version(&code) != ncclSuccess) {
    throw MissingPrerequisite("loaded an NCCL whose ncclGetVersion fails; install it again");
  }
  const int per_major = code < 10000 ? 1000 : 10000;
  NcclLibrary loaded{format("%d.%d.%d", code / per_major, code % per_major / 100, code % 100)};
  if (code < oldest_nccl) {
    throw MissingPrerequisite("has NCCL " + loaded.version +
                              ", which is too old; put 2.19 or later first on LD_LIBRARY_PATH");
  }
#define HPCLAUNCH_FIND(name) find_function(library, #name, loaded.name);
  HPCLAUNCH_NCCL_FUNCTIONS(HPCLAUNCH_FIND)
  if (code >= first_nccl_with_windows) {
    HPCLAUNCH_FIND(ncclCommWindowRegister)
    HPCLAUNCH_FIND(ncclCommWindowDeregister)
  }
#undef HPCLAUNCH_FIND
  return loaded;
}

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  HPCLAUNCH_NCCL(ncclCommGetAsyncError, comm, &state);
  return state;
}

void abort_all() {
  Communicators& all = communicators();
  // A thread that does not release the lock is stuck inside NCCL, and only the abort can free it.
  wait_until([&] { return all.turn.try_lock(); }, turn_seconds);
  for (auto slot = all.slots.rbegin(); slot != all.slots.rend(); ++slot) {
    // The result is written and the process is about to end, so a failure here changes nothing.
    if (*slot != nullptr) std::ignore = nccl().ncclCommAbort(*slot);
  }
  all.aborted = true;
}

}  // namespace

const NcclLibrary& nccl() {
  static const auto* const library = new NcclLibrary(load_nccl());
  return *library;
}

std::unique_lock<std::mutex> nccl_turn() {
  while (communicators().aborting) pause();
  return std::unique_lock(communicators().turn);
}

void require_nccl(ncclResult_t code, const char* call) {
  if (code == ncclSuccess || code == ncclInProgress) return;
  const char* last = nccl().ncclGetLastError(nullptr);
  const std::string detail = last == nullptr || *last == '\0' ? "" : format(" (%s)", last);
  const std::string text =
      format("%s failed: %s%s", call, nccl().ncclGetErrorString(code), detail.c_str());
  // NCCL takes a GPU that it cannot see to be within reach, and then fails to map its memory.
  if (communicators().has_hidden_gpus && code == ncclUnhandledCudaError &&
      (contains(detail, "invalid device ordinal") || contains(detail, "invalid argument") ||
       contains(detail, "peer access"))) {
    throw CommunicationError(
        text + "; it cannot see the GPUs of its node's other ranks, so " + fix_for_hidden_gpus,
        ErrorOrigin::setup);
  }
  if (code == ncclInvalidUsage || code == ncclInvalidArgument) {
    throw CommunicationError(text, ErrorOrigin::setup);
  }
  // Some failures to reach a peer come as system or internal errors.
  const bool is_remote =
      code == ncclRemoteError || (code != ncclUnhandledCudaError && is_about_a_peer(detail));
  throw CommunicationError(text, is_remote ? ErrorOrigin::remote : ErrorOrigin::local);
}

void note_hidden_gpus() { communicators().has_hidden_gpus = true; }

NcclHandle::NcclHandle() {
  const auto turn = nccl_turn();
  slot_ = &communicators().slots.emplace_back(nullptr);
}

NcclHandle NcclHandle::join(const ncclUniqueId& id, int rank, int ranks) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
  config.nvlinkCentricSched = 1;  // As nccl-tests asks.
#endif
  const NcclHandle handle;
  HPCLAUNCH_NCCL(ncclCommInitRankConfig, handle.slot_, ranks, id, rank, &config);
  handle.settle("ncclCommInitRankConfig");
  return handle;
}

NcclHandle NcclHandle::split(int group, int key) const {
  const NcclHandle part;
  // With no configuration it takes this one's. The parent reports the progress.
  HPCLAUNCH_NCCL(ncclCommSplit, get(), group, key, part.slot_, nullptr);
  settle("ncclCommSplit");
  while (__atomic_load_n(part.slot_, __ATOMIC_ACQUIRE) == nullptr) settle("ncclCommSplit");
  part.settle("ncclCommSplit");
  return part;
}

void NcclHandle::settle(const char* call) const {
  ncclResult_t state = ncclSuccess;
  while ((state = state_of(get())) == ncclInProgress) sched_yield();
  require_nccl(state, call);
}

void NcclHandle::close() const {
  HPCLAUNCH_NCCL(ncclCommFinalize, get());
  settle("ncclCommFinalize");
  HPCLAUNCH_NCCL(ncclCommDestroy, std::exchange(*slot_, nullptr));
}

void check_communicators() {
  for (ncclComm_t comm : communicators().slots) {
    if (comm != nullptr) require_nccl(state_of(comm), "an NCCL operation");
  }
}

void abort_communicators() {
  Communicators& all = communicators();
  if (all.aborting.exchange(true)) return;
  // On a thread of its own, since a broken GPU or network can hang the abort too.
  std::thread(abort_all).detach();
  wait_until([&] { return all.aborted.load(); }, turn_seconds + abort_seconds);
}

}  // namespace hpclaunch::workload
