#include "base/unicode.hpp"

#include <algorithm>

#include "base/strings.hpp"

namespace hpclaunch::text {
namespace {

constexpr char32_t replacement_character = 0xFFFD;

struct CodePoint {
  char32_t value = replacement_character;
  std::size_t bytes = 1;
  bool valid = false;
};

bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, true};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const std::size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (text.size() < bytes) return {};
  char32_t value = lead & (0xFFU >> (bytes + 1));
  for (std::size_t i = 1; i < bytes; ++i) {
    if (!is_continuation(text[i])) return {};
    value = (value << 6) | (static_cast<unsigned char>(text[i]) & 0x3FU);
  }
  const bool overlong = (bytes == 3 && value < 0x800) || (bytes == 4 && value < 0x10000);
  if (overlong || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return {};
  return {value, bytes, true};
}

void append_utf8(std::string& out, char32_t value) {
  if (value < 0x80) {
    out += static_cast<char>(value);
    return;
  }
  const int rest = value < 0x800 ? 1 : value < 0x10000 ? 2 : 3;
  out += static_cast<char>((0xFF80U >> rest) | (value >> (6 * rest)));
  for (int i = rest - 1; i >= 0; --i) out += static_cast<char>(0x80U | ((value >> (6 * i)) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) * 256U +
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string out;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t value = unit(at);
    if (value >= 0xD800 && value < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      value = 0x10000 + ((value & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(out, value);
  }
  return out;
}

/// The length of the colour code that `text` starts with, or 0.
std::size_t colour_code_length(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const auto end = text.find_first_not_of("0123456789;", 2);
  return end != std::string_view::npos && text[end] == 'm' ? end + 1 : 0;
}

/// What a terminal acts on, what reorders the text around it, and what XML cannot hold.
bool is_unprintable(char32_t value) {
  return (value < 0x20 && value != '\n' && value != '\t') || (value >= 0x7F && value < 0xA0) ||
         (value >= 0x2028 && value <= 0x202E) || (value >= 0x2066 && value <= 0x2069) ||
         value == 0xFFFE || value == 0xFFFF;
}

/// East Asian scripts and emoji take two columns. A combining mark counts as one, which errs on the
/// safe side.
std::size_t columns_of(char32_t value) {
  if (value < 0x1100) return 1;
  constexpr std::pair<char32_t, char32_t> wide[] = {
      {0x1100, 0x115F}, {0x231A, 0x232A}, {0x23E9, 0x23F3},   {0x25FD, 0x27BF},  {0x2B1B, 0x2B55},
      {0x2E80, 0xA4CF}, {0xA960, 0xA97F}, {0xAC00, 0xD7A3},   {0xF900, 0xFAFF},  {0xFE10, 0xFE6F},
      {0xFF00, 0xFF60}, {0xFFE0, 0xFFE6}, {0x16FE0, 0x1B2FF}, {0x1F000, 0x3FFFD}};
  const auto holds = [&](const auto& range) {
    return value >= range.first && value <= range.second;
  };
  return std::any_of(std::begin(wide), std::end(wide), holds) ? 2 : 1;
}

}  // namespace

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto point = first_code_point(text);
    if (!point.valid) return false;
    text.remove_prefix(point.bytes);
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    if (const auto colour = colour_code_length(text)) {
      text.remove_prefix(colour);
      continue;
    }
    const auto point = first_code_point(text);
    text.remove_prefix(point.bytes);
    if (point.value == '\r') {
      if (!text.starts_with('\n')) out += '\n';
      continue;
    }
    append_utf8(out, is_unprintable(point.value) ? replacement_character : point.value);
  }
  return out;
}

std::string one_line(std::string_view text) {
  std::string out = printable(text);
  std::replace_if(
      out.begin(), out.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return out;
}

std::size_t length(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

std::size_t columns(std::string_view text) {
  std::size_t total = 0;
  while (!text.empty()) {
    const auto point = first_code_point(text);
    total += columns_of(point.value);
    text.remove_prefix(point.bytes);
  }
  return total;
}

std::string_view first_columns(std::string_view text, std::size_t width) {
  std::size_t end = 0;
  for (std::size_t used = 0; end < text.size();) {
    const auto point = first_code_point(text.substr(end));
    used += columns_of(point.value);
    if (used > width) break;
    end += point.bytes;
  }
  return text.substr(0, end);
}

std::string shorten(std::string_view text, std::size_t width) {
  if (length(text) <= width) return std::string(text);
  const std::string_view dots = std::string_view("...").substr(0, width);
  std::size_t end = 0;
  for (std::size_t kept = dots.size(); kept < width; ++kept) {
    end += first_code_point(text.substr(end)).bytes;
  }
  return std::string(text.substr(0, end)).append(dots);
}

std::string normalize_file_text(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    text = from_utf16(bytes.substr(2), bytes[0] == '\xFE');
  } else if (bytes.size() >= 4 && (bytes[0] == 0) != (bytes[1] == 0) &&
             (bytes[0] == 0) == (bytes[2] == 0) && (bytes[1] == 0) == (bytes[3] == 0)) {
    text = from_utf16(bytes, bytes[0] == 0);
  } else {
    text = bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  // A lone CR ends a line only in a file that has no other line end.
  return replace_all(text, contains(text, "\n") ? "\r\n" : "\r", "\n");
}

}  // namespace hpclaunch::text
