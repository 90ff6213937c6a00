#include "model/sbatch_options.hpp"

#include <fmt/format.h>

#include <utility>

#include "model/diagnostics.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"

namespace hpclaunch {
namespace {

constexpr std::string_view directive_prefix = "#SBATCH";

/// Unlike a shell, sbatch reads a backslash as an escape inside single quotes too.
std::string directive_word(const std::string& text) {
  if (text::shell_quote(text) == text) return text;
  return '"' + text::replace_all(text::replace_all(text, "\\", "\\\\"), "\"", "\\\"") + '"';
}

std::vector<std::string> words_of_directive(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = directive_prefix.size(); i < line.size(); ++i) {
    const char c = line[i];
    if (quote == 0 && c == '#') break;
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  return words;
}

SbatchOption split_option(std::string_view word) {
  if (!word.starts_with("--")) {
    const auto value = text::trim(word.substr(2));
    if (value.empty()) return {std::string(word.substr(0, 2))};
    return {std::string(word.substr(0, 2)), std::string(value)};
  }
  const auto end = word.find_first_of("= ");
  if (end == std::string_view::npos) return {std::string(word)};
  return {std::string(word.substr(0, end)), std::string(word.substr(end + 1))};
}

}  // namespace

std::vector<std::string> SbatchOption::arguments() const {
  if (!value) return {flag};
  // Joined, because sbatch reads an optional value (--nice=5, -koff) only that way.
  if (flag.starts_with("--")) return {flag + "=" + *value};
  if (value->empty()) return {flag, ""};
  return {flag + *value};
}

std::string SbatchOption::directive() const {
  const char* joint = flag.starts_with("--") ? "=" : flag == "-k" ? "" : " ";
  return fmt::format("{} {}{}", directive_prefix, flag,
                     value ? joint + directive_word(*value) : "");
}

bool SbatchOption::fits_directive() const {
  return !value || value->find_first_of("\r\n") == std::string::npos;
}

bool SbatchOption::is(std::string_view name, char letter) const {
  if (!flag.starts_with("--")) return letter != 0 && flag == std::string{'-', letter};
  return flag.size() > 3 && name.starts_with(std::string_view(flag).substr(2));
}

std::vector<SbatchOption> parse_sbatch_options(const std::vector<std::string>& words) {
  std::vector<SbatchOption> options;
  for (const auto& word : words) {
    const bool is_option = word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
    if (is_option) {
      options.push_back(split_option(word));
      const auto& flag = options.back().flag;
      if (flag != "--" && text::shell_quote(flag) == flag) continue;
    } else if (!options.empty() && !options.back().value) {
      options.back().value = word;
      continue;
    }
    throw InputError(fmt::format("{} is not an sbatch option; write each as --name or --name=value",
                                 in_quotes(word)));
  }
  return options;
}

std::size_t header_length(std::string_view script) {
  std::size_t length = 0;
  while (length < script.size()) {
    const auto line = script.substr(length, script.find('\n', length) - length);
    if (const auto content = text::trim(line); !content.empty() && content.front() != '#') break;
    length += line.size() + 1;
  }
  return std::min(length, script.size());
}

std::vector<std::string> directives_of(std::string_view script) {
  std::vector<std::string> directives;
  for (const auto line : text::split(script.substr(0, header_length(script)), '\n')) {
    if (line.starts_with(directive_prefix)) directives.emplace_back(line);
  }
  return directives;
}

std::vector<SbatchOption> options_of_directives(const std::vector<std::string>& directives) {
  std::vector<SbatchOption> options;
  for (const auto& line : directives) {
    const auto words = words_of_directive(line);
    if (!words.empty() && (words.front() == "hetjob" || words.front() == "packjob")) {
      throw InputError("hpclaunch cannot follow a heterogeneous job; split it into plain jobs");
    }
    for (auto& option : parse_sbatch_options(words)) options.push_back(std::move(option));
  }
  return options;
}

}  // namespace hpclaunch
