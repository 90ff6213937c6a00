// The embedding's kernels on the CPU: shares the inner loops' work among a rank's threads.
#pragma once

#include "cpu/simd.hpp"

namespace hpclaunch::workload {

std::unique_ptr<EmbeddingKernels> cpu_embedding_kernels(const SimdKernels& simd, int threads);

}  // namespace hpclaunch::workload
