// Made-up branch names, for runs that are neither on the main line nor on a branch. Git allows no
// space in a name, so they cannot clash with a real branch.
#pragma once

#include <string_view>

namespace hpclaunch {

constexpr std::string_view unmerged_commit = "unmerged commit";
/// Appended to the name of the branch or commit that is checked out.
constexpr std::string_view with_edits = " with uncommitted edits";

}  // namespace hpclaunch
