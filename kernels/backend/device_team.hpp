#pragma once

#include "backend/communicator.hpp"
#include "backend/device.hpp"

namespace hpclaunch::workload {

/// The team where there is no MPI: its messages take the same way as the measured ones.
std::unique_ptr<Team> device_team(Device& device, Communicator& communicator, int rank, int ranks);

}  // namespace hpclaunch::workload
