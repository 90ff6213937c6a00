// Going on with a run that release 0.1.0 planned, whose scripts differ from today's.
#pragma once

#include <string>

#include "model/stored_plan.hpp"

namespace hpclaunch::store {

/// Whether a stored run, of any schema, is the one that a suite asks for now, so that
/// `submit --run` may resume it.
bool has_same_jobs(const StoredPlan& stored, const StoredPlan& wanted);

/// A `script` job's batch script, made to run the user's script from a file and not from a pipe.
/// One from a site's template that starts it in another way is returned as it is.
std::string migrate_script(const std::string& script);

}  // namespace hpclaunch::store
