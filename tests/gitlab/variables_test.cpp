// Variables, their mapping to job keys, and the shell code that sets them.
#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

using ImportedVariables = Checkout;

TEST_F(ImportedVariables, TheDefaultMappingGivesEachKey) {
  import(R"(variables: {DATA: /lustre/criteo, EXTRA: --network sharp, QOS: high}
test:
  variables:
    TEST_CMD: ./run.sub
    DGXNNODES: 14
    WALLTIME: "01:30:00"
    SLURM_ACCOUNT: ml
    SLURM_PARTITION: a,b
    CONT: registry.example.com:5005/train:1
    MOUNTS: ${DATA}:/data,${DATA}:/val:ro
    SBATCH_OTHER_PARAMS: $EXTRA --qos=$QOS)");
  const auto test = job("test");
  EXPECT_EQ(std::get<Script>(test.body).text, read_file(folder / "run.sub"));
  EXPECT_EQ(test.nodes, 14);
  EXPECT_EQ(test.walltime, Walltime::parse("90m"));
  EXPECT_EQ(test.account, "ml");
  EXPECT_EQ(test.partition, "a,b");
  EXPECT_EQ(test.container, Container{"registry.example.com:5005/train:1"});
  EXPECT_THAT(test.mounts, ElementsAre(Mount{"/lustre/criteo", "/data"},
                                       Mount{"/lustre/criteo", "/val", {"ro"}}));
  EXPECT_THAT(test.sbatch, ElementsAre("--network", "sharp", "--qos=high"));
  EXPECT_THAT(job("test", {{"QOS", "low"}}).sbatch, Contains("--qos=low"));
  EXPECT_THAT(notes(), IsEmpty());
}

TEST_F(ImportedVariables, TheMappingCanBeChanged) {
  options.mapping = {
      {"command", "RUN"}, {"nodes", "N"}, {"gpus_per_node", "GPUS"}, {"account", ""}};
  import("test: {variables: {RUN: ctest -j4, N: 2, GPUS: 8, DGXNNODES: 5, SLURM_ACCOUNT: ml}}");
  const auto test = job("test");
  EXPECT_EQ(std::get<ShellCommand>(test.body).text, "eval \"$RUN\"");
  EXPECT_EQ(test.variables.at("RUN"), "ctest -j4");
  EXPECT_EQ(test.nodes, 2);
  EXPECT_EQ(test.gpus_per_node, 8);
  EXPECT_EQ(test.account, "");
}

TEST_F(ImportedVariables, GivenOverMatrixOverRuleOverJobOverWorkflowOverGlobal) {
  options.variables = {{"A", "given $X"}};
  import(
      R"(variables: {A: global, B: global, C: global, D: global, E: global, F: global, NESTED: $D/$F}
workflow: {rules: [{variables: {A: workflow, D: workflow, E: workflow}}]}
test:
  extends: .cluster
  variables: {A: job, B: job, C: job, D: job}
  rules: [{variables: {A: rule, C: rule}}]
  parallel: {matrix: [{B: matrix}]})");
  EXPECT_THAT(
      job("test/B=matrix").variables,
      ElementsAre(Pair("A", "given $X"), Pair("B", "matrix"), Pair("C", "rule"), Pair("D", "job"),
                  Pair("E", "workflow"), Pair("F", "global"), Pair("NESTED", "job/global")));
}

TEST_F(ImportedVariables, InheritLimitsTheGlobals) {
  import(R"(variables: {A: a, WALLTIME: "10"}
all: {extends: .cluster}
some: {extends: .cluster, inherit: {variables: [A]}}
none: {extends: .cluster, inherit: {variables: false}})");
  EXPECT_EQ(job("all").walltime, Walltime::parse("10m"));
  EXPECT_FALSE(job("some").walltime);
  EXPECT_THAT(job("some").variables, ElementsAre(Pair("A", "a")));
  EXPECT_THAT(job("none").variables, IsEmpty());
}

TEST_F(ImportedVariables, TextStaysText) {
  import(R"(variables:
  A: a
  FORMS: $A ${A} %A% $$A 100%% %j_%x 5$
  RAW: {value: "$A ${", expand: false}
  SHELL_SYNTAX: ${A:-b} ${env:HOME}
  NOTHING: {description: Set it by hand}
  WORD: "null"
  ODD: "a: #b \"c\" \\ \n\té"
  OCTAL: 010
"a job: #1, {$A}": {extends: .cluster})");
  EXPECT_THAT(
      job("a job: #1, {$A}").variables,
      ElementsAre(Pair("A", "a"), Pair("FORMS", "a a a $A 100%% %j_%x 5$"), Pair("NOTHING", ""),
                  Pair("OCTAL", "010"), Pair("ODD", "a: #b \"c\" \\ \n\té"), Pair("RAW", "$A ${"),
                  Pair("SHELL_SYNTAX", "${A:-b} ${env:HOME}"), Pair("WORD", "null")));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:5", "shell syntax"),
                                   NoteAt(".gitlab-ci.yml:9", "base 8")));
}

TEST_F(ImportedVariables, AMappedVariableIsKeptWhereSomethingMayReadIt) {
  write("reads.sub", "srun echo $WALLTIME\n");
  write("sources.sub", "source config.sh\n");
  import(R"(.timed: {extends: .cluster, variables: {WALLTIME: "10", DGXNNODES: 2}}
plain: {extends: .timed}
reads: {extends: .timed, variables: {TEST_CMD: reads.sub}}
sources: {extends: .timed, variables: {TEST_CMD: sources.sub}}
refers: {extends: .timed, variables: {LABEL: t$WALLTIME}})");
  EXPECT_THAT(job("plain").variables, ElementsAre(Pair("DGXNNODES", "2")));
  EXPECT_EQ(job("reads").variables.at("WALLTIME"), "10");
  EXPECT_EQ(job("sources").variables.at("WALLTIME"), "10");
  EXPECT_EQ(job("refers").variables.at("LABEL"), "t10");
}

TEST_F(ImportedVariables, GitLabsOwnAreFilledInAtSubmitTime) {
  write("run.sub", "srun echo $CI_JOB_NAME\n");
  setenv("CI_TEST_PIPELINE", "1", 1);
  import("test: {extends: .cluster, variables: {CONT: train:$CI_TEST_PIPELINE}}");
  setenv("CI_TEST_PIPELINE", "2", 1);
  EXPECT_EQ(job("test").container, Container{"train:2"});
  EXPECT_EQ(job("test", {{"CI_TEST_PIPELINE", "3"}}).container, Container{"train:3"});
  EXPECT_EQ(job("test").variables.at("CI_JOB_NAME"), "test");
  unsetenv("CI_TEST_PIPELINE");
  EXPECT_THAT([&] { return jobs(); },
              testing::ThrowsMessage<InputError>(HasSubstr("CI_TEST_PIPELINE")));
}

TEST_F(ImportedVariables, ACredentialIsASecretOfTheJobsThatUseIt) {
  write("clone.sub", "srun git clone $URL\n");
  options.variables = {{"CI_JOB_TOKEN", "hunter2"}};
  import(R"(variables: {URL: "https://ci:$CI_JOB_TOKEN@example.com"}
plain: {extends: .cluster}
clone: {variables: {TEST_CMD: clone.sub}})");
  EXPECT_THAT(imported.text, Not(HasSubstr("hunter2")));
  EXPECT_THAT(job("plain").secrets, IsEmpty());
  EXPECT_THAT(job("clone").variables, IsEmpty());
  EXPECT_THAT(job("clone").secrets, ElementsAre(testing::Field(&Secret::name, "CI_JOB_TOKEN"),
                                                testing::Field(&Secret::name, "URL")));
}

TEST_F(ImportedVariables, ACredentialFromTheCommandLineIsInNoSuiteOrWarning) {
  options.variables = {{"HF_TOKEN", "hunter2"}, {"CI_JOB_TOKEN", "hunter3"}};
  import(R"(include: ["https://example.com/a.yml?token=$CI_JOB_TOKEN", "$HF_TOKEN.yml"]
variables: {HF_TOKEN: placeholder}
test: {extends: .cluster})");
  EXPECT_THAT(imported.text, Not(HasSubstr("hunter")));
  EXPECT_THAT(notes(), testing::Each(Not(HasSubstr("hunter"))));
  EXPECT_THAT(job("test").secrets, ElementsAre(testing::Field(&Secret::name, "HF_TOKEN")));
  EXPECT_THAT(imported.text, Not(HasSubstr("placeholder")));
}

TEST_F(ImportedVariables, AnUndefinedNameIsListedAndStaysOpen) {
  write("run.sub", "# $IN_COMMENT\nOWN=1\nsrun echo $OWN ${OPTIONAL:-} $SLURM_JOB_ID $API_KEY\n");
  import(R"(variables: {SLURM_PARTITION: global}
test:
  extends: .cluster
  variables:
    MOUNTS: $PREFIX/data:/data
    SLURM_PARTITION: ${SLURM_PARTITION})");
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:5", "PREFIX is not defined"),
                                   NoteAt(".gitlab-ci.yml:6", "SLURM_PARTITION refers to itself"),
                                   NoteAt("run.sub:3", "API_KEY")));
  EXPECT_THAT([&] { return jobs(); }, testing::ThrowsMessage<InputError>(AllOf(
                                          HasSubstr("PREFIX"), HasSubstr("SLURM_PARTITION"))));
  const auto test = job("test", {{"PREFIX", "/gpfs"}, {"SLURM_PARTITION", "gpu"}});
  EXPECT_THAT(test.mounts, ElementsAre(Mount{"/gpfs/data", "/data"}));
  EXPECT_EQ(test.partition, "gpu");
}

TEST_F(ImportedVariables, ShellCodeIsNeverRunAndWhatItComputesIsNeverGuessed) {
  write("reads.sub", "srun train --batch $BATCH\n");
  const auto trace = (folder / "ran").string();
  import(R"yaml(.sized: {extends: .cluster, variables: {DGXNNODES: 1}}
nodes: {extends: .sized, before_script: ["export DGXNNODES=$(touch )yaml" +
         trace + R"yaml()"]}
assigned: {extends: .sized, script: ["[ -z $BIG ] || DGXNNODES=8"]}
branch: {extends: .sized, before_script: ["if true; then", "export DGXNNODES=2", "fi"]}
twice: {extends: .sized, before_script: [export DGXNNODES=2, export DGXNNODES=3]}
batch: {variables: {TEST_CMD: reads.sub}, before_script: ["export A=1 BATCH=`nproc`"]}
sourced: {extends: .cluster, before_script: [. config.sh]}
harmless: {extends: .sized, variables: {DAY: old}, before_script: ["export DAY=$(date)"]})yaml");
  EXPECT_FALSE(std::filesystem::exists(trace));
  EXPECT_THAT(imported.left_out,
              ElementsAre("nodes", "assigned", "branch", "twice", "batch", "sourced"));
  EXPECT_THAT(names(), ElementsAre("harmless"));
  EXPECT_THAT(job("harmless").variables, Not(Contains(Key("DAY"))));
  EXPECT_THAT(notes(),
              IsSupersetOf({NoteAt(".gitlab-ci.yml:2", "computes DGXNNODES, which gives nodes"),
                            NoteAt(".gitlab-ci.yml:6", "BATCH, which the batch script reads"),
                            NoteAt(".gitlab-ci.yml:7", "could set DGXNNODES"),
                            NoteAt(".gitlab-ci.yml:8", "computes DAY")}));
}

TEST_F(ImportedVariables, ALauncherThatOnlyPassesVariablesOnComputesNothing) {
  import(R"yaml(test:
  extends: .cluster
  variables: {DGXNNODES: 2, CONT: ubuntu, WALLTIME: "10"}
  script:
    - export CONT MOUNTS
    - export DGXNNODES=$DGXNNODES
    - echo "WALLTIME=${WALLTIME}"
    - id=$(CONT="$CONT" sbatch --export ALL --nodes=$DGXNNODES $TEST_CMD))yaml");
  EXPECT_EQ(job("test").nodes, 2);
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:4", "script is shell code")));
}

TEST_F(ImportedVariables, AScriptThatRetriesIsPointedOut) {
  write("run.sub", "srun curl --retry 3\n# Retry once.\nsrun test || srun test\n");
  import("test: {extends: .cluster}");
  EXPECT_THAT(notes(), ElementsAre(NoteAt("run.sub:2", "steps: last")));
}

TEST_F(ImportedVariables, APlainExportIsAVariable) {
  import(R"(variables: {IMAGE: ubuntu}
test:
  extends: .cluster
  variables: {DGXNNODES: 1}
  before_script: [export DGXNNODES=4, 'export CONT="${IMAGE}:24"', "export PRICE='$5 $A'"]
  after_script: [export LATE=1])");
  EXPECT_EQ(job("test").nodes, 4);
  EXPECT_EQ(job("test").container, Container{"ubuntu:24"});
  EXPECT_THAT(job("test").variables,
              AllOf(Contains(Pair("PRICE", "$5 $A")), Not(Contains(Key("LATE")))));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:6", "after_script")));
}

TEST_F(ImportedVariables, AValueThatItsKeyCannotTakeLeavesTheJobOut) {
  import(
      R"(good: {variables: {TEST_CMD: $CI_PROJECT_DIR/run.sub, MOUNTS: "", SBATCH_OTHER_PARAMS: '--comment="a b"'}}
count: {extends: .cluster, variables: {DGXNNODES: many}}
time: {extends: .cluster, variables: {WALLTIME: soon}}
words: {variables: {TEST_CMD: run.sub --fast}})");
  EXPECT_THAT(job("good").sbatch, ElementsAre("--comment=a b"));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:2", "Left out: count"),
                                   NoteAt(".gitlab-ci.yml:3", "Left out: time"),
                                   NoteAt(".gitlab-ci.yml:4", "--map command=TEST_CMD")));
}

TEST_F(ImportedVariables, EveryOtherKeyIsListedOnceWithAllItsPlaces) {
  import(R"(a: {extends: .cluster, artifacts: {paths: [out]}}
b: {extends: .cluster, artifacts: {paths: [out]}, resource_group: gpu}
child: {trigger: {include: child.yml}})");
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:1", "(also at .gitlab-ci.yml:2)"),
                                   NoteAt(".gitlab-ci.yml:2", "resource_group"),
                                   NoteAt(".gitlab-ci.yml:3", "another pipeline")));
}

}  // namespace
}  // namespace hpclaunch::test
