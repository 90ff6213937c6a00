// Mapped variables that shell code computes, and that the user gives with --var in its place.
#pragma once

#include "gitlab/needs.hpp"

namespace hpclaunch::gitlab {

/// Notes each such variable. Where jobs compute one in different ways, or from different values,
/// one `--var` would be wrong for some of them, so each way gets a name of its own.
void name_open_variables(std::vector<ClusterJob>& jobs, const Context& context, Notes& notes);

}  // namespace hpclaunch::gitlab
