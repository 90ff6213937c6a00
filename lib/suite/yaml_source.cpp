#include "suite/yaml_source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"

namespace hpclaunch::suite {
namespace {

constexpr std::size_t most_signs_ahead = 1'000'000;

/// The first quote between two offsets that opens a value and is not closed on its line.
std::optional<std::size_t> find_open_quote(std::string_view text, std::size_t from,
                                           std::size_t to) {
  for (auto at = text.find_first_of("\"'", from); at < to; at = text.find_first_of("\"'", at + 1)) {
    const auto previous = text::trim(text.substr(0, at));
    if (!previous.empty() && !text::contains(":-[{,", previous.substr(previous.size() - 1)))
      continue;
    const auto close = text.find(text[at], at + 1);
    if (close == std::string_view::npos || close > text.find('\n', at)) return at;
    at = close;
  }
  return std::nullopt;
}

}  // namespace

// yaml-cpp accepts an unclosed quote if the text ends in a line break, so end the text with a
// comment.
YamlSource::YamlSource(const std::string& text, std::string file)
    : text_(text + (text.ends_with('\n') ? "#" : "\n#")), file_(std::move(file)) {}

void YamlSource::note_value_at(std::size_t offset) {
  last_value_ = offset;
  signs_ahead_ = 0;
}

YamlSource::int_type YamlSource::underflow() {
  const auto block = std::string_view(text_).substr(served_, 4096);
  if (block.empty()) return traits_type::eof();
  signs_ahead_ += std::count_if(block.begin(), block.end(), [](char c) {
    return std::string_view("[]{},:?&!*").find(c) != std::string_view::npos;
  });
  if (signs_ahead_ > most_signs_ahead) {
    throw InputError(
        {{.where = location_in(file_, text_, std::min(last_value_, served_)),
          .message = fmt::format("the next value holds more than {} brackets, commas and colons; "
                                 "split it, or write it as indented lines",
                                 most_signs_ahead)}});
  }
  char* start = &text_[served_];
  setg(text_.data(), start, start + block.size());
  served_ += block.size();
  return traits_type::to_int_type(*start);
}

Diagnostic explain_syntax_error(const YAML::Exception& error, std::string_view text,
                                std::size_t last_read, const std::string& file) {
  const auto end = text.find_last_not_of('\n') + 1;
  const auto offset = std::min<std::size_t>(std::max(error.mark.pos, 0), end);
  if (const auto quote = find_open_quote(text, last_read, offset)) {
    return {.where = location_in(file, text, *quote),
            .message = "this quote is not closed; add the closing one"};
  }
  // No-break spaces and Markdown fences come with text that was pasted from a web page.
  if (const auto space = std::min(text.find(":\u00a0"), text.find("\n\u00a0")); space <= offset) {
    return {.where = location_in(file, text, space + 1),
            .message = "this is a no-break space; replace it with a plain one"};
  }
  if (text.substr(offset).starts_with("```")) {
    return {.where = location_in(file, text, offset),
            .message = "this is a Markdown fence; remove the line"};
  }
  const auto where = location_in(file, text, offset);
  const auto line = text::split(text, '\n').at(where.line - 1);
  const char* fix = "check the indentation, and put a value that holds \": \" or \" #\" in quotes";
  if (line.find('\t') < line.find_first_not_of(" \t")) {
    fix = "indent with spaces, not tabs";
  } else if (text::contains(error.msg, "flow")) {
    fix = "close each [ and {, and inside them put a value that holds ${NAME} in quotes";
  } else if (text::contains(error.msg, "escape")) {
    fix = "a backslash is plain text only in single quotes, so use those";
  } else if (text::contains(error.msg, "anchor") || text::contains(error.msg, "alias")) {
    fix = "define the anchor above its use, or put a value that starts with * in quotes";
  }
  return {.where = where, .message = fmt::format("not valid YAML ({}); {}", error.msg, fix)};
}

}  // namespace hpclaunch::suite
