// A GPU as a device, and the search for one.
#pragma once

#include "cuda/gpu.hpp"
#include "run/gpu_choice.hpp"

namespace hpclaunch::workload {

/// Those that this process may use, by CUDA's ordinal. It opens none of them. Throws
/// `MissingPrerequisite` when there is no working driver, or no GPU.
std::vector<VisibleGpu> visible_gpus();

/// The bus ids of all the node's GPUs, as far as its driver shows them.
std::vector<std::string> installed_gpus();

std::string cuda_runtime_version();
/// Empty when there is none.
std::string driver_version();

std::unique_ptr<Device> cuda_device(std::shared_ptr<Gpu> gpu, const std::string& node,
                                    const GpuName& name);

}  // namespace hpclaunch::workload
