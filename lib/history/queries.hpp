#pragma once

#include "history/archive.hpp"

namespace hpclaunch::history {

/// The history of each job up to and including `run`, as `Run::history` returns it.
History history_until(RunRecord run, Archive& archive);

}  // namespace hpclaunch::history
