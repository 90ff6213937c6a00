#include "gitlab/expression.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/strings.hpp"
#include "model/diagnostics.hpp"

namespace hpclaunch::gitlab {
namespace {

using Kind = Expression::Kind;

constexpr int most_tokens = 200;

std::shared_ptr<const RE2> compile_pattern(std::string_view pattern, std::string_view flags) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(1 << 20);
  return std::make_shared<RE2>(
      flags.empty() ? std::string(pattern) : fmt::format("(?{}){}", flags, pattern), options);
}

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view text) : rest_(text) {}

  Expression parse() {
    auto result = either();
    if (!text::trim(rest_).empty()) refuse("&&, || or the end");
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    throw InputError(fmt::format("this condition needs {} {}", expected,
                                 rest_.empty() ? "at its end" : "before " + in_quotes(rest_)));
  }

  bool take(std::string_view token) {
    rest_ = text::trim(rest_);
    if (!rest_.starts_with(token)) return false;
    if (++tokens_ > most_tokens) {
      throw InputError(
          fmt::format("this condition has more than {} parts; split the rule", most_tokens));
    }
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string take_prefix(std::size_t length) {
    std::string prefix(rest_.substr(0, length));
    rest_.remove_prefix(prefix.size());
    return prefix;
  }

  static Expression combine(Kind kind, Expression left, std::optional<Expression> right = {}) {
    Expression result{.kind = kind};
    result.operands.push_back(std::move(left));
    if (right) result.operands.push_back(std::move(*right));
    return result;
  }

  Expression either() {
    auto left = both();
    while (take("||")) left = combine(Kind::either, std::move(left), both());
    return left;
  }

  Expression both() {
    auto left = comparison();
    while (take("&&")) left = combine(Kind::both, std::move(left), comparison());
    return left;
  }

  Expression comparison() {
    auto left = operand();
    for (const std::string_view sign : {"==", "!=", "=~", "!~"}) {
      if (!take(sign)) continue;
      auto test =
          combine(sign[1] == '=' ? Kind::equals : Kind::matches, std::move(left), operand());
      if (sign[0] == '!') return combine(Kind::negation, std::move(test));
      return test;
    }
    return left;
  }

  Expression operand() {
    if (take("!")) return combine(Kind::negation, operand());
    if (take("(")) {
      auto inside = either();
      if (!take(")")) refuse("a closing parenthesis");
      return inside;
    }
    if (take("$")) {
      auto name = take_prefix(rest_.find_first_not_of(
          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
      if (name.empty()) refuse("a variable's name, with no braces,");
      return {Kind::variable, std::move(name)};
    }
    for (const std::string_view quote : {"\"", "'"}) {
      if (!take(quote)) continue;
      auto text = take_prefix(rest_.find(quote));
      if (!take(quote)) refuse("a closing quote");
      return {Kind::text, std::move(text)};
    }
    if (take("/")) return pattern();
    if (take("null") || take("false")) return {Kind::null};
    if (take("true")) return {Kind::text, "true"};
    refuse("a $VARIABLE, a \"text\", a /pattern/ or null");
  }

  Expression pattern() {
    std::size_t end = 0;
    while (end < rest_.size() && rest_[end] != '/') end += rest_[end] == '\\' ? 2 : 1;
    auto text = take_prefix(end);
    if (!take("/")) refuse("the slash that ends its pattern");
    auto regex = compile_pattern(text, take_prefix(rest_.find_first_not_of("ismU")));
    if (!regex->ok()) {
      throw InputError(fmt::format("the pattern {} is not valid RE2 syntax: {}", in_quotes(text),
                                   in_quotes(regex->error())));
    }
    return {Kind::pattern, std::move(text), std::move(regex)};
  }

  std::string_view rest_;
  int tokens_ = 0;
};

std::optional<std::string> value_of(const Expression& expression, const Lookup& lookup) {
  if (expression.kind == Kind::variable) return lookup(expression.text);
  if (expression.kind == Kind::text || expression.kind == Kind::pattern) return expression.text;
  if (expression.kind == Kind::null || !holds(expression, lookup)) return std::nullopt;
  return "true";
}

bool matches(const std::string& text, const Expression& pattern, const Lookup& lookup) {
  if (pattern.regex) return RE2::PartialMatch(text, *pattern.regex);
  const auto value = value_of(pattern, lookup);
  if (!value) return false;
  // A variable may hold a /pattern/. If it holds other text, GitLab tests whether that text
  // contains the left side.
  const auto close = value->rfind('/');
  if (!value->starts_with('/') || close == 0 ||
      value->find_first_not_of("ismU", close + 1) != std::string::npos) {
    return text::contains(*value, text);
  }
  return RE2::PartialMatch(text,
                           *compile_pattern(value->substr(1, close - 1), value->substr(close + 1)));
}

std::vector<std::string> words_matching(const Expression& pattern) {
  static const RE2 word(R"(([\w./-]+))");
  const auto unescaped = text::replace_all(text::replace_all(pattern.text, "\\/", "/"), "\\.", ".");
  re2::StringPiece rest(unescaped);
  std::vector<std::string> words;
  for (std::string found; words.size() < 16 && RE2::FindAndConsume(&rest, word, &found);) {
    if (RE2::PartialMatch(found, *pattern.regex)) words.push_back(found);
  }
  return words;
}

void gather_settings(const Expression& expression, std::vector<Setting>& settings) {
  const auto add = [&](const Setting& setting) {
    if (std::find(settings.begin(), settings.end(), setting) == settings.end())
      settings.push_back(setting);
  };
  if (expression.kind == Kind::variable) add({expression.text, "1"});
  if (expression.kind != Kind::equals && expression.kind != Kind::matches) {
    for (const auto& operand : expression.operands) gather_settings(operand, settings);
    return;
  }
  for (const std::size_t side : {0, 1}) {
    const auto& variable = expression.operands[side];
    const auto& other = expression.operands[1 - side];
    if (variable.kind != Kind::variable) {
      gather_settings(variable, settings);
    } else if (other.kind == Kind::text && !other.text.empty()) {
      add({variable.text, other.text});
    } else if (other.regex) {
      const auto words = words_matching(other);
      for (const auto& word : words) add({variable.text, word});
      if (words.empty()) add({variable.text, "1"});
    } else {
      add({variable.text, "1"});
    }
  }
}

}  // namespace

Expression parse_expression(std::string_view text) { return ExpressionParser(text).parse(); }

bool holds(const Expression& expression, const Lookup& lookup) {
  const auto& operands = expression.operands;
  switch (expression.kind) {
    case Kind::negation:
      return !holds(operands[0], lookup);
    case Kind::both:
      return holds(operands[0], lookup) && holds(operands[1], lookup);
    case Kind::either:
      return holds(operands[0], lookup) || holds(operands[1], lookup);
    case Kind::equals:
      return value_of(operands[0], lookup) == value_of(operands[1], lookup);
    case Kind::matches:
      return matches(value_of(operands[0], lookup).value_or(""), operands[1], lookup);
    default:
      return !text::trim(value_of(expression, lookup).value_or("")).empty();
  }
}

std::vector<Setting> settings_tested_by(const Expression& expression) {
  std::vector<Setting> settings;
  gather_settings(expression, settings);
  return settings;
}

}  // namespace hpclaunch::gitlab
