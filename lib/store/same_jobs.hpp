// Whether a stored run is the one that a suite asks for now, so that `submit --run` may resume it.
#pragma once

#include "store/stored_plan.hpp"

namespace hpclaunch::store {

/// `stored` may be of an earlier release, which turned the same suite into other scripts.
bool has_same_jobs(const StoredPlan& stored, const StoredPlan& wanted);

}  // namespace hpclaunch::store
