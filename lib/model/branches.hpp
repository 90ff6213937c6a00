// The branch names of runs that are off the main line and on no branch of their own. Git allows no
// space in a name, so none of these is a real branch's.
#pragma once

#include <string_view>

namespace hpclaunch {

constexpr std::string_view unmerged_commit = "unmerged commit";
/// Follows the name of what is checked out.
constexpr std::string_view with_edits = " with uncommitted edits";

}  // namespace hpclaunch
