// Jobs that a runner submits itself, and variables that stay open.
#include "gitlab/checkout.hpp"

namespace hpclaunch::test {
namespace {

class RunnerJobs : public Checkout {
 protected:
  [[nodiscard]] std::string code(const std::string& name) const {
    return std::get<Script>(job(name).body).text;
  }
};

TEST_F(RunnerJobs, TheirCodeIsTheBatchScriptAndTheVariableItsOptions) {
  import(R"(default: {before_script: [export CONT=$(pick)]}
unit:
  parallel: {matrix: [{N: [1, 2]}]}
  variables: {SCHEDULER_PARAMETERS: "-N $N -t 10 -J ci --output=o --wait", WALLTIME: soon}
  script: [srun ./unit_tests "$WALLTIME"]
  after_script: [exit 0]
site: {variables: {LLNL_SLURM_SCHEDULER_PARAMETERS: "--qos='a b' -n8"}, script: "make\nmake é"})");
  const auto unit = job("unit/N=2");
  EXPECT_EQ(unit.nodes, 2);
  EXPECT_THAT(unit.sbatch, ElementsAre("-N2", "-t10"));
  EXPECT_FALSE(unit.container);
  EXPECT_THAT(unit.variables,
              IsSupersetOf({Pair("WALLTIME", "soon"), Pair("CI_JOB_NAME", "unit: [2]")}));
  EXPECT_THAT(code("unit/N=2"),
              testing::EndsWith("CONT=$(pick)\nsrun ./unit_tests \"$WALLTIME\"\n"));
  EXPECT_THAT(job("site").sbatch, ElementsAre("--qos=a b", "-n8"));
  EXPECT_THAT(code("site"), testing::EndsWith("make\nmake é\n"));
  EXPECT_THAT(notes(), ElementsAre(NoteAt(".gitlab-ci.yml:6", "after_script")));
}

TEST_F(RunnerJobs, JobsOfOtherRunnersStayInGitLab) {
  import(R"(variables: {SCHEDULER_PARAMETERS: -N1}
batch: {tags: [slurm], script: make}
login: {tags: [quartz, shell], script: make}
pages: {script: make}
flux: {tags: [batch], variables: {SITE_FLUX_SCHEDULER_PARAMETERS: -N1}, script: make}
itself: {tags: [hpc], script: sbatch $SCHEDULER_PARAMETERS run.sub})");
  EXPECT_THAT(names(), ElementsAre("batch"));
  options.mapping = {{"scheduler", "OPTIONS"}};
  import("a: {variables: {OPTIONS: -N3}, script: make}");
  EXPECT_EQ(job("a").nodes, 3);
}

TEST_F(RunnerJobs, OneThatCouldNotRunAsInGitLabIsLeftOut) {
  import(R"(include: {project: site/ci, file: a.yml}
.j: {variables: {SCHEDULER_PARAMETERS: -N1}, script: make}
good: {extends: .j}
unread: {extends: .j, script: [make, !reference [.site, checks]]}
nothing: {extends: .site, variables: {SCHEDULER_PARAMETERS: -N1}}
array: {extends: .j, variables: {SCHEDULER_PARAMETERS: --array=1-4}}
pbs: {extends: .j, variables: {SCHEDULER_PARAMETERS: -A x -l select=1}}
two: {extends: .j, variables: {EAST_SCHEDULER_PARAMETERS: -N2}}
env: {stage: deploy, script: make, artifacts: {reports: {dotenv: a.env}}}
reads: {extends: .j, stage: .post, artifacts: {paths: [out]}}
later: {extends: .j, stage: .post, dependencies: [reads]}
apart: {extends: .j, stage: .post, needs: [{job: env, artifacts: false}]})");
  EXPECT_THAT(imported.left_out,
              ElementsAre("unread", "nothing", "array", "pbs", "two", "reads", "later"));
  EXPECT_THAT(names(), ElementsAre("good", "apart"));
}

TEST_F(RunnerJobs, TheArtifactsOfAJobThatStaysInGitLabMustBeThereToSubmit) {
  import(R"(build: {stage: build, script: make, artifacts: {paths: [deps/*-install/, program]}}
test: {variables: {SCHEDULER_PARAMETERS: -N1}, script: ./program})");
  EXPECT_THAT(imported.text, HasSubstr("deps, program]"));
  EXPECT_THAT([&] { return jobs(); }, testing::ThrowsMessage<InputError>(HasSubstr("deps")));
}

TEST_F(RunnerJobs, ATimeoutThatComesFirstIsTheWalltime) {
  import(R"(.j: {script: make, timeout: 1h 30m}
none: {extends: .j, variables: {SCHEDULER_PARAMETERS: -N1}}
long: {extends: .j, variables: {SCHEDULER_PARAMETERS: "--time=4:00:00"}}
short: {extends: .j, variables: {SCHEDULER_PARAMETERS: -t 5}})");
  EXPECT_EQ(job("none").walltime, Walltime::parse("90m"));
  EXPECT_EQ(job("long").walltime, Walltime::parse("90m"));
  EXPECT_THAT(job("short").sbatch, ElementsAre("-t5"));
  EXPECT_THAT(notes(), IsEmpty());
}

class OpenVariables : public Checkout {};

TEST_F(OpenVariables, AComputedImageIsLeftForVarAndNeverTakenFromAnOlderValue) {
  const std::string pipeline = R"yaml(variables: {CONT: stale, IMAGE: "r.org:5005/a:1"}
.j:
  extends: .cluster
  script:
    - export CONT=$(echo "$IMAGE" | sed s/:5005//)
    - sbatch --wait -N $DGXNNODES $TEST_CMD
one: {extends: .j, variables: {DGXNNODES: 1}}
two: {extends: .j, variables: {DGXNNODES: 2}})yaml";
  import(pipeline);
  EXPECT_THAT(notes(), Contains(NoteAt(".gitlab-ci.yml:5", "--var CONT=VALUE")));
  EXPECT_THAT([&] { return jobs(); }, testing::ThrowsMessage<InputError>(HasSubstr("CONT")));
  EXPECT_EQ(job("two", {{"CONT", "new"}}).container, Container{"new"});
  options.variables = {{"CONT", "given"}};
  import(pipeline);
  EXPECT_EQ(job("one").container, Container{"given"});
}

TEST_F(OpenVariables, JobsThatWouldGetDifferentValuesDoNotShareOne) {
  import(R"yaml(.j:
  extends: .cluster
  script:
    - if [ $KIND = old ]; then
    - TAG=1
    - fi
    - export CONT=image:$TAG
a: {extends: .j, variables: {KIND: old}}
b: {extends: .j, variables: {KIND: new}}
c: {extends: .j, variables: {KIND: old, OTHER: 1}}
read: {extends: .j, variables: {CONT: stale, COPY: $CONT}})yaml");
  const std::map<std::string, std::string> given{{"CONT_1", "x"}, {"CONT_2", "y"}};
  EXPECT_EQ(job("a", given).container, Container{"x"});
  EXPECT_EQ(job("b", given).container, Container{"y"});
  EXPECT_EQ(job("c", given).container, Container{"x"});
  EXPECT_THAT(imported.left_out, ElementsAre("read"));
}

}  // namespace
}  // namespace hpclaunch::test
