#include "gitlab/expression.hpp"

#include <gtest/gtest.h>

#include <map>

#include "hpclaunch/error.hpp"

namespace hpclaunch::gitlab {
namespace {

bool evaluate(std::string_view condition) {
  const std::map<std::string, std::string> variables{
      {"A", "a"}, {"EMPTY", ""}, {"REF", "Release/1"}, {"PATTERN", "/^release/i"}};
  return holds(parse_expression(condition), [&](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

TEST(RuleCondition, Holds) {
  for (const char* condition :
       {"$A", "!$EMPTY", "$A == 'a'", "\"a\" == $A", "$A != 'b'", "$UNSET == null",
        "$EMPTY != null", "$EMPTY == ''", "$UNSET == $OTHER", R"($REF =~ /se\/1/)",
        "$REF =~ /^release/i", "$REF =~ $PATTERN", "$A !~ /b/", "$UNSET =~ /^$/",
        "$A || $UNSET && $EMPTY", " ( $A )\n&&\n!( $UNSET ) ", "'&&' == \"&&\""}) {
    EXPECT_TRUE(evaluate(condition)) << condition;
  }
}

TEST(RuleCondition, Fails) {
  for (const char* condition :
       {"$UNSET", "$EMPTY", "$A == 'A'", "$UNSET == ''", "$A == ' a'", "$REF =~ /^release/",
        "$A =~ $UNSET", "($A || $UNSET) && $EMPTY", "$A == '$A'"}) {
    EXPECT_FALSE(evaluate(condition)) << condition;
  }
}

TEST(RuleCondition, RefusesWhatGitLabRefuses) {
  for (const char* condition : {"", "${A}", "$A = 'a'", "$A == a", "$A == 'a", "($A", "$A)",
                                "$A &&", "$A =~ /(/", "$A =~ /(?=a)/", "$A =~ /a"}) {
    EXPECT_THROW(parse_expression(condition), InputError) << condition;
  }
  EXPECT_THROW(parse_expression(std::string(100'000, '(')), InputError);
}

}  // namespace
}  // namespace hpclaunch::gitlab
