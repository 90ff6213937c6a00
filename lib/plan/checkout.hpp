// Lists the files of a local folder to upload, leaving out credentials and what git ignores.
#pragma once

#include <filesystem>
#include <functional>

namespace hpclaunch {

/// Calls `visit` with the relative path of each file below `folder`, following links. It leaves out
/// version control's own data, files of credentials such as `.env`, and hpclaunch's own files. It
/// also leaves out what git ignores, unless git ignores `folder` as a whole. These rules apply to a
/// link's target too, except that a link which git tracks may lead to ignored files. Throws
/// `std::filesystem::filesystem_error`.
void for_each_project_file(const std::filesystem::path& folder,
                           const std::function<void(const std::filesystem::path&)>& visit);

}  // namespace hpclaunch
