// Reads the text files that users write: suites, cluster files, scripts and templates.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hpclaunch::text {

/// A file's bytes as UTF-8, with LF line ends and no byte order mark. Broken UTF-16 throws an
/// `InputError` with its place in `file`. Broken UTF-8 is kept, since a script may hold any bytes.
std::string decode_file(std::string_view bytes, const std::string& file);

/// The file's content, through `decode_file`. Throws `InputError` when the file cannot be read or
/// is larger than `limit_mib`.
std::string read_text_file(const std::filesystem::path& path, std::size_t limit_mib);

}  // namespace hpclaunch::text
