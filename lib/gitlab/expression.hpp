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
  /// By `kind`: the variable's name, the literal text, or the pattern without its slashes.
  std::string text{};
  std::shared_ptr<const re2::RE2> regex{};
  std::vector<Expression> operands{};
};

/// Throws `InputError`, without a location, for a condition that GitLab would refuse.
Expression parse_expression(std::string_view text);

bool holds(const Expression& expression, const Lookup& lookup);

/// A variable's value that a pipeline can be started with, such as `DAILY=1`.
struct Setting {
  std::string name{};
  std::string value{};

  friend bool operator==(const Setting&, const Setting&) = default;
};

/// Values that might make the condition true, for each variable in it: the text that the variable
/// is compared with, the words in a pattern that match that pattern, or `1`.
std::vector<Setting> settings_tested_by(const Expression& expression);

}  // namespace hpclaunch::gitlab
