// The flags and metrics of the embedding workload.
#pragma once

#include "flags/spec.hpp"

namespace hpclaunch::workload {

WorkloadSpec embedding_spec();

}  // namespace hpclaunch::workload
