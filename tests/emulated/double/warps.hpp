// Runs kernels. Each CUDA thread is a fiber, so a shuffle can wait for the rest of its warp, and
// TSan takes each for a thread that nothing orders against the others.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

namespace emulated {

cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

/// Unless CUDA_MODULE_LOADING is EAGER, a kernel's first launch waits for the GPU.
void load_kernel(const void* kernel);

/// Gives `value` to the lanes of `mask`, and returns that of `source_lane`.
uint64_t shuffle(uint32_t mask, uint64_t value, int source_lane);

/// Whether EMULATED_MUTANT names this bug of mutants.cmake.
bool is_mutant(const char* name);

/// Null, device memory or pinned memory.
void require_reachable(const void* pointer);
/// Looks for the address of something on the host's stack or, under ASan, its heap.
void require_no_host_pointer(const void* argument, size_t bytes);

}  // namespace emulated
