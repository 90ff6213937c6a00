// Finds the lines that a metric's regex misses by accident. Were they skipped, an earlier and
// better value would be judged in their place. A line that matched shows what they look like.
#pragma once

#include <re2/re2.h>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "verdict/metrics/metric_regex.hpp"

namespace hpclaunch::metrics {

struct MissedLine {
  /// The value found. Its `problem` is about the whole line, unless `is_about_number`.
  Reading reading;
  bool is_about_number = false;
  /// The program left the metric out, so a later value makes up for it under any reduction.
  bool is_left_out = false;
};

class MissedLines {
 public:
  explicit MissedLines(const MetricRegex& regex) : regex_(regex) {}

  /// Takes a line that matched as the example.
  void learn(std::string_view line, const Reading& reading);
  /// For a line that did not match. Nothing when it is unlike the example, or left out on purpose.
  std::optional<MissedLine> check(std::string_view line, std::size_t non_finite_words);

 private:
  void study_example();
  [[nodiscard]] std::optional<MissedLine> with_same_label(std::string_view line) const;
  std::optional<MissedLine> with_same_words(std::string_view line, std::size_t non_finite_words);

  const MetricRegex& regex_;
  std::string example_;
  Reading value_;
  /// The members below are worked out from the example only when a line is checked against it.
  bool is_studied_ = true;

  /// The numbers and runs of spaces in the example's match, and which of them is the value.
  std::vector<Span> fields_;
  std::size_t value_field_ = 0;
  /// Finds the match's text with any such fields, and has a group for each. May be null.
  const RE2* shape_ = nullptr;
  std::map<std::string, RE2> shapes_;
  /// The match's longest word, which is quicker to look for.
  std::string_view keyword_;

  /// The example's letters: before the match, from there to the value, and after the value.
  std::string lead_;
  std::string label_;
  std::string rest_;
  /// How much of `rest_` is the value's unit, and how much is in the match.
  std::size_t unit_size_ = 0;
  std::size_t matched_rest_size_ = 0;

  std::size_t matches_ = 0;
  bool was_left_out_ = false;
  /// The program prints the metric on only some of its lines, as with a validation loss.
  bool is_occasional_ = false;
  /// Of the line being checked. A member, so that its memory is used again.
  std::string letters_;
};

}  // namespace hpclaunch::metrics
