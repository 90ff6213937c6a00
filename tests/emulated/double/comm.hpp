// An NCCL communicator, always non-blocking. Every call stays in progress until it has been polled.
#pragma once

#include <nccl.h>

#include "double/mail.hpp"
#include "double/state.hpp"

struct ncclComm {
  emulated::Mailbox mailbox;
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
