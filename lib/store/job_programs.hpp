// The shell programs that run inside each job. A run keeps the ones that it began with.
#pragma once

#include <string>

namespace hpclaunch::store {

/// The text of `guard.sh`.
std::string guard_program();
/// The text of `bin/srun`.
std::string stand_in_program();

}  // namespace hpclaunch::store
