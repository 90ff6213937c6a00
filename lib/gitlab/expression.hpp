// The conditions of GitLab's `rules: if`.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace re2 {
class RE2;
}

namespace hpclaunch::gitlab {

/// A variable's value, or none when it is not set.
using Lookup = std::function<std::optional<std::string>(const std::string& name)>;

struct Expression {
  enum class Kind { variable, text, pattern, null, negation, equals, matches, both, either };

  Kind kind = Kind::null;
  /// The name, the text, or the pattern without its slashes.
  std::string text{};
  std::shared_ptr<const re2::RE2> regex{};
  std::vector<Expression> operands{};
};

/// Throws `InputError`, with no place, for what GitLab would refuse.
Expression parse_expression(std::string_view text);

bool holds(const Expression& expression, const Lookup& lookup);

struct Setting {
  std::string name{};
  std::string value{};

  friend bool operator==(const Setting&, const Setting&) = default;
};

/// For each test of a variable, values that would be worth giving it: the text that it is compared
/// with, the words of a pattern that match that pattern, or `1`.
std::vector<Setting> settings_tested_by(const Expression& expression);

}  // namespace hpclaunch::gitlab
