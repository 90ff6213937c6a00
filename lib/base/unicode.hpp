// Text of unknown origin, made safe to store and to show.
#pragma once

#include <string>
#include <string_view>

namespace hpclaunch::text {

bool is_valid_utf8(std::string_view text);

/// Valid UTF-8 with no control characters but line feeds and tabs. Colour codes are dropped, and
/// all else that a terminal would act on becomes U+FFFD.
std::string printable(std::string_view text);

/// As `printable`, on one line.
std::string one_line(std::string_view text);

/// Code points in valid UTF-8.
std::size_t length(std::string_view text);

/// The room that it takes on a terminal, and the longest start of it that fits in `width`.
std::size_t columns(std::string_view text);
std::string_view first_columns(std::string_view text, std::size_t width);

/// At most `width` code points, ending in `...` when cut.
std::string shorten(std::string_view text, std::size_t width);

/// A text file's content as UTF-8 with LF line ends and no byte order mark. UTF-16 is converted.
std::string normalize_file_text(std::string_view bytes);

}  // namespace hpclaunch::text
