#pragma once

#include "history/archive.hpp"

namespace hpclaunch::history {

/// What `Run::history` gives for this run.
History history_until(RunRecord run, Archive& archive);

}  // namespace hpclaunch::history
