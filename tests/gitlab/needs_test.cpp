// Matrices, needs and stages.
#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

using ImportedNeeds = Checkout;

TEST_F(ImportedNeeds, AMatrixStaysAMatrix) {
  write("run.sub", "srun echo $CI_JOB_NAME $CI_NODE_TOTAL\n");
  import(R"(.sized: {extends: .cluster, variables: {DGXNNODES: 1}}
grid: {extends: .sized, parallel: {matrix: [{MODEL: [wdl, dcn], DGXNNODES: [2, 4]}]}}
blocks: {extends: .cluster, parallel: {matrix: [{B: x, A: [1, 2]}, {C: y}]}}
shards: {extends: .cluster, parallel: 2})");
  EXPECT_THAT(names(), ElementsAre("grid/MODEL=wdl,DGXNNODES=2", "grid/MODEL=wdl,DGXNNODES=4",
                                   "grid/MODEL=dcn,DGXNNODES=2", "grid/MODEL=dcn,DGXNNODES=4",
                                   "blocks/B=x,A=1", "blocks/B=x,A=2", "blocks/C=y",
                                   "shards/CI_NODE_INDEX=1", "shards/CI_NODE_INDEX=2"));
  EXPECT_EQ(imported.jobs, 9);
  EXPECT_THAT(imported.text,
              HasSubstr("    matrix:\n      MODEL: [wdl, dcn]\n      DGXNNODES: [2, 4]\n"));
  EXPECT_EQ(job("grid/MODEL=dcn,DGXNNODES=4").nodes, 4);
  EXPECT_EQ(job("grid/MODEL=dcn,DGXNNODES=4").variables.at("CI_JOB_NAME"), "grid: [dcn, 4]");
  EXPECT_THAT(job("shards/CI_NODE_INDEX=2").variables,
              IsSupersetOf({Pair("CI_JOB_NAME", "shards 2/2"), Pair("CI_NODE_TOTAL", "2")}));
}

TEST_F(ImportedNeeds, ANeedCanNameCells) {
  import(R"(grid: {extends: .cluster, parallel: {matrix: [{B: x, A: [1, 2]}, {C: y}]}}
all: {extends: .cluster, needs: [grid]}
named: {extends: .cluster, needs: ["grid: [x, 2]"]}
listed: {extends: .cluster, needs: [{job: grid, parallel: {matrix: [{B: x, A: 1}, {C: y}]}}]}
paired:
  extends: .cluster
  parallel: {matrix: [{N: [1, 2]}]}
  needs: [{job: grid, parallel: {matrix: [{B: x, A: ["$[[ matrix.N ]]"]}]}}])");
  EXPECT_THAT(job("all").needs, ElementsAre("grid/B=x,A=1", "grid/B=x,A=2", "grid/C=y"));
  EXPECT_THAT(job("named").needs, ElementsAre("grid/B=x,A=2"));
  EXPECT_THAT(job("listed").needs, ElementsAre("grid/B=x,A=1", "grid/C=y"));
  EXPECT_THAT(job("paired/N=2").needs, ElementsAre("grid/B=x,A=2"));
}

TEST_F(ImportedNeeds, ANeedOnAnotherKindOfJobIsListed) {
  import(R"(build: {script: make}
convert: {script: convert, needs: [train $1]}
train $1: {extends: .cluster}
check:
  extends: .cluster
  needs:
    - build
    - {job: convert, artifacts: true}
    - {pipeline: $PARENT, job: build}
    - {job: absent, optional: true})");
  EXPECT_THAT(job("check").needs, ElementsAre("train $1"));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:7", "\"build\" is dropped"),
                                   NoteAt(".gitlab-ci.yml:8", "\"convert\" is dropped"),
                                   NoteAt(".gitlab-ci.yml:9", "another pipeline")));
}

TEST_F(ImportedNeeds, WithoutNeedsAJobWaitsForTheEarlierStages) {
  import(R"(stages: [prepare, test, check]
data: {extends: .cluster, stage: prepare}
optional: {extends: .cluster, stage: prepare, when: manual}
train: {extends: .cluster}
report: {extends: .cluster, stage: check}
eager: {extends: .cluster, stage: check, needs: []})");
  EXPECT_THAT(job("data").needs, IsEmpty());
  EXPECT_THAT(job("optional").tags, ElementsAre("manual"));
  EXPECT_THAT(job("train").needs, ElementsAre("data"));
  EXPECT_THAT(job("report").needs, ElementsAre("data", "train"));
  EXPECT_THAT(job("eager").needs, IsEmpty());
}

TEST_F(ImportedNeeds, AStageNeverBringsInAJobOfAnotherPipeline) {
  import(R"(.daily: {extends: .cluster, rules: [{if: $DAILY}]}
long: {extends: .daily}
short: {extends: .cluster, rules: [{if: $DAILY}, {if: $CI_MERGE_REQUEST_ID}]}
daily_report: {extends: .daily, stage: deploy}
any_report: {extends: short, stage: deploy}
optional: {extends: short, needs: [{job: long, optional: true}, {job: short, optional: true}]})");
  EXPECT_THAT(job("daily_report").needs, ElementsAre("long", "short", "optional"));
  EXPECT_THAT(job("any_report").needs, ElementsAre("short", "optional"));
  EXPECT_THAT(job("optional").needs, ElementsAre("short"));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:5", "also at .gitlab-ci.yml:6")));
}

TEST_F(ImportedNeeds, RunningAfterAFailureIsListed) {
  import(R"(flaky: {extends: .cluster, allow_failure: true, when: always}
needing: {extends: .cluster, needs: [flaky]}
later: {extends: .cluster, stage: deploy,
        when: always})");
  EXPECT_THAT(job("later").needs, ElementsAre("needing"));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:2", "allow_failure"),
                                   NoteAt(".gitlab-ci.yml:3", "allowed to fail"),
                                   NoteAt(".gitlab-ci.yml:4", "when: always")));
}

TEST_F(ImportedNeeds, AnAxisThatASuiteWouldReadOtherwiseGivesSeparateJobs) {
  options.variables = {{"N", "9"}};
  import(R"(named: {extends: .cluster, parallel: {matrix: [{include: [a]}]}}
given: {extends: .cluster, parallel: {matrix: [{N: [1]}]}})");
  EXPECT_EQ(job("named/include=a").variables.at("include"), "a");
  EXPECT_EQ(job("given/N=1").variables.at("N"), "9");
}

TEST_F(ImportedNeeds, AJobThatNeedsOneThatIsLeftOutIsLeftOut) {
  import(R"(last: {extends: .cluster, needs: [check]}
check: {extends: .cluster, needs: [train]}
train: {extends: .cluster, variables: {DGXNNODES: some}}
other: {extends: .cluster})");
  EXPECT_THAT(names(), ElementsAre("other"));
  EXPECT_THAT(notes(), Contains(NoteAt(".gitlab-ci.yml:1", "Left out: last")));
}

TEST_F(ImportedNeeds, AMountedLogFolderIsListedOrLinked) {
  const std::string pipeline = R"(variables: {LOGS: /logs}
train: {extends: .cluster, variables: {GPFSFOLDER: $LOGS/train}}
check: {extends: .cluster, needs: [train], variables: {MOUNTS: "/data:/data,/logs/train/:/in:ro"}})";
  import(pipeline);
  EXPECT_EQ(job("check").mounts.at(1).source, "/logs/train/");
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:3", "--link-outputs")));
  options.link_outputs = true;
  import(pipeline);
  EXPECT_THAT(imported.text, HasSubstr(R"(mounts: ["/data:/data", "${output:train}:/in:ro"])"));
  EXPECT_EQ(job("check").mounts.at(1).target, "/in");
  EXPECT_THAT(notes(), IsEmpty());
}

TEST_F(ImportedNeeds, EachCellKnowsWhichShardItIs) {
  write("run.sub", "srun ./tests --shard $CI_NODE_INDEX/$CI_NODE_TOTAL\n");
  import(R"(grid: {extends: .cluster, parallel: {matrix: [{A: [1, 2], B: [x, y]}, {A: 3}]}})");
  int index = 0;
  for (const auto& each : jobs()) {
    EXPECT_EQ(each.variables.at("CI_NODE_INDEX"), std::to_string(++index)) << each.name;
    EXPECT_EQ(each.variables.at("CI_NODE_TOTAL"), "5");
  }
  EXPECT_EQ(index, 5);
}

}  // namespace
}  // namespace hpclaunch::test
