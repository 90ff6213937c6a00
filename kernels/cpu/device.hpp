// The CPU as a device. Its calls have run when they return.
#pragma once

#include "backend/device.hpp"

namespace hpclaunch::workload {

std::unique_ptr<Device> cpu_device(Simd simd, int threads);

/// One element in host memory, exactly.
long double value_at(DataType type, const void* data, uint64_t index);

/// One element of a pattern, exactly.
long double value_at(const Pattern& pattern, uint64_t index);

}  // namespace hpclaunch::workload
