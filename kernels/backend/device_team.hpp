#pragma once

#include "backend/communicator.hpp"
#include "backend/device.hpp"

namespace hpclaunch::workload {

/// A team for runs without MPI. It sends its messages through `communicator`.
std::unique_ptr<Team> device_team(Device& device, Communicator& communicator, int rank, int ranks);

}  // namespace hpclaunch::workload
