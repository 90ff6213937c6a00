// Pipelines that are not valid, or too large.
#include <fmt/format.h>

#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

using ImportRefusal = Checkout;

/// Lines 1 to `count` of a pattern in which `{0}` is the line's number and `{1}` the one before.
std::string chain(int count, std::string_view pattern) {
  std::string lines;
  for (int i = 1; i <= count; ++i) lines += fmt::format(fmt::runtime(pattern), i, i - 1);
  return lines;
}

TEST_F(ImportRefusal, CirclesAreNamed) {
  write("a.yml", "include: b.yml");
  write("b.yml", "include: a.yml");
  EXPECT_THAT(refusal_of("include: a.yml"), NoteAt("b.yml:1", "a.yml -> b.yml -> a.yml"));
  EXPECT_THAT(refusal_of(".a: {extends: .b}\n.b: {extends: .a}"),
              NoteAt(".gitlab-ci.yml:2", ".a -> .b -> .a"));
  EXPECT_THAT(refusal_of("a: {extends: .cluster, variables: {A: $B, B: $A}}"),
              NoteAt(".gitlab-ci.yml:1", "A -> B -> A"));
  EXPECT_THAT(refusal_of(".a: {x: [!reference [.a, x]]}"),
              NoteAt(".gitlab-ci.yml:1", "leads back"));
}

TEST_F(ImportRefusal, MistakesNameTheirPlace) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"extends: .clutser", "did you mean \".cluster\""},
      {"needs: [absent]", "no job \"absent\""},
      {"needs: [{artifacts: true}]", "names no job"},
      {"script: !reference [.absent, script]", "nothing at \".absent, script\""},
      {"rules: [{if: $A = 1}]", "before \"= 1\""},
      {"parallel: 0", "1 to 200 jobs"},
      {"parallel: {matrix: [{A: []}]}", "1 to 200 jobs"},
      {"allow_failure: maybe", "true or false"},
      {"script: \"make", "quote is not closed"},
      {"script: !shell make", "as a tag"}};
  for (const auto& [line, words] : mistakes) {
    EXPECT_THAT(refusal_of("test:\n  variables: {TEST_CMD: run.sub}\n  " + line),
                NoteAt(".gitlab-ci.yml:3", words));
  }
  EXPECT_THAT(refusal_of("a: {extends: .cluster, parallel: {matrix: [{N: [1, 1]}]}}"),
              NoteAt(".gitlab-ci.yml:1", "named \"a/N=1\""));
  EXPECT_THAT(refusal_of("include: ../outside.yml"),
              NoteAt(".gitlab-ci.yml:1", "outside the repository"));
  EXPECT_THAT(refusal_of("a: {}\n---\nb: {}"), NoteAt(".gitlab-ci.yml:2", "first document"));
}

TEST_F(ImportRefusal, ASuiteWithNoJobIsNeverWritten) {
  EXPECT_THAT(refusal_of("build: {script: make}"), HasSubstr("no job sets TEST_CMD"));
  EXPECT_THAT(refusal_of("a: {extends: .cluster, when: never}"),
              AllOf(HasSubstr("Left out: a"), HasSubstr("every cluster job")));
}

TEST_F(ImportRefusal, AMappingNamesKeysAndVariables) {
  options.mapping = {{"node", "N"}, {"account", "$A"}};
  EXPECT_THAT(refusal_of(""), AllOf(HasSubstr("did you mean \"nodes\""), HasSubstr("with no $")));
}

TEST_F(ImportRefusal, ExtendsGoesElevenLevelsDeep) {
  import("test: {extends: .b9}\n.b0: {extends: .cluster}\n" +
         chain(9, ".b{0}: {{extends: .b{1}}}\n"));
  EXPECT_THAT(names(), ElementsAre("test"));
  EXPECT_THAT(refusal_of(".b0: {}\n" + chain(12, ".b{0}: {{extends: .b{1}}}\n")),
              NoteAt(".gitlab-ci.yml:13", "11 levels"));
}

TEST_F(ImportRefusal, ReadingStopsBeforeItFillsTheMemory) {
  EXPECT_THAT(refusal_of("a: b\n" + std::string(1'100'000, '[')),
              NoteAt(".gitlab-ci.yml:1", "1000000 brackets"));
  EXPECT_THAT(refusal_of(chain(2000, "k{0}: !tag a\n") + "last: \"open"),
              AllOf(HasSubstr("more mistakes"), Not(HasSubstr("quote is not closed"))));
}

TEST_F(ImportRefusal, TheListOfWhatIsDroppedIsNeverCutShort) {
  import("test:\n  extends: .cluster\n" + chain(300, "  key{0}: a\n"));
  EXPECT_EQ(notes().size(), 300);
}

TEST_F(ImportRefusal, GrowthIsBounded) {
  write("empty.yml", "");
  EXPECT_THAT(refusal_of("include:\n" + chain(151, "- empty.yml\n")),
              NoteAt(".gitlab-ci.yml:152", "150 files"));
  EXPECT_THAT(
      refusal_of(".b0: {x: " + std::string(100'000, 'a') + "}\n" +
                 chain(40, ".b{0}: {{x: [!reference [.b{1}, x], !reference [.b{1}, x]]}}\n")),
      HasSubstr("written out in full"));
  EXPECT_THAT(refusal_of("test: {extends: .cluster, variables: {CONT: $V40}}\nvariables:\n  V0: " +
                         std::string(10'000, 'a') + "\n" + chain(40, "  V{0}: $V{1}$V{1}\n")),
              NoteAt(".gitlab-ci.yml:1", "1 MiB"));
  EXPECT_THAT(refusal_of("variables:\n" + chain(200, "  V{0}: $V{1}\n")), HasSubstr("100 deep"));
  EXPECT_THAT(refusal_of(chain(51, "j{0}: {{extends: .cluster, parallel: 200}}\n")),
              NoteAt(".gitlab-ci.yml:51", "10000 cluster jobs"));
}

}  // namespace
}  // namespace hpclaunch::test
