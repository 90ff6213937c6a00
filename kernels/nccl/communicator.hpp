#pragma once

#include "backend/communicator.hpp"
#include "cuda/gpu.hpp"
#include "nccl/library.hpp"

namespace hpclaunch::workload {

/// Its calls queue their work on the GPU's stream.
std::unique_ptr<Communicator> nccl_communicator(std::shared_ptr<Gpu> gpu, NcclHandle handle);

}  // namespace hpclaunch::workload
