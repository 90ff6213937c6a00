#pragma once

#include "cuda/gpu.hpp"

namespace hpclaunch::workload {

std::unique_ptr<EmbeddingKernels> cuda_embedding_kernels(Gpu& gpu);

}  // namespace hpclaunch::workload
