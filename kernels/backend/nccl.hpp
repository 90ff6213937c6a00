// The CUDA and NCCL back end. A program built without it links no_nccl.cpp.
#pragma once

#include "backend/communicator.hpp"
#include "backend/device.hpp"
#include "run/gpu_choice.hpp"

namespace hpclaunch::workload {

bool has_nccl();

/// Whether this program runs its kernels on the tests' stand-in for a GPU.
bool nccl_is_emulated();

/// This rank's GPUs and library versions, or why it cannot run. The first rank also makes the id
/// that all ranks join NCCL with.
GpuOffer offer_gpus(const std::string& node, bool is_first_rank);

struct GpuBackend {
  std::unique_ptr<Device> device;
  /// Returns when all ranks have called it, with the first rank's `nccl_id`.
  std::function<std::unique_ptr<Communicator>(const std::string& nccl_id, int rank, int ranks)>
      join;
};

GpuBackend open_gpu(const GpuAssignment& assignment, const std::string& node);

/// Ends this rank's communicators and their kernels, from any thread, in bounded time.
void abort_nccl();

}  // namespace hpclaunch::workload
