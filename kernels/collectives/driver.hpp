#pragma once

#include "run/session.hpp"

namespace hpclaunch::workload {

/// Times and checks one collective at each size. Every rank gets the same outcome.
Outcome run_collective(const Session& session);

}  // namespace hpclaunch::workload
