// Rules as tags and changes.
#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

using ImportedRules = Checkout;

TEST_F(ImportedRules, ATagIsAKindOfPipeline) {
  import(R"(merge:
  extends: .cluster
  rules:
    - {if: '$CI_PIPELINE_SOURCE =~ /^(web|merge_request_event)$/', changes: ["src/**/*", CMakeLists.txt]}
    - {if: $FULL == "1"}
    - when: never
daily:
  extends: .cluster
  rules: [{if: '$CI_PIPELINE_SOURCE == "schedule" && $DAILY == "1"'}, {if: $FULL == "1"}]
trunk:
  extends: .cluster
  rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "push"}]
release: {extends: .cluster, rules: [{if: $CI_COMMIT_TAG}, {if: $CI_COMMIT_BRANCH == "stable"}]})");
  EXPECT_THAT(job("merge").tags, ElementsAre("merge_request", "web", "full"));
  EXPECT_THAT(job("merge").changes, ElementsAre("src/**/*", "CMakeLists.txt"));
  EXPECT_THAT(job("daily").tags, ElementsAre("full", "daily"));
  EXPECT_THAT(job("daily").changes, IsEmpty());
  EXPECT_THAT(job("trunk").tags, ElementsAre("default_branch"));
  EXPECT_THAT(job("release").tags, ElementsAre("tag", "branch=stable"));
  EXPECT_THAT(imported.text, HasSubstr("# - daily: a schedule with DAILY=1 (1 job)\n"));
  EXPECT_THAT(notes(), IsEmpty());
}

TEST_F(ImportedRules, TheFirstRuleThatMatchesDecides) {
  import(R"(test:
  extends: .cluster
  rules:
    - {if: $CI_PIPELINE_SOURCE == "push", when: never}
    - {if: $CI_PIPELINE_SOURCE == "schedule", when: manual}
    - when: on_success)");
  EXPECT_THAT(job("test").tags, ElementsAre("merge_request", "manual"));
}

TEST_F(ImportedRules, AJobWithNoRulesIsNotInAMergeRequestUnlessThereIsAWorkflow) {
  const std::string two =
      "plain: {extends: .cluster}\nmerge: {extends: .cluster, rules: [{if: "
      "$CI_MERGE_REQUEST_IID}]}\n";
  import(two);
  EXPECT_THAT(job("plain").tags, ElementsAre("branch", "default_branch", "tag", "schedule"));
  import(two +
         "workflow: {rules: [{if: $CI_PIPELINE_SOURCE == 'push', when: never}, {when: always}]}");
  EXPECT_THAT(job("plain").tags, ElementsAre("merge_request", "schedule"));
}

TEST_F(ImportedRules, ASettingIsTriedInAPipelineThatReachesItsRule) {
  import(R"(test:
  extends: .cluster
  rules: [{if: $CI_PIPELINE_SOURCE == "schedule", when: never}, {if: $SIZE =~ /^(big|huge)$/}])");
  EXPECT_THAT(job("test").tags, ElementsAre("size=big", "size=huge"));
  EXPECT_THAT(imported.text, HasSubstr("size=big: a merge request with SIZE=big"));
}

TEST_F(ImportedRules, OnlyAndExcept) {
  import(R"(nightly: {extends: .cluster, only: [schedules]}
pushed: {extends: .cluster, except: {refs: [schedules], variables: [$CI_COMMIT_TAG]}}
merge: {extends: .cluster, only: {refs: [merge_requests], changes: [src/*]}})");
  EXPECT_THAT(job("nightly").tags, ElementsAre("schedule"));
  EXPECT_THAT(job("pushed").tags, ElementsAre("branch", "default_branch"));
  EXPECT_THAT(job("merge").tags, ElementsAre("merge_request"));
  EXPECT_THAT(job("merge").changes, ElementsAre("src/*"));
}

TEST_F(ImportedRules, ChangesCountOnlyAfterAPushOrWithCompareTo) {
  import(
      R"(plain: {extends: .cluster, rules: [{if: $CI_PIPELINE_SOURCE == "schedule", changes: [a]}]}
compared:
  extends: .cluster
  rules: [{if: $CI_PIPELINE_SOURCE == "schedule", changes: {paths: [a], compare_to: main}}]
either: {extends: .cluster, rules: [{changes: [a]}, {changes: [b]}, {when: manual}]})");
  EXPECT_THAT(job("plain").changes, IsEmpty());
  EXPECT_THAT(job("compared").changes, ElementsAre("a"));
  EXPECT_THAT(job("either").changes, ElementsAre("a", "b"));
}

TEST_F(ImportedRules, ExistsLooksAtTheCheckout) {
  write("src/deep/a.cu", "");
  import(R"(there: {extends: .cluster, rules: [{if: $CI_COMMIT_TAG, exists: ["**/*.{cu,cuh}"]}]}
absent: {extends: .cluster, rules: [{if: $CI_COMMIT_TAG, exists: ["src/*.cu"]}]})");
  EXPECT_THAT(job("there").tags, ElementsAre("tag"));
  EXPECT_THAT(job("absent").tags, IsEmpty());
}

TEST_F(ImportedRules, CellsWithDifferentRulesBecomeJobsOfTheirOwn) {
  import(R"(grid:
  extends: .cluster
  parallel: {matrix: [{DGXNNODES: [1, 8]}]}
  rules: [{if: $DAILY}, {if: $CI_MERGE_REQUEST_ID && $DGXNNODES == "1"}]
check: {extends: .cluster, needs: [grid]})");
  EXPECT_THAT(job("grid/DGXNNODES=1").tags, ElementsAre("merge_request", "daily"));
  EXPECT_THAT(job("grid/DGXNNODES=8").tags, ElementsAre("daily"));
  EXPECT_EQ(job("grid/DGXNNODES=8").nodes, 8);
  EXPECT_THAT(job("check").needs, ElementsAre("grid/DGXNNODES=1", "grid/DGXNNODES=8"));
}

TEST_F(ImportedRules, WhatTagsCannotSayIsListed) {
  import(R"(test:
  extends: .cluster
  variables: {SIZE: small}
  rules:
    - {changes: [docs/*], when: never}
    - {if: '$CI_COMMIT_TAG =~ /^v\d+$/'}
    - {if: $BIG, variables: {SIZE: big}}
    - {if: $CI_MERGE_REQUEST_ID, changes: [src/*]}
    - {if: $CI_COMMIT_BRANCH}
off: {extends: .cluster, rules: [{when: never}]}
cleanup: {extends: .cluster, when: on_failure})");
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:5", "cannot skip a job"),
                                   NoteAt(".gitlab-ci.yml:6", "no tag stands for"),
                                   NoteAt(".gitlab-ci.yml:7",
                                          "without --changed-since (also at .gitlab-ci.yml:9)"),
                                   NoteAt(".gitlab-ci.yml:7", "variables is dropped"),
                                   NoteAt(".gitlab-ci.yml:10", "Left out: off"),
                                   NoteAt(".gitlab-ci.yml:11", "Left out: cleanup")));
  EXPECT_EQ(job("test").variables.at("SIZE"), "small");
}

TEST_F(ImportedRules, AFailureCountsIfAnyRuleSaysSo) {
  import(R"(test:
  extends: .cluster
  allow_failure: true
  rules: [{if: $CI_COMMIT_TAG, allow_failure: false}, {if: $CI_MERGE_REQUEST_ID}])");
  EXPECT_FALSE(job("test").allow_failure);
}

TEST_F(ImportedRules, AManualJobKeepsTheTagsOfTheRulesThatStartIt) {
  import(R"(.manual: {extends: .cluster, when: manual}
some: {extends: .manual, rules: [{if: $CI_COMMIT_TAG, when: on_success}, {if: $CI_MERGE_REQUEST_ID}]}
none: {extends: .manual, rules: [{if: $CI_MERGE_REQUEST_ID}]})");
  EXPECT_THAT(job("some").tags, ElementsAre("tag", "manual"));
  EXPECT_THAT(job("none").tags, ElementsAre("manual"));
}

TEST_F(ImportedRules, AVariableThatGivesATagIsListedIfTheJobReadsItToo) {
  write("long.sub", "[ $FULL = 0 ] || srun ./long_tests\n");
  import(R"(variables: {FULL: 0}
plain: {extends: .cluster, rules: [{if: $FULL == "1"}]})");
  EXPECT_THAT(notes(), IsEmpty());
  import(R"(variables: {FULL: 0}
long: {variables: {TEST_CMD: long.sub}, rules: [{if: $FULL == "1"}]})");
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:2", "--tag full --var FULL=1")));
}

}  // namespace
}  // namespace hpclaunch::test
