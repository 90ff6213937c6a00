// Made-up branch names for runs that test code which is on no branch. Git allows no space in a
// name, so these cannot clash with a real branch.
#pragma once

#include <string_view>

namespace hpclaunch {

constexpr std::string_view unmerged_commit = "unmerged commit";
/// Appended to the name of the branch that is checked out.
constexpr std::string_view with_edits = " with uncommitted edits";

}  // namespace hpclaunch
