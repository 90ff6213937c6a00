// Includes, matrices, needs and selection.
#include <fmt/format.h>

#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

using BigSuite = Files;

std::vector<std::string> names_in(const Suite& suite) {
  std::vector<std::string> names;
  names.reserve(suite.jobs.size());
  for (const auto& job : suite.jobs) names.push_back(job.name);
  return names;
}

TEST_F(BigSuite, IncludesMergeUnderTheFileThatNamesThem) {
  write_file(folder / "ci/base.yaml",
             "name: base\nvariables: {A: base, B: base}\njobs: {.gpu: {nodes: 2}, old: {script: "
             "s.sub, qos: q}}");
  write_file(folder / "ci/more.yaml",
             "include: base.yaml\nvariables: {B: more}\ndefaults: {comment: $A-$B}");
  write_file(folder / "ci/s.sub", "srun true");
  const auto suite = load(
      "include: [ci/more.yaml, ci/base.yaml]\njobs: {new: {extends: .gpu, command: x}, old: "
      "{nodes: 3}}");
  EXPECT_EQ(suite.name, "suite");
  ASSERT_THAT(names_in(suite), ElementsAre("old", "new"));
  EXPECT_EQ(suite.jobs[0].comment, "base-more");
  EXPECT_EQ(suite.jobs[0].nodes, 3);
  EXPECT_EQ(std::get<Script>(suite.jobs[0].body).text, "srun true");
  EXPECT_EQ(suite.jobs[1].nodes, 2);
  EXPECT_EQ(load("include: ci/base.yaml\njobs: {old: {command: x}}").jobs.at(0).qos, "q");

  write_file(folder / "s.sub", "srun other");
  EXPECT_THAT(mistakes_in("include: ci/base.yaml"), HasSubstr("could be s.sub or ci/s.sub"));
  write_file(folder / "ci/base.yaml", "include: ../suite.yaml\nnodes: 1");
  EXPECT_THAT(mistakes_in("include: [ci/more.yaml, gone.yaml]"),
              AllOf(HasSubstr("ci/base.yaml:1:10: error: files include each other in a circle: "
                              "suite.yaml -> more.yaml -> base.yaml -> suite.yaml"),
                    HasSubstr("ci/base.yaml:2:1: error: \"nodes\" is not a key"),
                    HasSubstr("suite.yaml:1:25: error: cannot read gone.yaml")));
}

TEST_F(BigSuite, AMatrixMakesAJobForEachCell) {
  const auto suite = load(R"(
variables: {note: plain}
jobs:
  bench:
    matrix:
      n: [2, 08]
      dtype: [f32, bf16]
      exclude: [{n: 2, dtype: bf16}]
      include: [{dtype: bf16, note: half}, {n: 14, dtype: f32}]
    nodes: $n
    comment: $note
    workload: allreduce
    options: {dtype: $dtype}
)",
                          {}, {.variables = {{"n", "99"}}});
  EXPECT_THAT(names_in(suite), ElementsAre("bench/n=2,dtype=f32", "bench/n=08,dtype=f32",
                                           "bench/n=08,dtype=bf16", "bench/n=14,dtype=f32"));
  EXPECT_EQ(suite.jobs.at(1).comment, "plain");
  EXPECT_EQ(suite.jobs.at(2).comment, "half");
  EXPECT_EQ(suite.jobs.at(2).nodes, 8);
  EXPECT_EQ(suite.jobs.at(2).options.at("dtype"), "bf16");
  EXPECT_EQ(suite.jobs.at(3).variables.at("n"), "14");
}

TEST_F(BigSuite, MistakesAreNamed) {
  std::string huge = "jobs: {a: {command: x, matrix: {";
  for (int i = 0; i < 20; ++i) huge += fmt::format("v{}: [1, 2, 3], ", i);
  const std::vector<std::pair<std::string, std::string>> cases{
      {huge + "}}}", "room for only 50000 more jobs"},
      {"jobs: {a: {command: x, matrix: {n: []}}}", "has no value"},
      {"jobs: {a: {command: x, matrix: {n: [1, 1]}}}", "two jobs are named \"a/n=1\""},
      {"jobs: {a: {command: x, matrix: {n: [1], exclude: [{m: 1}]}}}", "no axis \"m\""},
      {"jobs: {a: {command: x, matrix: {n: [1], exclude: [{n: 2}]}}}", "excludes nothing"},
      {"jobs: {a: {command: x, matrix: {n: [1], exclude: [{n: 1}]}}}", "leaves no job"},
      {"jobs: {build: {command: x}, b: {command: x, needs: biuld}}", "did you mean \"build\""},
      {"defaults: {command: x}\njobs: {a: {needs: b}, b: {needs: c}, c: {needs: b}}",
       "circle: b -> c -> b"},
      {"jobs: {a: {command: x, needs: a}}", "circle: a -> a"},
      {"defaults: {command: x}\njobs: {a: , b: {workdir: '${output:a}'}}", "does not need"},
      {"defaults: {command: x}\njobs: {a: , b: {needs: a, comment: '${output:a}'}}",
       "comment cannot use one"},
      {"defaults: {command: x}\njobs: {a-1: , a_1: , b: {needs: [a-1, a_1]}}",
       "would both be $HPCLAUNCH_OUTPUT_OF_a_1"},
      {"jobs: {a: {command: x, artifacts: [../x]}}", "outside the folder"},
      {"jobs: {a: {command: x, artifacts: [/etc/passwd]}}", "outside the folder"},
      {"jobs: {a: {command: x, files: [gone]}}", "no file or folder gone"},
      {"jobs: {a: {command: x, files: [/dev/zero]}}", "not a plain file"},
      {"jobs: {a: {command: x, metrics: {m: 'no group'}}}", "has no group"},
      {"jobs: {a: {command: x, metrics: {m: '(?<=a)(1)'}}}", "not a regex that RE2 takes"},
      {"jobs: {a: {command: x, metrics: {loss: '(1)'}, expect: {los: {max: 1}}}}",
       "did you mean \"loss\""},
      {"jobs: {a: {workload: allreduce, metrics: {busbw: '(1)'}}}", "reports busbw itself"},
      {"jobs: {a: {workload: allreduce, expect: {busbw: {reference: 1, tolerance: 0.05}}}}",
       "a percentage such as 5%"},
      {"jobs: {a: {workload: allreduce, expect: {busbw: {reference: 1}}}}", "go together"}};
  for (const auto& [yaml, message] : cases)
    EXPECT_THAT(mistakes_in(yaml), HasSubstr(message)) << yaml;
}

TEST_F(BigSuite, ASmallFileCannotAskForGigabytes) {
  std::string yaml = "variables:\n  V0: " + std::string(1000, 'x') + "\n";
  for (int i = 1; i <= 10; ++i) yaml += fmt::format("  V{0}: $V{1}$V{1}\n", i, i - 1);
  const std::string ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
  EXPECT_THAT(
      mistakes_in(
          yaml +
          fmt::format("jobs: {{a: {{command: x, matrix: {{a: {0}, b: {0}, c: {0}, d: {0}}}}}}}",
                      ten)),
      HasSubstr("limit of 200 MiB"));
}

TEST_F(BigSuite, AFolderUnderChangesMayBeWrittenInAnyWay) {
  const auto yaml = [](const std::string& glob) {
    return "jobs: {a: {command: x, changes: ['" + glob + "']}}";
  };
  const auto selects = [&](const char* glob, const char* path) {
    return !names_in(load(yaml(glob), {}, {.changed_paths = {{path}}})).empty();
  };
  for (const char* glob :
       {"src", "src/", "./src", "/src", "/src/**", ".//src/.", "**/src", "{lib,src}",
        "{./src/,lib/}", "{/src/**,*.md}", "src/a", "*/a", "{src,lib}/a"}) {
    EXPECT_TRUE(selects(glob, "src/a/b.c")) << glob;
    EXPECT_FALSE(selects(glob, "src2/ab/b.c")) << glob;
  }
  for (const char* glob : {".", "/", "./", "**"}) EXPECT_TRUE(selects(glob, "a/b")) << glob;
  EXPECT_TRUE(selects("module/**", "module"));
  EXPECT_TRUE(selects("{src,*.md}", "src/a/b.c"));
  EXPECT_FALSE(selects("src/*", "src/a/b.c"));
  EXPECT_THAT(mistakes_in(yaml("../src"), {}, {.changed_paths = {{"x"}}}), HasSubstr("root"));
}

TEST_F(BigSuite, SelectionBringsInWhatIsNeeded) {
  const std::string yaml = R"(
defaults: {command: x}
jobs:
  build: {matrix: {arch: [80, 90]}, changes: [none]}
  unit: {matrix: {arch: [80, 90]}, needs: "build/arch=$arch", changes: ["src/**/*.{cu,cpp}"], tags: "sm$arch"}
  docs: {changes: ["docs/", "*.md"]}
  all: {needs: unit, changes: ["ci/[ab]?.sub"]}
  always:
)";
  const auto selected = [&](const SuiteOptions& options) {
    return text::join(names_in(load(yaml, {}, options)), " ");
  };
  const auto changed = [&](const char* path) { return selected({.changed_paths = {{path}}}); };
  EXPECT_EQ(selected({.tags = {"sm90"}}), "build/arch=90 unit/arch=90");
  EXPECT_EQ(selected({.jobs = {"build"}}), "build/arch=80 build/arch=90");
  EXPECT_EQ(selected({.jobs = {"all"}}),
            "build/arch=80 build/arch=90 unit/arch=80 unit/arch=90 all");
  EXPECT_EQ(selected({.names = {{"unit/arch=80"}}}), "build/arch=80 unit/arch=80");
  for (const char* path : {"src/a.cu", "src/.x/y/a.cpp"})
    EXPECT_THAT(changed(path), HasSubstr("unit")) << path;
  for (const char* path : {"docs/a/b", "README.md"})
    EXPECT_EQ(changed(path), "docs always") << path;
  for (const char* path : {"src/a.cuh", "lib/src/a.cu", "a/README.md", "ci/c1.sub"})
    EXPECT_EQ(changed(path), "always") << path;
  EXPECT_THAT(changed("ci/a1.sub"), HasSubstr(" all "));
  EXPECT_EQ(selected({.jobs = {"docs"}, .changed_paths = {{"x"}}}), "");
  EXPECT_THAT(mistakes_in(yaml, {}, {.tags = {"sm9"}, .changed_paths = {{"x"}}}),
              HasSubstr("no job has the tag"));
}

TEST_F(BigSuite, AToleranceBecomesLimits) {
  const auto expect = load(R"(jobs: {a: {workload: allreduce, expect: {
    busbw: {reference: 0.3, tolerance: 10%}, algbw: {reference: 200, tolerance: {below: 5 %}}}}})")
                          .jobs.at(0)
                          .expect;
  EXPECT_EQ(expect.at("busbw").min, 0.27);
  EXPECT_EQ(expect.at("busbw").max, 0.33);
  EXPECT_EQ(expect.at("algbw").min, 190);
  EXPECT_EQ(expect.at("algbw").max, std::nullopt);
}

TEST_F(BigSuite, ExplainSaysWhereValuesCameFromAndWhatItCosts) {
  const auto text = explain(
      plan("jobs:\n  .b: {walltime: 30m}\n  a: {extends: .b, command: x, matrix: {n: [2, 8]}, "
           "nodes: $n}\n  b: {command: x}",
           cluster("\n\ndefaults: {account: site}"), {.overrides = {{{"qos"}, "high", "--qos"}}}));
  for (const char* line :
       {"walltime +00:30:00 +/[^\n]*suite.yaml:2\n", "nodes +8 +/[^\n]*suite.yaml:3\n",
        "account +site +/[^\n]*east.yaml:3\n", "qos +high +--qos\n", "tasks_per_node +1 +default\n",
        "3 jobs, at most 5.00 node-hours, and 1 job with no"}) {
    EXPECT_THAT(text, testing::ContainsRegex(line));
  }
}

}  // namespace
}  // namespace hpclaunch::test
