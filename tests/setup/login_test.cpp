// What jobs get from a user's login files.
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

const std::string profile = R"(echo Welcome
module() { [ "$2" = tools ] && export PATH=$HOME/tools:$PATH; }
rm() { echo "rm: are you sure?"; return 1; }
export -f rm
export SCRATCH=/scratch/me HF_TOKEN=from-profile OTHER_TOKEN=from-profile CODE=from-profile
export SBATCH_PARTITION=nowhere SLURM_CLUSTERS=other SLURM_CONF=/nowhere
cd /
)";

TEST(LoginFiles, GiveJobsTheirModulesButNeitherCredentialsNorSlurmSettings) {
  const Site site({"--nodes", "1"});
  write_file(site.dir() / "home/.bash_profile", profile);
  write_program(site.dir() / "home/tools/tool", "#!/bin/sh\n");
  write_file(site.dir() / "job.sub", "#!/bin/bash -e\nmodule load tools\nsrun tool\n");
  auto run = site.submit(R"(
jobs:
  script: {script: job.sub}
  plain: {command: '[[ $SCRATCH == /scratch/me && -z $HF_TOKEN$OTHER_TOKEN$CODE ]] && module load tools'}
  secret: {command: '[[ $HF_TOKEN$CODE == hunter2* ]]', secrets: [HF_TOKEN, CODE]})",
                         {}, {"HF_TOKEN=hunter2", "CODE=swordfish"});
  EXPECT_EQ(run.code, 0) << run;

  // The program is found only after the set-up.
  site.sh("cp " + binary_dir() + "/bin/hpclaunch-workload home/tools");
  site.configure("job_setup", "[module load tools]");
  site.configure("workload_dir", "");
  run = site.run({"doctor"});
  EXPECT_EQ(run.code, 0) << run;
  EXPECT_THAT(run.out,
              AllOf(HasSubstr("home/tools/hpclaunch-workload"), HasSubstr("passed on n1")));

  // A login file that replaces the shell does no harm to the launcher's.
  site.configure("job_setup", "");
  write_file(site.dir() / "home/.bash_profile", "exec sh\n");
  run = site.submit("jobs: {a: {command: 'true'}}");
  EXPECT_EQ(run.code, 0) << run;
}

}  // namespace
}  // namespace hpclaunch::test
