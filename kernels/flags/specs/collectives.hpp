// The flags and metrics of the collectives.
#pragma once

#include "flags/spec.hpp"

namespace hpclaunch::workload {

WorkloadSpec collective_spec(Collective collective);

}  // namespace hpclaunch::workload
