#include "base/layout.hpp"

#include <algorithm>
#include <cstring>

#include "base/shell.hpp"
#include "base/unicode.hpp"

namespace hpclaunch::text {
namespace {

/// Takes from `word` the longest start that fits in `width` once it is quoted. A path
/// breaks at a slash.
std::string take_quoted(std::string_view& word, std::size_t width) {
  auto piece = first_columns(word, width);
  for (auto room = width; room > 2 && columns(shell_quote(piece)) > width;)
    piece = first_columns(word, --room);
  if (const auto slash = piece.rfind('/');
      piece.size() < word.size() && slash != std::string_view::npos && slash > 0)
    piece = piece.substr(0, slash);
  word.remove_prefix(piece.size());
  return shell_quote(piece);
}

}  // namespace

bool NaturalOrder::operator()(const std::string& a, const std::string& b) const {
  const int order = strverscmp(a.c_str(), b.c_str());
  return order != 0 ? order < 0 : a < b;
}

std::vector<std::string> wrap(std::string_view text, std::size_t width) {
  std::vector<std::string> lines;
  do {
    auto line = first_columns(text, std::max<std::size_t>(width, 2));
    if (line.size() < text.size()) {
      const auto space = text.rfind(' ', line.size());
      if (space != std::string_view::npos && space > 0) line = line.substr(0, space);
    }
    lines.emplace_back(line);
    text.remove_prefix(std::min(text.find_first_not_of(' ', line.size()), text.size()));
  } while (!text.empty());
  return lines;
}

std::string hang(std::string_view label, std::string_view text, std::size_t width) {
  const auto indent = columns(label);
  std::string out;
  for (const auto& line : wrap(text, width - std::min(indent, width)))
    out.append(out.empty() ? std::string(label) : std::string(indent, ' ')).append(line) += '\n';
  return out;
}

std::string hang_command(std::string_view label, const std::vector<std::string>& words,
                         std::size_t width) {
  constexpr std::size_t least_piece = 12;
  const auto indent = columns(label);
  // Two columns are kept for the space and backslash that continue a line.
  const auto room = std::max(width, indent + 2 * least_piece) - 2;
  std::string out(label);
  auto used = indent;
  for (std::size_t i = 0; i < words.size(); ++i) {
    auto size = columns(shell_quote(words[i]));
    // A flag stays with its value.
    if (words[i].starts_with("--") && i + 1 < words.size() && !words[i + 1].starts_with('-')) {
      const auto both = size + 1 + columns(shell_quote(words[i + 1]));
      if (indent + both <= room) size = both;
    }
    if (i > 0) {
      const bool breaks = used + 1 + (indent + size <= room ? size : least_piece) > room;
      out += breaks ? " \\\n" + std::string(indent, ' ') : " ";
      used = breaks ? indent : used + 1;
    }
    // A line that continues a word is not indented, since the spaces would split the word.
    for (std::string_view word = words[i];; used = 0) {
      const auto piece = take_quoted(word, room - used);
      out += piece;
      used += columns(piece);
      if (word.empty()) break;
      out += "\\\n";
    }
  }
  return out + "\n";
}

}  // namespace hpclaunch::text
