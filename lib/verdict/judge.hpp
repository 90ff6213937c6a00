// The verdict on an attempt that is over. Passing needs evidence for every part; the lack of a
// record is never taken for success.
#pragma once

#include "verdict/evidence.hpp"

namespace hpclaunch::verdict {

/// Leaves `Outcome::log` to the caller.
Outcome judge(const Criteria& criteria, const Evidence& evidence);

}  // namespace hpclaunch::verdict
