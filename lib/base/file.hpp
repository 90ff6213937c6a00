// Users' text files.
#pragma once

#include <filesystem>
#include <string>

namespace hpclaunch::text {

/// The content, through `normalize_file_text`. Throws `InputError` when the file cannot be read or
/// is larger than `limit_mib`.
std::string read_text_file(const std::filesystem::path& path, std::size_t limit_mib);

}  // namespace hpclaunch::text
