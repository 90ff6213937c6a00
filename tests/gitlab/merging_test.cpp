// include, extends, anchors, !reference and default.
#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

using Merging = Checkout;

TEST_F(Merging, LaterIncludesWinAndTheFileWinsOverAll) {
  write("ci/inner.yml", "variables: {A: inner, B: inner, C: inner, D: inner}");
  write("ci/first.yml", "include: ci/inner.yml\nvariables: {B: first, C: first, D: first}");
  write("ci/second.yml",
        "variables: {C: second, D: second}\ntest: {extends: .cluster, variables: {E: second}}");
  import(
      "include: [/ci/first.yml, {local: ci/second.yml}]\nvariables: {D: main}\ntest: {variables: "
      "{F: main}}");
  EXPECT_THAT(job("test").variables,
              ElementsAre(Pair("A", "inner"), Pair("B", "first"), Pair("C", "second"),
                          Pair("D", "main"), Pair("E", "second"), Pair("F", "main")));
  EXPECT_THAT(notes(), IsEmpty());
}

TEST_F(Merging, AFileThatIsIncludedAgainOverridesAgain) {
  write("common.yml", "variables: {A: common}");
  write("first.yml", "include: common.yml\nvariables: {A: first}");
  write("second.yml", "include: common.yml");
  import("include: [first.yml, second.yml]\ntest: {extends: .cluster}");
  EXPECT_EQ(job("test").variables.at("A"), "common");
}

TEST_F(Merging, WildcardsInIncludes) {
  write("ci/top.yml", "top: {extends: .cluster}");
  write("ci/deep/down.yml", "down: {extends: .cluster}");
  import("include: ci/*.yml");
  EXPECT_THAT(names(), ElementsAre("top"));
  import("include: ci/**.yml");
  EXPECT_THAT(names(), ElementsAre("down", "top"));
  import("include: ci/**/*.yml");
  EXPECT_THAT(names(), ElementsAre("down"));
}

TEST_F(Merging, AChildPipelineIncludesFromTheRepositorysTop) {
  import("test: {extends: .cluster}");
  write("ci/base.yml", ".base: {variables: {TEST_CMD: run.sub}}");
  write("ci/child/pipeline.yml", "include: /ci/base.yml\nchild: {extends: .base}");
  write("suite.yaml", import_gitlab(folder / "ci/child/pipeline.yml", options).text);
  EXPECT_THAT(names(), ElementsAre("child"));
}

TEST_F(Merging, UnreachableIncludesAreListedAndTheirBasesAreEmpty) {
  import(R"(include:
  - {project: ops/launcher, file: /base.yml}
  - https://example.com/ci.yml
  - template: Security.gitlab-ci.yml
  - /gone.yml
  - /$SITE.yml
test:
  extends: [.launcher, .cluster]
  variables: {DGXNNODES: !reference [.launcher, variables, N]})");
  EXPECT_THAT(
      notes(),
      ElementsAre(NoteAt(".gitlab-ci.yml:2", "ops/launcher"),
                  NoteAt(".gitlab-ci.yml:3", "example.com"), NoteAt(".gitlab-ci.yml:4", "Security"),
                  NoteAt(".gitlab-ci.yml:5", "gone.yml"), NoteAt(".gitlab-ci.yml:6", "--var"),
                  NoteAt(".gitlab-ci.yml:8", ".launcher"),
                  NoteAt(".gitlab-ci.yml:9", "!reference")));
  EXPECT_THAT(imported.text,
              AllOf(HasSubstr("  .launcher: {}\n"), HasSubstr(".gitlab-ci.yml:2: the include")));
  EXPECT_THAT([&] { return jobs(); }, testing::ThrowsMessage<InputError>(HasSubstr("DGXNNODES")));
  EXPECT_EQ(job("test", {{"DGXNNODES", "2"}}).nodes, 2);
}

TEST_F(Merging, AnotherProjectIsReadFromItsCheckout) {
  const TempDir other;
  write_file(other / "base.yml", "include: /queues.yml");
  write_file(other / "queues.yml", ".launcher: {variables: {SLURM_PARTITION: gpu}}");
  options.projects["ops/launcher"] = other.path();
  import(
      "include: {project: ops/launcher, file: [/base.yml]}\ntest: {extends: [.launcher, "
      ".cluster]}");
  EXPECT_EQ(job("test").partition, "gpu");
  EXPECT_THAT(notes(), IsEmpty());
}

TEST_F(Merging, AnIncludesRulesSeeOnlyTheGivenVariables) {
  write("extra.yml", "extra: {extends: .cluster}");
  const std::string pipeline = R"(include: [{local: extra.yml, rules: [{if: $EXTRA == "1"}]}]
variables: {EXTRA: "1"}
test: {extends: .cluster})";
  import(pipeline);
  EXPECT_THAT(names(), ElementsAre("test"));
  EXPECT_THAT(notes(),
              ElementsAre(NoteAt(".gitlab-ci.yml:1", "not read, as when EXTRA is not set")));
  options.variables["EXTRA"] = "1";
  import(pipeline);
  EXPECT_THAT(names(), ElementsAre("extra", "test"));
}

TEST_F(Merging, InputsAreFilledIn) {
  write("train.yml", R"(spec: {inputs: {model: , nodes: {default: 1}}}
---
train-$[[ inputs.model ]]:
  extends: .cluster
  variables:
    DGXNNODES: $[[ inputs.nodes ]])");
  import(
      "include:\n- {local: train.yml, inputs: {model: a}}\n- {local: train.yml, inputs: {model: b, "
      "nodes: 4}}");
  EXPECT_EQ(job("train-a").nodes, 1);
  EXPECT_EQ(job("train-b").nodes, 4);
  EXPECT_THAT(refusal_of("include: train.yml"), NoteAt("train.yml:4", "\"model\" has no value"));
}

TEST_F(Merging, BasesStayBasesAndAJobHoldsOnlyItsDifference) {
  import(R"(variables: {DATA: /data}
.gpu: {extends: .cluster, variables: {SLURM_ACCOUNT: ml, WALLTIME: "00:15:00"}}
.unused: {variables: {A: b}}
train:
  extends: .gpu
  variables: {SLURM_ACCOUNT: ml, WALLTIME: "01:00:00", MOUNTS: "$DATA:/a,$DATA:/b"})");
  EXPECT_EQ(imported.text,
            R"(# The cluster jobs of .gitlab-ci.yml, written by hpclaunch import gitlab.

variables:
  DATA: /data

jobs:
  .cluster:
    script: run.sub

  .gpu:
    extends: .cluster
    walltime: "00:15:00"
    account: ml

  train:
    extends: .gpu
    walltime: "01:00:00"
    mounts: ["${DATA}:/a", "${DATA}:/b"]
)");
}

TEST_F(Merging, TheLastParentWinsWithAllThatItInherits) {
  import(R"(.root: {extends: .cluster, variables: {SLURM_ACCOUNT: root, A: root}}
.left: {extends: .root, variables: {SLURM_ACCOUNT: left, A: left, B: left}}
.right: {extends: .root}
test: {extends: [.left, .right]})");
  EXPECT_EQ(job("test").account, "root");
  EXPECT_THAT(job("test").variables, ElementsAre(Pair("A", "root"), Pair("B", "left")));
}

TEST_F(Merging, NullDropsWhatWasInherited) {
  import(R"(variables: {A: global}
.base: {variables: {A: base, B: base, WALLTIME: "10"}, allow_failure: true}
.cleared: {extends: .base, variables: null, allow_failure: null}
test: {extends: [.cleared, .cluster]})");
  EXPECT_THAT(job("test").variables, ElementsAre(Pair("A", "global")));
  EXPECT_FALSE(job("test").walltime);
  EXPECT_FALSE(job("test").allow_failure.value_or(false));
}

TEST_F(Merging, AVisibleJobCanBeABase) {
  import(R"(build: {script: make, variables: {A: build}}
grid: {extends: .cluster, parallel: {matrix: [{N: [1, 2]}]}}
small: {extends: [build, .cluster], script: null}
large: {extends: small, variables: {DGXNNODES: 8}}
single: {extends: grid, parallel: null})");
  EXPECT_THAT(names(), ElementsAre("grid/N=1", "grid/N=2", "small", "large", "single"));
  EXPECT_EQ(job("large").variables.at("A"), "build");
  EXPECT_THAT(imported.text, HasSubstr("  large:\n    extends: small\n"));
}

TEST_F(Merging, AnAnchorMergesOneLevelAndBecomesABase) {
  import(R"(.base: &base {allow_failure: true, variables: {TEST_CMD: run.sub, A: base}}
whole: {<<: *base}
replaced: {<<: *base, variables: {TEST_CMD: run.sub}}
overridden: {allow_failure: false, <<: *base})");
  EXPECT_THAT(imported.text, HasSubstr("  whole:\n    extends: .base\n\n"));
  EXPECT_THAT(job("replaced").variables, IsEmpty());
  EXPECT_EQ(job("overridden").allow_failure, true);
}

TEST_F(Merging, OfTwoEqualKeysTheLaterWins) {
  import(R"(test:
  extends: .cluster
  variables:
    DGXNNODES: 2
    DGXNNODES: 4
again: {extends: .cluster, variables: {A: first}}
again: {extends: .cluster})");
  EXPECT_EQ(job("test").nodes, 4);
  EXPECT_THAT(job("again").variables, IsEmpty());
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:5", "line 4"),
                                   NoteAt(".gitlab-ci.yml:7", "line 6")));
}

TEST_F(Merging, ReferencesReachAcrossFilesAndSeeExtends) {
  write("parts.yml", R"(.root: {variables: {IMAGE: ubuntu}}
.parts: {extends: .root, rules: [{if: $DAILY}], setup: [export A=1]}
.nested: {setup: [!reference [.parts, setup], export B=2]})");
  import(R"(include: parts.yml
test:
  extends: .cluster
  before_script: [!reference [.nested, setup]]
  rules: [!reference [.parts, rules], {if: $WEEKLY}]
  variables: {CONT: !reference [.parts, variables, IMAGE]}
whole: {variables: !reference [.cluster, variables]})");
  EXPECT_EQ(job("test").container, Container{"ubuntu"});
  EXPECT_THAT(job("test").variables, ElementsAre(Pair("A", "1"), Pair("B", "2")));
  EXPECT_THAT(job("test").tags, ElementsAre("daily", "weekly"));
  EXPECT_THAT(names(), Contains("whole"));
}

TEST_F(Merging, ADefaultIsReplacedOrRefusedButNeverMerged) {
  import(R"(default: {retry: {max: 2}}
before_script: [export A=default]
plain: {extends: .cluster}
own: {extends: .cluster, retry: 1, before_script: [export B=own]}
none: {extends: .cluster, inherit: {default: false}}
some: {extends: .cluster, inherit: {default: [retry]}})");
  EXPECT_EQ(job("plain").retries, 2);
  EXPECT_THAT(job("plain").variables, ElementsAre(Pair("A", "default")));
  EXPECT_EQ(job("own").retries, 1);
  EXPECT_THAT(job("own").variables, ElementsAre(Pair("B", "own")));
  EXPECT_NE(job("none").retries, 2);
  EXPECT_EQ(job("some").retries, 2);
  EXPECT_THAT(job("some").variables, IsEmpty());
}

TEST_F(Merging, ABomAndCrlfChangeNothing) {
  import("test:\n  extends: .cluster\n");
  const auto clean = imported.text;
  import("\xEF\xBB\xBFtest:\r\n  extends: .cluster\r\n");
  EXPECT_EQ(imported.text, clean);
}

}  // namespace
}  // namespace hpclaunch::test
