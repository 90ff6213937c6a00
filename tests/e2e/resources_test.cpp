// What a job asks for is what real Slurm gives it, and what a command list says is what decides.
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(Resources, WhatWasAskedForIsWhatRuns) {
  const Site site;
  const auto script = [&](const char* name, const std::string& lines) {
    write_file(site.dir() / name, "#!/bin/bash\n" + lines +
                                      "\necho \"nodes=$SLURM_JOB_NUM_NODES tasks=$SLURM_NTASKS "
                                      "gpus=$SLURM_GPUS_ON_NODE memory=$SLURM_MEM_PER_NODE.\"\n");
  };
  script("gres.sh", "#SBATCH --gres=gpu:4");
  script("total.sh", "#SBATCH -G 4 -n 4");
  script("memory.sh", "#SBATCH --mem-per-cpu=100M");
  script("old.sh", "#SLURM -N2");
  const auto result = site.submit(R"(
jobs:
  gres: {script: gres.sh, gpus_per_node: 2, must_match: 'gpus=2 '}
  none: {script: gres.sh, gpus_per_node: 0, must_match: 'gpus= '}
  total: {script: total.sh, gres: 'gpu:2', tasks_per_node: 2, must_match: 'nodes=1 tasks=2 gpus=2 '}
  memory: {script: memory.sh, memory: 1G, walltime: 2 hours, must_match: 'memory=1024\.'}
  old: {script: old.sh, must_match: 'nodes=2 '}
  tasks: {command: 'echo "of $SLURM_STEP_NUM_TASKS."', sbatch: [--ntasks=4], must_match: 'of 4\.'}
  cpus: {command: '[ $SLURM_CPUS_ON_NODE = 3 ]', sbatch: [-c3]}
  .ranks: {workload: allreduce, options: {sizes: 1KiB, backend: mpi}}
  ranks-gres: {extends: .ranks, sbatch: [-N2, '--gres=gpu:2']}
  ranks-total: {extends: .ranks, nodes: 2, sbatch: [-G2]}
  ranks-per-gpu: {extends: .ranks, sbatch: [-G1, --ntasks-per-gpu=2]}
  block: {command: ['for i in 1 2; do', '[ $i = 1 ] && continue', 'echo "at $i"', done, 'true'], must_match: at 2}
  and-list: {command: ['cd no-such-folder && ctest', echo done], allow_failure: true}
  negation: {command: ['echo ERROR >out', '! grep ERROR out', echo done], allow_failure: true}
)");
  EXPECT_EQ(result.code, 0) << result;
  EXPECT_EQ(result.verdict("and-list"), "failed");
  EXPECT_EQ(result.verdict("negation"), "failed");
  EXPECT_THAT(result.job("ranks-gres").at("nodes"), SizeIs(2));
}

TEST(Resources, AHeterogeneousJobIsOneJob) {
  const Site site({"--accounting", "--slurm-conf", "SchedulerParameters=bf_interval=1"});
  std::string jobs = "defaults: {walltime: 9m}\njobs:\n";
  const auto add = [&](const std::string& name, const std::string& body, const char* keys = "") {
    write_file(site.dir() / (name + ".sh"),
               "#!/bin/bash\n#SBATCH -N1\n#SBATCH hetjob\n#SBATCH -N1 -p short -x n4\n" + body);
    jobs += "  " + name + ": {script: " + name + ".sh, " + keys + "}\n";
  };
  add("good", R"sh(set -e; echo x >>$BOX/ran
[ "$(srun echo a : echo b | sort | xargs)" = 'a b' ]
[ "$(squeue -h -j $SLURM_JOB_ID -o '%P %l' | sort | xargs)" = 'batch 9:00 short 9:00' ]
# Slurm 26.05 cancels the whole job when such an srun is stopped.
[ "$(sinfo -V | grep -oE '[0-9]+' | head -n 1)" -lt 26 ] || exit 0
srun sleep 300 : sh -c 'touch ready; exec sleep 300' &
until [ -e ready ]; do sleep 0.1; done; kill $!; wait $! || true)sh");
  add("failed", "perl -e '`command -p srun --het-group=1 sh -c \"exit 3\" 2>&1`'");
  add("refused", "perl -e '`command -p srun true : -n99 true 2>&1;`'");
  add("after", "true", "needs: good");
  const auto result = site.submit(jobs);
  EXPECT_EQ(result.verdict("good"), "passed") << result;
  EXPECT_THAT(result.job("good").at("nodes"), SizeIs(2));
  EXPECT_EQ(result.verdict("after"), "passed");
  EXPECT_THAT(result.reason("failed"), HasSubstr("exited with code 3"));
  EXPECT_EQ(result.verdict("refused"), "failed");
  EXPECT_THAT(site.lines("ran"), SizeIs(1));

  // The second component loses its node. The retry is cancelled.
  jobs = "jobs:\n";
  add("lost", R"sh([ ! -e $BOX/lost ] || touch $BOX/again
srun sleep 300 : sh -c 'sleep 2; [ -e $BOX/lost ] || { echo $SLURMD_NODENAME >node; mv node $BOX/lost; }; sleep 300')sh",
      "retries: 1");
  const auto launcher = site.start({"submit", site.suite(jobs), "--run", "r"});
  site.await_file("lost");
  site.sh("scontrol update nodename=$(cat lost) state=down reason=test");
  site.await_file("again");
  const auto excluded = "n[" + site.lines("lost").at(0).substr(1) + ",4]";
  EXPECT_EQ(site.sh("squeue -h -o %x | xargs"), excluded + " " + excluded);
  EXPECT_EQ(site.run({"cancel", "r"}).code, 0);
  const auto cancelled = launcher->finish();
  EXPECT_EQ(cancelled.verdict("lost"), "cancelled") << cancelled;
  EXPECT_THAT(cancelled.job("lost").at("attempts").at(0).at("suspect_nodes"),
              ElementsAre(site.lines("lost").at(0)));
  site.await_empty_queue();
}

TEST(Resources, ACredentialArrivesAndIsStoredNowhere) {
  const Site site;
  const auto result =
      site.submit(R"(
variables: {HUB: '${env:MY_HUB_TOKEN}'}
jobs:
  a: {command: 'echo "$HUB $DB_PASSWORD ${#HUB} ${#DB_PASSWORD}"', must_match: ' 14 15$'}
  not-chosen: {command: 'true', secrets: [OTHER]}
)",
                  {"--var", "DB_PASSWORD=made-up-value-2", "--var", "OTHER=made-up-3", "-j", "a"},
                  {"MY_HUB_TOKEN=made-up-value1"});
  EXPECT_EQ(result.code, 0) << result;
  EXPECT_THAT(result.report.dump(), Not(HasSubstr("made-up")));
  EXPECT_EQ(site.sh("! grep -rl made-up '" + (site.dir() / "runs").string() + "'"), "");
}

}  // namespace
}  // namespace hpclaunch::test
