#include "plan/script/words.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "model/outputs.hpp"

namespace hpclaunch::script {

std::string bash_word(std::string_view text) {
  // sbatch refuses CRLF, and looks for other schedulers' directives far below the first command.
  const auto is_control = [](char c) {
    return c != '\n' && c != '\t' && static_cast<unsigned char>(c) < 0x20;
  };
  const auto has_line = [&](const char* start) {
    return text::contains(text, std::string("\n") + start);
  };
  if (std::none_of(text.begin(), text.end(), is_control) && !has_line("#PBS") &&
      !has_line("#BSUB") && !has_line("#SBATCH") && !has_line("#SLURM")) {
    return text::shell_quote(text);
  }
  std::string word = "$'";
  for (const char c : text) {
    if (c == '\n') {
      word += "\\n";
    } else if (is_control(c)) {
      word += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      if (c == '\\' || c == '\'') word += '\\';
      word += c;
    }
  }
  return word + "'";
}

std::string BashWords::word(std::string_view text) {
  has_literal_text_ =
      has_literal_text_ || std::any_of(text.begin(), text.end(), [](char c) {
        return static_cast<unsigned char>(c) > 0x7F || text::contains("$`\\~\"", {&c, 1});
      });
  std::string result;
  for (const auto& piece : cut_at_outputs(text)) {
    result += piece.is_variable ? fmt::format("\"${{{}:?}}\"", piece.text) : bash_word(piece.text);
  }
  return result;
}

std::string BashWords::path(std::string_view text) {
  if (!text.starts_with("~/")) return word(text);
  return "\"$HOME\"" + word(text.substr(1));
}

bool is_rooted(std::string_view path) {
  return path.starts_with('/') || path.starts_with("~/") ||
         cut_at_outputs(path).front().is_variable;
}

}  // namespace hpclaunch::script
