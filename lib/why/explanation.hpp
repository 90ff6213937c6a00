// Filling in an `Explanation`.
#pragma once

#include "hpclaunch/why.hpp"
#include "verdict/diagnosis.hpp"

namespace hpclaunch::why {

/// Sets the members that a diagnosis has too.
void adopt(Explanation& explanation, const verdict::Diagnosis& diagnosis);

/// Makes the owner unknown where no log was read, since an exit code alone does not show it.
void doubt_without_log(Explanation& explanation);

/// Has the next step of a failed job say which nodes to exclude, unless `resubmit` does.
void advise_exclusion(Explanation& explanation);

/// A host list in natural order.
std::string list_of(std::vector<std::string> nodes);

}  // namespace hpclaunch::why
