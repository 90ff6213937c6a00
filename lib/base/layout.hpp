// Ordering names, and fitting text to a terminal's width. Text is valid UTF-8 on one line.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch::text {

/// Numbers in names count by their value: j1, j2, j10.
struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

/// A view of `map` with its keys in `NaturalOrder`.
template <class Value>
auto in_natural_order(const std::map<std::string, Value>& map) {
  return std::map<std::string, const Value&, NaturalOrder>(map.begin(), map.end());
}

/// Breaks `text` into lines of at most `width` columns, at spaces if it can. Never empty.
std::vector<std::string> wrap(std::string_view text, std::size_t width);

/// Wraps `text` after `label`, with a hanging indent as wide as the label and a final line break.
std::string hang(std::string_view label, std::string_view text, std::size_t width);

/// Like `hang`, for a shell command. Lines end in backslashes, so that the command can be pasted.
std::string hang_command(std::string_view label, const std::vector<std::string>& words,
                         std::size_t width);

}  // namespace hpclaunch::text
