// How NCCL connects ranks and registers buffers, what it logs of that, and how that fails.
#include <algorithm>
#include <map>

#include "double/comm.hpp"
#include "double/log.hpp"
#include "run/system.hpp"

namespace emulated {
namespace {

using hpclaunch::workload::format;

/// Sizes by address.
std::map<const void*, size_t>& registrations() {
  static auto* const all = new std::map<const void*, size_t>;
  return *all;
}

/// The host `n2` is 10.0.0.2.
std::string address_of(const std::string& host) {
  return "10.0.0." + host.substr(host.find_last_not_of("0123456789") + 1);
}

void log_connections(ncclComm& comm) {
  comm.is_connected = true;
  const int rank = comm.mailbox.rank();
  const Peer& own = comm.peers[rank];
  const bool has_gdr = own.network != "Socket" && variable("EMULATED_GDR") != "0";
  for (int other = 0; other < comm.mailbox.ranks(); ++other) {
    const Peer& peer = comm.peers[other];
    if (other == rank) continue;
    const std::string out = format("%d[%d] -> %d[%d]", rank, own.gpu, other, peer.gpu);
    const std::string in = format("%d[%d] -> %d[%d]", other, peer.gpu, rank, own.gpu);
    if (peer.host != own.host) {
      const std::string way =
          format(" via NET/%s/0%s", own.network.c_str(), has_gdr ? "/GDRDMA" : "");
      info(format("Channel 00/0 : %s [receive]%s", in.c_str(), way.c_str()));
      info(format("Channel 00/0 : %s [send]%s", out.c_str(), way.c_str()));
    } else if (variable("NCCL_P2P_DISABLE") == "1") {
      info(format("Channel 00 : %s via SHM/direct/direct", out.c_str()));
    } else if (!variable("EMULATED_CGROUPS").empty() && !is_visible(peer.gpu)) {
      warn("Cuda failure 101 'invalid device ordinal'");
      comm.error = ncclUnhandledCudaError;
      return;
    } else {
      info(format("Channel 00/0 : %s via P2P/CUMEM", out.c_str()));
    }
  }
  if (variable("EMULATED_NVLS") == "unbound") {
    info(
        "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 "
        "'invalid argument'. Proceeding without NVLS support.");
  }
  info("Connected all rings");
}

ncclResult_t add_registration(ncclComm_t comm, void* data, size_t bytes, void** handle) {
  ncclComm::ready(comm);
  require_device(data, bytes, "a registered buffer");
  registrations()[data] = bytes;
  *handle = data;
  return ncclSuccess;
}

}  // namespace

Peer own_peer() {
  const bool asked = hpclaunch::workload::lower_case(variable("NCCL_NET")) == "socket" ||
                     variable("NCCL_IB_DISABLE") == "1";
  Peer own{variable("NCCL_HOSTID", variable("SLURMD_NODENAME", "n0")), current_gpu(),
           asked ? "Socket" : variable("EMULATED_NET", "IB"),
           std::stod(variable("EMULATED_CALL_MS", "0"))};
  const std::string address = "eth0:" + address_of(own.host) + "<0>";
  info(own.network == "Socket" ? "NET/Socket : Using [0]" + address
                               : "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB " + address);
  info("Using network " + own.network);
  return own;
}

bool try_unreachable_peer(ncclComm& comm, int tries_so_far) {
  const int retries = std::stoi(variable("NCCL_SOCKET_RETRY_CNT", "34"));
  const std::string failure =
      format("socketPollConnect: connect to 10.0.0.%d<40000> returned No route to host",
             target_of("unreachable peer"));
  if (tries_so_far == retries) {
    warn(format("%s, exceeded error retry count after %d attempts", failure.c_str(), retries + 1));
    comm.error = ncclRemoteError;
    return true;
  }
  const int retry = tries_so_far + 1;
  info(format("%s, retrying (%d/%d) after sleep for %d msec", failure.c_str(), retry, retries,
              100 * retry));
  return false;
}

void finish_start(ncclComm& comm) {
  const Peer& own = comm.peers[comm.mailbox.rank()];
  int sharers = 0;
  for (const Peer& peer : comm.peers) {
    sharers += peer.host == own.host && peer.gpu == own.gpu ? 1 : 0;
    if (peer.network == own.network || own.network == "Socket") continue;
    warn("socketProgress: Connection closed by remote peer " + peer.host + ".cluster<40000>");
    comm.error = ncclRemoteError;
  }
  if (sharers > 1) {
    warn("Duplicate GPU detected");
    comm.error = ncclInvalidUsage;
  }
  if (comm.error != ncclSuccess) return;
  // Later releases connect at the first call.
  if (nccl_version() < 22200) log_connections(comm);
  const std::string nvls = variable("EMULATED_NVLS", "0");
  info(format("24 coll channels, %s%d nvls channels, 32 p2p channels, 32 p2p channels per peer",
              nccl_version() < 22000 ? "" : "24 collnet channels, ", nvls == "0" ? 0 : 16));
  info(format("comm %p rank %d nranks %d - Init COMPLETE", static_cast<void*>(&comm),
              comm.mailbox.rank(), comm.mailbox.ranks()));
}

ncclResult_t connect_for_call(ncclComm& comm, bool sends) {
  if (!comm.is_connected) log_connections(comm);
  if (sends && !comm.has_sent) {
    comm.has_sent = true;
    const size_t bytes = std::stoul(variable("EMULATED_PEER_MIB", "0")) << 20;
    void* buffers = nullptr;
    if (bytes != 0 && cudaMalloc(&buffers, bytes) != cudaSuccess) {
      warn("Cuda failure 2 'out of memory'");
      comm.error = ncclUnhandledCudaError;
    }
  }
  return comm.error;
}

bool link_is_broken(ncclComm& comm) {
  if (comm.error != ncclSuccess) return true;
  if (const int peer = target_of("lost peer"); peer >= 0) {
    warn(
        format("NET/IB: Got completion from peer 10.0.0.%d<40000> with status=12 opcode=0 len=0 "
               "vendor err 129 (Send) hca mlx5_0",
               peer));
    comm.error = ncclRemoteError;
  } else if (strikes("broken nic")) {
    warn("communicator encountered a fatal error (detected in ncclIbTest)");
    comm.error = ncclSystemError;
  }
  return comm.error != ncclSuccess || strikes("silent link");
}

bool is_registered(const void* data) {
  return std::any_of(registrations().begin(), registrations().end(), [&](const auto& entry) {
    return overlap(entry.first, entry.second, data, 1);
  });
}

}  // namespace emulated

using namespace emulated;

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return !fails("ncclMemAlloc") && cudaMalloc(ptr, size) == cudaSuccess ? ncclSuccess
                                                                        : ncclUnhandledCudaError;
}

ncclResult_t ncclMemFree(void* ptr) {
  require(!is_registered(ptr), "a buffer is freed while it is registered");
  return !fails("ncclMemFree") && cudaFree(ptr) == cudaSuccess ? ncclSuccess
                                                               : ncclUnhandledCudaError;
}

ncclResult_t ncclCommRegister(const ncclComm_t comm, void* buff, size_t size, void** handle) {
  return fails("ncclCommRegister") ? ncclInternalError : add_registration(comm, buff, size, handle);
}

ncclResult_t ncclCommDeregister(const ncclComm_t comm, void* handle) {
  if (fails("ncclCommDeregister")) return ncclInternalError;
  ncclComm::ready(comm);
  require(registrations().erase(handle) == 1, "what is deregistered was not registered");
  return ncclSuccess;
}

#if NCCL_VERSION_CODE < NCCL_VERSION(2, 27, 0)
using ncclWindow_t = void*;
#endif

// The window is filled in only when the call is no longer in progress.
extern "C" ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size,
                                               ncclWindow_t* win, int winFlags) {
  if (fails("ncclCommWindowRegister")) return ncclInternalError;
  require(nccl_version() >= 22700 && winFlags == 1,
          "only symmetric windows, from 2.27, are emulated");
  void* handle = nullptr;
  add_registration(comm, buff, size, &handle);
  return comm->begin([=, table = RoundTable()]() mutable {
    const std::string subject = "a window of " + std::to_string(size);
    if (!table.advance(comm->mailbox, subject, [] { return std::string(); })) return false;
    *win = static_cast<ncclWindow_t>(handle);
    return true;
  });
}

extern "C" ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return fails("ncclCommWindowDeregister") ? ncclInternalError : ncclCommDeregister(comm, win);
}
