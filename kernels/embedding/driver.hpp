#pragma once

#include "run/session.hpp"

namespace hpclaunch::workload {

/// Times and checks training steps of an embedding layer. Every rank gets the same outcome.
Outcome run_embedding(const Session& session);

}  // namespace hpclaunch::workload
