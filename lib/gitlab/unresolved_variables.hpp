// Mapped variables that shell code computes. The user must give their values with `--var`.
#pragma once

#include "gitlab/needs.hpp"

namespace hpclaunch::gitlab {

/// Warns about each such variable. If jobs compute one differently, a single `--var` would be wrong
/// for some of them, so each computation gets its own name: `CONT_1`, `CONT_2`.
void name_unresolved_variables(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
