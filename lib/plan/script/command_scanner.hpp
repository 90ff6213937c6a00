// Where one bash command ends and the next begins.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/strings.hpp"

namespace hpclaunch::script {

/// Follows bash's grammar far enough to tell whether the lines so far end with a whole command.
class CommandScanner {
 public:
  /// Reads one line, which ends in its line break.
  void read(std::string_view line) {
    rest_ = line;
    is_line_joined_ = false;
    if (is_in_document_) read_document_line();
    while (!rest_.empty()) {
      const char c = rest_.front();
      if (is_in(Kind::single_quotes) || is_in(Kind::escaping_quotes) || is_in(Kind::backquotes)) {
        read_quoted(c);
      } else if (read_expansion()) {
        continue;
      } else if (is_in(Kind::double_quotes) || is_in(Kind::parameter) || is_in(Kind::arithmetic)) {
        read_inside_word(c);
      } else if (word_ends.find(c) != std::string_view::npos) {
        read_operator();
      } else {
        read_word();
      }
    }
  }

  /// What the lines so far still lack, for a message. Empty when they end with a whole command.
  [[nodiscard]] std::string missing() const {
    if (!documents_.empty()) return "the line " + documents_.front().delimiter;
    if (!open_.empty()) return fmt::format("a closing {}", open_.back().closer);
    return wants_command_ || is_line_joined_ ? "the rest of its last command" : "";
  }

  /// Whether `bash -e` can miss the failure of something that was read since the last call.
  bool take_unchecked() { return std::exchange(is_unchecked_, false); }

 private:
  static constexpr std::string_view word_ends = " \t\n;&|<>()";

  enum class Kind {
    single_quotes,
    escaping_quotes,
    backquotes,
    double_quotes,
    parameter,
    arithmetic,
    substitution,
    subshell,
    block,
    test,
  };

  struct Open {
    Kind kind;
    std::string_view closer;
  };

  struct HereDocument {
    std::string delimiter;
    bool strips_tabs;
  };

  [[nodiscard]] bool is_in(Kind kind) const { return !open_.empty() && open_.back().kind == kind; }
  [[nodiscard]] bool awaits(std::string_view closer) const {
    return !open_.empty() && open_.back().closer == closer;
  }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  void skip(std::size_t count) { rest_.remove_prefix(std::min(count, rest_.size())); }
  void skip_blanks() { skip(rest_.find_first_not_of(" \t")); }

  void continue_word() {
    is_in_word_ = true;
    is_at_command_ = wants_command_ = false;
  }

  void start_command() {
    is_in_word_ = false;
    is_at_command_ = true;
  }

  void read_document_line() {
    auto line = rest_.substr(0, rest_.size() - 1);
    if (documents_.front().strips_tabs)
      line.remove_prefix(std::min(line.find_first_not_of('\t'), line.size()));
    if (line == documents_.front().delimiter) documents_.pop_front();
    is_in_document_ = !documents_.empty();
    rest_ = {};
  }

  void read_quoted(char c) {
    const bool is_escape = c == '\\' && !is_in(Kind::single_quotes);
    if (c == open_.back().closer.front()) open_.pop_back();
    skip(is_escape ? 2 : 1);
  }

  /// Reads an escape, or the start of a quotation or an expansion.
  bool read_expansion() {
    if (take("\\\n")) {
      is_line_joined_ = true;
      return true;
    }
    const bool is_quoted = is_in(Kind::double_quotes);
    if (take("\\")) {
      skip(1);
    } else if (take("$((")) {
      open_.insert(open_.end(), 2, {Kind::arithmetic, ")"});
    } else if (take("$(")) {
      open_.push_back({Kind::substitution, ")"});
      start_command();
      return true;
    } else if (take("${")) {
      open_.push_back({Kind::parameter, "}"});
    } else if (take("`")) {
      open_.push_back({Kind::backquotes, "`"});
    } else if (!is_quoted && take("$'")) {
      open_.push_back({Kind::escaping_quotes, "'"});
    } else if (!is_quoted && take("'")) {
      open_.push_back({Kind::single_quotes, "'"});
    } else if (!is_quoted && take("\"")) {
      open_.push_back({Kind::double_quotes, "\""});
    } else if (!take("$$")) {
      return false;
    }
    continue_word();
    return true;
  }

  void read_inside_word(char c) {
    if (c == open_.back().closer.front()) {
      open_.pop_back();
    } else if (c == '(' && is_in(Kind::arithmetic)) {
      open_.push_back({Kind::arithmetic, ")"});
    }
    skip(1);
  }

  void read_operator() {
    const bool was_in_word = std::exchange(is_in_word_, false);
    if (take("\n")) {
      is_in_document_ = !documents_.empty();
      start_command();
    } else if (rest_.starts_with('(')) {
      read_opening_parenthesis(was_in_word);
    } else if (take(")")) {
      read_closing_parenthesis();
    } else if (take("<<<") || take(">&") || take("<&") || take(">|") || take("&>")) {
      is_at_command_ = false;
    } else if (take("<<")) {
      read_delimiter();
    } else if (take("&&")) {
      start_command();
      wants_command_ = is_unchecked_ = true;
    } else if (take("||") || take("|&") || take("|")) {
      start_command();
      wants_command_ = true;
    } else if (take(";;") || take(";&")) {
      start_command();
      is_at_pattern_ = true;
    } else if (take(";") || take("&")) {
      start_command();
    } else {
      if (rest_.starts_with('<') || rest_.starts_with('>')) is_at_command_ = false;
      // A process substitution is part of a word.
      is_in_word_ = rest_.substr(1).starts_with('(') && rest_.front() > ' ';
      skip(1);
    }
  }

  void read_opening_parenthesis(bool was_in_word) {
    const auto inside = rest_.substr(rest_.find_first_not_of(" \t", 1));
    const char before = std::exchange(last_character_, '\0');
    if (is_at_pattern_ && !was_in_word) {
      skip(1);
    } else if (inside.starts_with(')') && before != '=') {
      // After a function's name. Its body follows, perhaps on the next line.
      skip(rest_.find(')') + 1);
      start_command();
      wants_command_ = true;
    } else if (!is_in(Kind::test) && take("((")) {
      open_.insert(open_.end(), 2, {Kind::arithmetic, ")"});
      continue_word();
    } else {
      // In a word, it starts an array's values or a pattern's choices, which hold no keywords.
      const bool holds_commands = !was_in_word || before == 0;
      open_.push_back({was_in_word ? Kind::substitution : Kind::subshell, ")"});
      if (!holds_commands || is_in_test())
        words_only_depth_ = std::min(words_only_depth_, open_.size());
      start_command();
      is_unchecked_ = is_unchecked_ || !was_in_word;
      skip(1);
    }
  }

  [[nodiscard]] bool is_in_test() const {
    return open_.size() > 1 && open_[open_.size() - 2].kind == Kind::test;
  }

  void read_closing_parenthesis() {
    const bool ends_word = is_in(Kind::substitution);
    if (awaits(")")) {
      open_.pop_back();
      if (open_.size() < words_only_depth_) words_only_depth_ = std::string_view::npos;
    } else {
      is_at_pattern_ = false;
    }
    start_command();
    wants_command_ = false;
    if (ends_word) continue_word();
  }

  void read_delimiter() {
    HereDocument document{"", take("-")};
    skip_blanks();
    char quote = 0;
    while (rest_.size() > 1 && (quote != 0 || word_ends.find(rest_[0]) == std::string_view::npos)) {
      const char c = rest_.front();
      skip(1);
      if (quote == 0 && (c == '\'' || c == '"')) {
        quote = c;
      } else if (c == quote) {
        quote = 0;
      } else if (c != '\\' || quote != 0) {
        document.delimiter += c;
      }
    }
    documents_.push_back(std::move(document));
    is_at_command_ = wants_command_ = false;
  }

  void read_word() {
    if (!is_in_word_ && rest_.starts_with('#')) {
      skip(rest_.size() - 1);
      return;
    }
    const auto word = rest_.substr(0, rest_.find_first_of(" \t\n;&|<>()\\$`'\"", 1));
    skip(word.size());
    const bool is_whole = !is_in_word_ && word_ends.find(rest_.front()) != std::string_view::npos;
    const bool was_at_command = is_at_command_;
    continue_word();
    last_character_ = rest_.starts_with('(') ? word.back() : '\0';
    if (is_whole && open_.size() < words_only_depth_) read_keyword(word, was_at_command);
  }

  void read_keyword(std::string_view word, bool is_at_command) {
    if (is_in(Kind::test)) {
      if (word != "]]") return;
      open_.pop_back();
      is_at_command_ = true;
    } else if (wants_in_ && word == "in" && awaits("esac")) {
      wants_in_ = false;
      is_at_pattern_ = is_at_command_ = true;
    } else if (!is_at_command) {
      return;
    } else if (is_in(Kind::block) && awaits(word)) {
      open_.pop_back();
      is_at_pattern_ = false;
      is_at_command_ = true;
    } else if (!is_at_pattern_) {
      read_opening_keyword(word);
    }
  }

  void read_opening_keyword(std::string_view word) {
    const auto is_one_of = [&](std::string_view words) {
      const auto all = text::split(words, ' ');
      return std::find(all.begin(), all.end(), word) != all.end();
    };
    const auto depth = open_.size();
    if (word == "if") open_.push_back({Kind::block, "fi"});
    if (word == "{") open_.push_back({Kind::block, "}"});
    if (word == "[[") open_.push_back({Kind::test, "]]"});
    if (word == "case") open_.push_back({Kind::block, "esac"});
    if (is_one_of("for select while until")) open_.push_back({Kind::block, "done"});
    wants_in_ = wants_in_ || word == "case";
    is_unchecked_ = is_unchecked_ || word == "!" || (open_.size() > depth && word != "[[");
    if (word == "function") {
      skip_blanks();
      skip(rest_.find_first_of(word_ends));
      wants_command_ = true;
    }
    if (word == "time") take(" -p");
    if (is_one_of("if then elif else while until do { ! time coproc function")) start_command();
  }

  std::string_view rest_;
  std::vector<Open> open_;
  std::deque<HereDocument> documents_;
  /// From this depth of `open_` on, no word is a keyword.
  std::size_t words_only_depth_ = std::string_view::npos;
  /// The end of the word that stands right before a parenthesis.
  char last_character_ = 0;
  bool is_in_document_ = false;
  bool is_in_word_ = false;
  bool is_at_command_ = true;
  /// In a `case`: whether its `in` is still to come, and whether a pattern comes next.
  bool wants_in_ = false;
  bool is_at_pattern_ = false;
  /// A command must follow, as after `&&`, `|` or a function's name.
  bool wants_command_ = false;
  bool is_line_joined_ = false;
  bool is_unchecked_ = false;
};

}  // namespace hpclaunch::script
