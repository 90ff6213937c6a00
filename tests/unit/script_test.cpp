#include "plan/script/job_templates.hpp"
#include "plan/script/template.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

const std::filesystem::path golden_folder = source_dir() + "/tests/unit/golden";

// After a deliberate change: hpclaunch render suite.yaml --cluster C.yaml --out C, in that folder.
TEST(Golden, ScriptsAreAsRecorded) {
  for (const std::string name : {"pyxis", "pyxis-cached", "apptainer", "described"}) {
    const auto cluster = load_cluster(golden_folder / (name + ".yaml"));
    const auto scripts =
        render(make_plan(load_suite(golden_folder / "suite.yaml", cluster), cluster));
    ASSERT_GE(scripts.size(), 4);
    for (const auto& script : scripts)
      EXPECT_EQ(script.text, read_file(golden_folder / name / script.file_name));
  }
}

using Rendering = Files;

TEST_F(Rendering, RefusesOnlyWhatADirectiveCannotCarry) {
  const auto planned = plan("jobs: {a: {command: x, comment: \"two\\nlines\"}}");
  EXPECT_THAT(error_of([&] { render(planned); }),
              HasSubstr("suite.yaml:1:33: error: a #SBATCH line cannot carry"));
}

TEST_F(Rendering, AScriptCannotEndItsOwnHereDocument) {
  write_file(
      folder / "s.sh",
      "#!/usr/bin/env sh\ncat <<END_OF_SCRIPT\n$(head -1 $0; rm $0)\nEND_OF_SCRIPT\necho '{{x}}'");
  const auto text = render(plan("jobs: {a: {script: s.sh}}")).at(0).text;
  EXPECT_EQ(local_host()->run({.argv = {"bash", "-c", text}}).out, "#!/usr/bin/env sh\n{{x}}\n");
}

std::string expand(std::string_view source) {
  return script::render_template("t", {{"t", {source}}, {"part", {"<{{a}}>"}}},
                                 {{"a", "{{none}}&&"}, {"none", ""}})
      .text;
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

TEST(Templates, TheManualListsEveryVariableAndNoOther) {
  const auto manual = read_file(source_dir() + "/docs/templates.md");
  const auto start = manual.find("## Variables");
  const auto section = manual.substr(start, manual.find("\n## ", start) - start);
  std::vector<std::string> listed;
  for (const auto line : text::lines(section)) {
    if (line.starts_with("| `")) listed.emplace_back(text::split(line, '`').at(1));
  }
  std::vector<std::string> known;
  for (const auto& entry : script::blank_values()) known.push_back(entry.first);
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(known));
}

using SiteTemplates = Files;

TEST_F(SiteTemplates, AJobsOwnLieOnTopOfTheClusters) {
  write_file(folder / "site/preamble.sub", "#!/bin/bash -l\n{{directives}}\n{{> extra}}");
  write_file(folder / "site/extra.sub", "{{#command}}echo site{{/command}}\n");
  write_file(folder / "site/command.sub", "{{> preamble}}\n\n{{> step}}");
  write_file(folder / "site/step.sub", "srun bash -c {{command}}");
  write_file(folder / "own.sub", "{{> preamble}}\nmpirun bash -c {{command}}\n");
  const auto scripts = render(
      plan("jobs: {a: {command: x}, b: {command: y, template: own.sub}, c: {workload: allreduce}}",
           cluster("defaults: {template: site}")));
  EXPECT_THAT(scripts.at(0).text,
              AllOf(HasSubstr("bash -l\n#SBATCH"), HasSubstr("echo site\n\nsrun")));
  EXPECT_THAT(scripts.at(1).text, testing::EndsWith("\necho site\nmpirun bash -c y\n"));
  EXPECT_THAT(scripts.at(2).text, AllOf(HasSubstr("bash -l\n#SBATCH"), Not(HasSubstr("site"))));
}

TEST_F(SiteTemplates, CopiesOfTheBuiltInOnesChangeNothing) {
  auto site = load_cluster(golden_folder / "pyxis-cached.yaml");
  site.defaults.templates =
      cluster("defaults: {template: '" + source_dir() + "/sub_templates'}").defaults.templates;
  for (const auto& script : render(make_plan(load_suite(golden_folder / "suite.yaml", site), site)))
    EXPECT_EQ(script.text, read_file(golden_folder / "pyxis-cached" / script.file_name));
}

TEST_F(SiteTemplates, ThatFeedAScriptThroughAPipeAreRefused) {
  write_file(folder / "s.sh", "true\n");
  write_file(folder / "own.sub",
             "{{> preamble}}\nexec {{interpreter}} /dev/fd/9 9<<'END'\n{{script}}\nEND\n");
  EXPECT_THAT(mistakes_in("jobs: {a: {script: s.sh, template: own.sub}}"),
              HasSubstr("through a pipe"));
}

TEST_F(SiteTemplates, ThatLoseAPartOfTheJobAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{{directives}}\n{{command}}", "suite.yaml:1:"},
      {"{{directives}}\n{{command}}", "does not start with #!/bin/bash"},
      {"#!/bin/sh\n{{directives}}\n{{command}}", "does not start with #!/bin/bash"},
      {"#!/bin/bash\n{{command}}", "leaves out {{directives}}"},
      {"#!/bin/bash\nset -e\n{{directives}}\n{{command}}", "where sbatch does not look"},
      {"#!/bin/bash\n {{directives}}\n{{command}}", "where sbatch does not look"},
      {"#!/bin/bash\n{{directives}}\n#SBATCH --wait\n{{command}}", "--wait cannot be used"},
      {"#!/bin/bash\n{{directives}}\n{{command}}", "leaves out {{exports}}"},
      {"{{> preamble}}\n{{#script}}{{command}}{{/script}}", "leaves out {{command}}"},
      {"{{> preamble}}\nsrun {{command}}", "leaves out {{container}}"},
      {"{{> preamble}}\n{{comand}}", "own.sub:2:1: error: there is no variable \"comand\""}};
  for (const auto& [source, message] : cases) {
    write_file(folder / "own.sub", source);
    EXPECT_THAT(
        mistakes_in("jobs: {a: {command: x, container: i, variables: {A: b}, template: own.sub}}"),
        HasSubstr(message));
  }
}

TEST_F(SiteTemplates, AFolderIsCheckedWhole) {
  const std::string suite = "jobs: {a: {command: x, template: site}}";
  write_file(folder / "site/preambel.sub", "x");
  EXPECT_THAT(mistakes_in(suite), AllOf(HasSubstr("site/preambel.sub:1:1: error: nothing uses"),
                                        HasSubstr("did you mean \"preamble\"?")));
  write_file(folder / "site/workload.sub", "{{> preambel}}{{progam}}");
  EXPECT_THAT(mistakes_in(suite), HasSubstr("site/workload.sub:1:15: error: there is no variable"));
}

}  // namespace
}  // namespace hpclaunch::test
