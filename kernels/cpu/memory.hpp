// Host memory: how much there is, and allocations on huge pages.
#pragma once

#include "backend/device.hpp"

namespace hpclaunch::workload {

/// The machine's free memory, and every cgroup and process limit that applies. `root` is put before
/// the paths under /proc and /sys.
std::vector<MemoryPool> host_memory_pools(const std::string& root = "");

/// Zeroed. Asks for transparent huge pages, without which random rows miss the TLB.
Buffer allocate_host(size_t bytes);

}  // namespace hpclaunch::workload
