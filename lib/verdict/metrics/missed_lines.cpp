#include "verdict/metrics/missed_lines.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "verdict/metrics/log_line.hpp"

namespace hpclaunch::metrics {
namespace {

/// These bound the work for each line.
constexpr std::size_t longest_example = 4096;
constexpr std::size_t most_shapes = 32;
constexpr std::size_t most_fields = 200;

constexpr std::string_view any_field =
    R"([+-]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d+(?:\.\d+)?|\.\d+)(?:[eEdD][+-]?\d+)?)"
    R"(|(?i:nan|inf(?:inity)?|none|null|nil|n/a)\b))";

/// The end of the number whose first digit is at `at`.
std::size_t end_of_number(std::string_view line, std::size_t at) {
  while (true) {
    while (is_digit(char_at(line, at))) ++at;
    const char next = char_at(line, at + 1);
    const bool is_exponent = (char_at(line, at) | 0x20) == 'e';
    const std::size_t link = is_exponent && (next == '+' || next == '-') ? 2 : 1;
    if ((!is_exponent && char_at(line, at) != '.') || !is_digit(char_at(line, at + link)))
      return at;
    at += link;
  }
}

/// Sets `letters` to those of `line`, without exponents, `nan` and `inf`. Gives up, with false, at
/// one that differs from `lead`.
bool letters_of(std::string_view line, std::string& letters, std::string_view lead = {}) {
  letters.clear();
  for (std::size_t at = 0; at < line.size();) {
    if (!is_letter(line[at])) {
      at = is_digit(line[at]) ? end_of_number(line, at) : at + 1;
      continue;
    }
    const auto begin = at;
    while (is_letter(char_at(line, at))) ++at;
    const auto word = line.substr(begin, at - begin);
    if (is_one_of(word, {"nan", "inf"})) continue;
    const auto due = lead.substr(std::min(letters.size(), lead.size()), word.size());
    if (!word.starts_with(due)) return false;
    letters += word;
  }
  return letters.size() >= lead.size();
}

bool is_subsequence(std::string_view part, std::string_view whole) {
  for (const char c : whole) {
    if (part.starts_with(c)) part.remove_prefix(1);
  }
  return part.empty();
}

/// Whether the units differ only by a prefix, or as `it/s` from `s/it`. Both are letters alone.
bool is_rescaled(std::string_view unit, std::string_view other) {
  if (unit == other || unit.empty() || other.empty()) return false;
  const auto base = [](std::string_view name) {
    if (name.size() > 1 && text::contains("kKMGTmun", name.substr(0, 1)))
      name.remove_prefix(name.size() > 2 && name[1] == 'i' ? 2 : 1);
    return name;
  };
  return base(unit) == base(other) ||
         (unit.size() == other.size() && text::contains(fmt::format("{0}{0}", unit), other));
}

bool is_plain_number(std::string_view field) {
  return field.find_first_not_of("0123456789.") == std::string_view::npos;
}

}  // namespace

void MissedLines::learn(std::string_view line, const Reading& reading) {
  ++matches_;
  is_occasional_ = is_occasional_ || was_left_out_;
  if (line.size() > longest_example) return;
  // Most lines differ from the last example only in their digits, so its pattern need not be
  // rebuilt.
  const auto differs = [&](std::size_t at) {
    return bit(line[at] != example_[at]) &
           ((bit(is_digit(line[at])) & bit(is_digit(example_[at]))) ^ 1U);
  };
  if (line.size() == example_.size() && reading.begin == value_.begin &&
      reading.match_begin == value_.match_begin && reading.match_end == value_.match_end &&
      !any_index(line.size(), differs))
    return;
  example_ = line;
  value_ = reading;
  is_studied_ = false;
}

void MissedLines::study_example() {
  is_studied_ = true;
  const std::string_view line = example_;
  const auto begin = std::min(value_.match_begin, value_.begin);
  const auto end = std::min(std::max(value_.match_end, value_.end), line.size());
  const auto value_end = std::min(value_.end, end);

  letters_of(line.substr(0, begin), lead_);
  letters_of(line.substr(begin, value_.begin - begin), label_);
  letters_of(line.substr(value_end, end - value_end), rest_);
  matched_rest_size_ = rest_.size();
  auto unit_end = value_end + (char_at(line, value_end) == ' ' ? 1 : 0);
  while (is_letter(char_at(line, unit_end)) || char_at(line, unit_end) == '/') ++unit_end;
  letters_of(line.substr(value_end, unit_end - value_end), rest_);
  unit_size_ = rest_.size();
  letters_of(line.substr(value_end), rest_);

  // In the outline, a line feed stands for the value and a carriage return for another number.
  std::string outline;
  fields_.clear();
  keyword_ = {};
  for (auto at = begin; at < end;) {
    const auto start = at;
    if (at == value_.begin) {
      value_field_ = fields_.size();
      at = std::max(value_end, at + 1);
      outline += '\n';
    } else if (is_digit(line[at])) {
      at = end_of_number(line.substr(0, at < value_.begin ? value_.begin : line.size()), at);
      outline += '\r';
    } else if (line[at] == ' ') {
      while (at < end && at != value_.begin && line[at] == ' ') ++at;
      // Spaces at the edge of the match must stay exact, since they may be what tells `loss` from
      // `val/loss`.
      if (start == begin || at == end) continue;
      outline += ' ';
    } else {
      ++at;
      while (at < end && at != value_.begin && is_letter(line[start]) && is_letter(line[at])) ++at;
      if (at - start > keyword_.size()) keyword_ = line.substr(start, at - start);
      outline += line.substr(start, at - start);
      continue;
    }
    fields_.push_back({start, at});
  }
  auto known = shapes_.find(outline);
  if (known == shapes_.end() && shapes_.size() < most_shapes && fields_.size() <= most_fields) {
    std::string pattern;
    for (std::size_t at = 0; at < outline.size(); ++at) {
      if (outline[at] == '\n') {
        // As in `tensor(1.5, device='cuda:0')`.
        pattern += fmt::format(R"(({0}|[a-zA-Z][\w.]*\(\[*{0}[^()]*\)|\[{0}\]))", any_field);
      } else if (outline[at] == '\r') {
        pattern += fmt::format("({})", any_field);
      } else if (outline[at] == ' ') {
        const char before = char_at(outline, at - 1);
        pattern += before == ':' || before == '=' ? R"((\s*))" : R"((\s+))";
      } else {
        pattern += RE2::QuoteMeta(outline.substr(at, 1));
      }
    }
    known = shapes_.try_emplace(outline, pattern, RE2::Quiet).first;
  }
  shape_ = known != shapes_.end() && known->second.ok() ? &known->second : nullptr;
}

/// Gives the line the example's value, padding and forms of numbers. If the regex then matches,
/// only those kept it from matching.
std::optional<MissedLine> MissedLines::with_same_label(std::string_view line) const {
  if (shape_ == nullptr || keyword_.empty() || line.find(keyword_) == std::string_view::npos)
    return std::nullopt;
  std::vector<re2::StringPiece> groups(fields_.size() + 1);
  if (!shape_->Match({line.data(), line.size()}, 0, line.size(), RE2::UNANCHORED, groups.data(),
                     static_cast<int>(groups.size())))
    return std::nullopt;
  std::string mended;
  Span place;
  std::size_t mended_place = 0;
  std::size_t copied = 0;
  bool other_field_is_word = false;
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const std::string_view own(groups[i + 1].data(), groups[i + 1].size());
    const auto usual =
        std::string_view(example_).substr(fields_[i].begin, fields_[i].end - fields_[i].begin);
    const auto begin = static_cast<std::size_t>(own.data() - line.data());
    mended += line.substr(copied, begin - copied);
    copied = begin + own.size();
    if (i == value_field_) {
      place = {begin, copied};
      mended_place = mended.size();
    }
    // The regex may pick its lines by a number, such as a step or a rank.
    const bool is_word = !own.empty() && is_letter(own.back());
    const bool may_pick = i != value_field_ && usual[0] != ' ' && !is_word &&
                          ((is_plain_number(own) && is_plain_number(usual)) ||
                           text::contains(text::replace_all(regex_.pattern(), "\\", ""), usual));
    other_field_is_word = other_field_is_word || (is_word && i != value_field_);
    mended += may_pick ? own : usual;
  }
  mended += line.substr(copied);
  std::vector<Reading> readings;
  regex_.read(mended, {}, readings);
  if (std::none_of(readings.begin(), readings.end(),
                   [&](const Reading& one) { return one.begin == mended_place; }))
    return std::nullopt;

  static const RE2 inner(fmt::format(R"((?:[a-zA-Z][\w.]*\()?\[*({}))", any_field));
  auto number = find_capture(inner, line, place.begin, place.end);
  if (!number || is_date_or_time(line, number->end)) return std::nullopt;
  number->match_begin = number->begin;
  number->match_end = number->end;
  auto reading = read_whole_number(*number);
  if (!find_non_finite_words(line.substr(number->begin, number->end - number->begin)).empty())
    return MissedLine{reading, true};
  // With no label, as in `([0-9.]+) s`, a number on a line of another kind is not the metric.
  if (std::string letters; label_.empty() && !letters_of(line, letters, lead_)) return std::nullopt;
  if (label_.empty() && lead_.empty() && is_plain_number(line.substr(place.begin, 1)) &&
      (place.begin > 0) != (value_.begin > 0))
    return std::nullopt;
  if (is_letter(line[number->begin])) {
    reading.problem = "has no number there";
  } else if (!reading.problem.empty()) {
    return MissedLine{reading, true};
  } else if (other_field_is_word) {
    reading.problem = "has no finite number in another field that the regex asks for";
  }
  return MissedLine{reading};
}

/// The line has the example's words, but for the metric's own or its unit.
std::optional<MissedLine> MissedLines::with_same_words(std::string_view line,
                                                       std::size_t non_finite_words) {
  constexpr std::size_t fewest_letters = 12;
  if (line.size() > 2 * example_.size() || !letters_of(line, letters_, lead_)) return std::nullopt;
  const auto own = std::string_view(letters_).substr(lead_.size());
  const std::string_view rest = rest_;
  const auto after_unit = rest.substr(unit_size_);
  if (matched_rest_size_ > 0 && own.size() > label_.size() + after_unit.size() &&
      own.starts_with(label_) && own.ends_with(after_unit) &&
      is_rescaled(rest.substr(0, unit_size_),
                  own.substr(label_.size(), own.size() - label_.size() - after_unit.size()))) {
    // Retry with the example's unit. If the regex still fails, it leaves the line out on purpose,
    // as by step or rank.
    static const RE2 unit(R"(\d ?([a-zA-Z][a-zA-Z/]*))");
    const auto usual = find_capture(unit, example_, value_.begin, example_.size());
    for (std::size_t from = 0; const auto found = find_capture(unit, line, from, line.size());) {
      from = found->end;
      if (!usual) break;
      std::string mended(line);
      mended.replace(found->begin, found->end - found->begin, example_, usual->begin,
                     usual->end - usual->begin);
      std::vector<Reading> readings;
      regex_.read(mended, {}, readings);
      if (!readings.empty())
        return MissedLine{{readings[0].begin, readings[0].end, 0, "has it in another unit"}};
    }
  }
  const auto tail = rest.substr(std::min(matched_rest_size_, rest.size()));
  if (label_.empty() || letters_.size() < fewest_letters || 2 * own.size() < tail.size() ||
      text::contains(own, label_) || !is_subsequence(own, tail))
    return std::nullopt;
  was_left_out_ = true;
  const bool has_diverged = non_finite_words > find_non_finite_words(example_).size();
  if (!has_diverged && (is_occasional_ || matches_ < 2)) return std::nullopt;
  return MissedLine{{0, 0, 0, "leaves it out"}, false, true};
}

std::optional<MissedLine> MissedLines::check(std::string_view line, std::size_t non_finite_words) {
  if (example_.empty()) return std::nullopt;
  if (!is_studied_) study_example();
  if (auto missed = with_same_label(line)) return missed;
  return with_same_words(line, non_finite_words);
}

}  // namespace hpclaunch::metrics
