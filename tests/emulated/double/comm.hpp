// An NCCL communicator, always non-blocking. Every call stays in progress until it has been polled.
#pragma once

#include <nccl.h>

#include "double/mail.hpp"
#include "double/state.hpp"

namespace emulated {

/// What a rank tells the others as it joins.
struct Peer {
  std::string host;
  int gpu = 0;
  std::string network;
  double call_milliseconds = 0;
};

}  // namespace emulated

struct ncclComm {
  emulated::Mailbox mailbox;
  /// By rank, once it has started.
  std::vector<emulated::Peer> peers{};
  bool is_connected = false;
  bool has_sent = false;
  /// The rest of the last call. Empty when the communicator is ready for the next.
  emulated::Work in_progress{};
  bool was_polled = false;
  ncclResult_t error = ncclSuccess;
  int splits = 0;
  bool is_finalized = false;

  /// Rejects a communicator that is dead or busy.
  static ncclComm& ready(ncclComm_t comm);

  ncclResult_t begin(emulated::Work rest) {
    in_progress = std::move(rest);
    was_polled = false;
    return ncclInProgress;
  }
};

// transport.cpp
namespace emulated {

/// This rank, having chosen its network.
Peer own_peer();
/// One of NCCL's tries to reach the node that the fault `unreachable peer` names. False until it
/// has given up.
bool try_unreachable_peer(ncclComm& comm, int tries_so_far);
/// The end of a start-up or a split, which may set the communicator's error.
void finish_start(ncclComm& comm);
/// Before each call. NCCL connects ranks at the first.
ncclResult_t connect_for_call(ncclComm& comm, bool sends);
/// Whether a planted fault keeps the rank's kernel waiting. It may set the communicator's error.
bool link_is_broken(ncclComm& comm);
bool is_registered(const void* data);

}  // namespace emulated
