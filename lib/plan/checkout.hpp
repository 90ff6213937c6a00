// The files that a folder of this machine stands for, without those that should stay on it.
#pragma once

#include <filesystem>
#include <functional>

namespace hpclaunch {

/// Calls `visit` with the relative path of all below `folder` but folders. Links are followed. It
/// leaves out version control's own data, `.env` and other files of credentials, hpclaunch's own
/// files, and what git ignores, unless git ignores `folder` as a whole. The same holds for
/// where a link leads, but a link that git tracks may lead to ignored files. Throws
/// `std::filesystem::filesystem_error`.
void for_each_project_file(const std::filesystem::path& folder,
                           const std::function<void(const std::filesystem::path&)>& visit);

}  // namespace hpclaunch
