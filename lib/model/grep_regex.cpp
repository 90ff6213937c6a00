#include "model/grep_regex.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch {
namespace {

/// POSIX's least RE_DUP_MAX. grep also gets slow beyond it.
constexpr int most_grep_repeats = 255;
constexpr std::string_view any_wide_character =
    "[\xC2-\xDF][\x80-\xBF]|[\xE0-\xEF][\x80-\xBF]{2}|[\xF0-\xF4][\x80-\xBF]{3}";
/// The guard gives grep no line with this byte.
constexpr std::string_view no_character = "\x01";

/// An ERE for any one of these ASCII characters, which are in order.
std::string any_character_of(std::string set) {
  if (set.empty()) return std::string(no_character);
  if (set.size() == 1) return text::contains(R"(\.[()*+?{|^$)", set) ? "\\" + set : set;
  // In brackets nothing can be escaped, so three characters have places of their own.
  const auto take = [&](char c) { return std::erase(set, c) > 0 ? std::string(1, c) : ""; };
  const auto bracket = take(']');
  const auto dash = take('-');
  const auto caret = take('^');
  return bracket.empty() ? fmt::format("[{}{}{}]", dash, set, caret)
                         : fmt::format("[]{}{}{}]", set, caret, dash);
}

/// Copies the regex's structure, and spells out each part that stands for one character. RE2 itself
/// says which characters those are.
class GrepTranslator {
 public:
  explicit GrepTranslator(std::string_view pattern) : rest_(pattern.data(), pattern.size()) {}

  std::string translate() {
    while (!rest_.empty()) take_part();
    return std::move(out_);
  }

 private:
  template <class... Groups>
  bool take(const RE2& form, Groups*... groups) {
    return RE2::Consume(&rest_, form, groups...);
  }

  [[noreturn]] static void refuse(std::string_view part, std::string_view fix) {
    throw InputError(fmt::format("{}; {}", in_quotes(part), fix));
  }

  void take_part() {
    static const RE2 group(R"(\((?:\?P?<\w+>|\?([a-zA-Z-]*)([:)]))?)");
    static const RE2 repeat(R"(([*+?]|\{(0|[1-9]\d{0,3})(?:,(0|[1-9]\d{0,3})?)?\})\??)");
    static const RE2 anchor(R"((\^|\$|\\[AzbB]))");
    static const RE2 quoted(R"((?s)\\Q(.*?)(?:\\E|$))");
    static const RE2 character(
        R"((?s)(\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]\\])*\]|\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\.|.))");
    std::string part;
    std::string first;
    std::string second;
    if (take(group, &first, &second)) {
      open_group(first, second != ")");
    } else if (take(repeat, &part, &first, &second)) {
      add_repeat(part,
                 static_cast<int>(text::parse_digits(second.empty() ? first : second).value_or(1)));
    } else if (take(anchor, &part)) {
      out_ += part == "\\A" ? "^" : part == "\\z" ? "$" : part;
      note_part(true);
    } else if (take(quoted, &part)) {
      static const RE2 any("(?s)(.)");
      for (re2::StringPiece letters(part); RE2::Consume(&letters, any, &first);)
        add_character(first.size() == 1 ? RE2::QuoteMeta(first) : first);
    } else if (!take(character, &part)) {
      refuse({rest_.data(), rest_.size()}, "write it in UTF-8");
    } else if (part == "|") {
      out_ += part;
    } else if (part == ")" && groups_.size() > 1) {
      out_ += part;
      const auto closed = groups_.back();
      groups_.pop_back();
      note_part(closed.has_anchor, closed.repeats);
    } else {
      add_character(part);
    }
  }

  void open_group(const std::string& flags, bool is_group) {
    if (is_group) {
      out_ += '(';
      groups_.push_back({.ignores_case = groups_.back().ignores_case});
    }
    // The other flags are about line breaks and greed, which do not decide whether a line matches.
    if (const auto at = flags.rfind('i'); at != std::string::npos)
      groups_.back().ignores_case = at < flags.find('-');
  }

  void note_part(bool has_anchor, int repeats = 1) {
    last_ = {.has_anchor = has_anchor, .repeats = repeats};
    groups_.back().has_anchor = groups_.back().has_anchor || has_anchor;
    groups_.back().repeats = std::max(groups_.back().repeats, repeats);
  }

  void add_repeat(const std::string& repeat, int count) {
    // glibc's regex mismatches a repeated part that holds an anchor.
    if (last_.has_anchor && (repeat != "?" || !out_.ends_with(')')))
      refuse(repeat, R"(do not repeat a part that holds ^, $ or \b)");
    note_part(last_.has_anchor, last_.repeats * std::max(count, 1));
    if (last_.repeats > most_grep_repeats)
      refuse(repeat,
             fmt::format("repeat a part at most {} times, or use * or +", most_grep_repeats));
    out_ += repeat;
  }

  void add_character(const std::string& part) {
    static const RE2 is_wide(R"([^\x00-\x7F])");
    static const RE2 goes_beyond_ascii(
        R"((?s)(?:\\.|[^\\])*?(?:[^\x00-\x7F]|\\[pPC]|\\x[89a-fA-F]|\\x\{0*(?:[89a-fA-F]\w|[1-9a-fA-F]\w\w)|\\[2-7][0-7]{2}).*)");
    note_part(false);
    if (RE2::FullMatch(part, is_wide)) {
      out_ += "(" + part + ")";
      return;
    }
    const RE2 regex((groups_.back().ignores_case ? "(?i)" : "") + part, RE2::Quiet);
    if (!regex.ok() || RE2::FullMatch(part, goes_beyond_ascii))
      refuse(part, "write characters outside ASCII as they are, with | between them");
    std::string set;
    for (int byte = 3; byte < 0x80; ++byte) {
      const std::string one(1, static_cast<char>(byte));
      if (one != "\n" && one != "\r" && RE2::FullMatch(one, regex)) set += one;
    }
    // A part that is written in ASCII treats all other characters alike, but for U+017F and U+212A.
    const bool takes_wide = RE2::FullMatch("\u00e9", regex);
    out_ += takes_wide ? fmt::format("({}|{})", any_character_of(set), any_wide_character)
                       : any_character_of(set);
  }

  struct Part {
    bool ignores_case = false;
    bool has_anchor = false;
    /// The product of the counts around its innermost part.
    int repeats = 1;
  };

  re2::StringPiece rest_;
  std::string out_;
  /// The whole regex, and the groups that are open.
  std::vector<Part> groups_{Part{}};
  Part last_;
};

}  // namespace

std::string grep_regex(std::string_view pattern) { return GrepTranslator(pattern).translate(); }

}  // namespace hpclaunch
