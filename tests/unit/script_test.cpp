#include "script/template.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

const std::filesystem::path golden = HPCLAUNCH_SOURCE_DIR "/tests/unit/golden";

// After a deliberate change: hpclaunch render suite.yaml --cluster C.yaml --out C, in that folder.
TEST(Golden, ScriptsAreAsRecorded) {
  for (const std::string name : {"pyxis"}) {
    const auto cluster = load_cluster(golden / (name + ".yaml"));
    const auto scripts = render(make_plan(load_suite(golden / "suite.yaml", cluster), cluster));
    ASSERT_GE(scripts.size(), 4);
    for (const auto& script : scripts)
      EXPECT_EQ(script.text, read_file(golden / name / script.file_name));
  }
}

using Rendering = Files;

TEST_F(Rendering, RefusesOnlyWhatADirectiveCannotCarry) {
  const auto planned = plan("jobs: {a: {command: x, comment: \"two\\nlines\"}}");
  EXPECT_THAT(error_of([&] { render(planned); }),
              HasSubstr("suite.yaml:1:33: error: a #SBATCH line cannot carry"));
}

TEST_F(Rendering, AScriptCannotEndItsOwnHereDocument) {
  write_file(folder / "s.sh",
             "#!/usr/bin/env sh\ncat <<END_OF_SCRIPT\n$0\nEND_OF_SCRIPT\necho '{{x}}'");
  const auto text = render(plan("jobs: {a: {script: s.sh}}")).at(0).text;
  EXPECT_EQ(local_host()->run({.argv = {"bash", "-c", text}}).out, "/dev/fd/9\n{{x}}\n");
}

std::string expand(std::string_view source) {
  return script::render_template("t", {{"t", {source}}, {"part", {"<{{a}}>"}}},
                                 {{"a", "{{none}}&&"}, {"none", ""}});
}

TEST(Templates, InsertValuesUntouched) {
  EXPECT_EQ(expand("{{ a }} ${{{none}}} {{> part}}"), "{{none}}&& ${} <{{none}}&&>");
  EXPECT_EQ(expand("1\n{{#none}}\n2{{#a}}3{{/a}}\n{{/none}}\n{{#a}}\n4\n{{/a}}\n5"), "1\n4\n5");
}

TEST(Templates, AreStrict) {
  EXPECT_THAT(
      error_of([] { expand("x\n{{#none}} {{nome}}{{/none}}"); }),
      HasSubstr("t.sub:2:11: error: there is no variable \"nome\"; did you mean \"none\"?"));
  for (const char* broken : {"{{a", "{{#a}}", "{{/a}}", "{{> missing}}", "{{> t}}", "{{}}"}) {
    EXPECT_THROW(expand(broken), InputError) << broken;
  }
}

}  // namespace
}  // namespace hpclaunch::test
