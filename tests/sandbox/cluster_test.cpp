// What a running sandbox offers.
#include <csignal>
#include <sstream>

#include "sandbox/checks.hpp"

namespace hpclaunch::test {
namespace {

TEST(SandboxCluster, RunsAJobOnFourNodesThroughSsh) {
  const Sandbox sandbox;
  EXPECT_EQ(
      output_of(login(sandbox.dir(), "srun -N4 --gres=gpu:8 printenv SLURMD_NODENAME | sort")),
      "n1\nn2\nn3\nn4\n");
}

TEST(SandboxCluster, DescribesItselfInAClusterFile) {
  const Sandbox sandbox({"--nodes", "1", "--workload-dir", "/opt/it's $here"});
  const std::string dir = std::filesystem::canonical(sandbox.dir());
  EXPECT_EQ(read_file(sandbox.cluster_file()),
            "name: sandbox\nssh: sandbox\nssh_config: '" + dir + "/ssh/config'\nrun_dir: '" + dir +
                "/runs'\nworkload_dir: '/opt/it''s $$here'\nbackend: mpi\nmpi: pmix\n"
                "poll_interval: 1s\nfile_delay: 3s\n");
}

TEST(SandboxCluster, ListensOnlyOnLoopbackDuringAPmixStep) {
  const Sandbox sandbox({"--nodes", "2"});
  // The sandbox's processes are those that share its sshd's limit on file locks.
  const auto listeners = output_of(sandbox.shell(R"sh(
      ssh -F ssh/config sandbox 'cd && srun --mpi=pmix -N2 sh -c "touch started; sleep 600"' \
          >/dev/null 2>&1 &
      until [ -e home/started ]; do sleep 0.05; done
      ours=$(grep -lxF "$(grep "file locks" "/proc/$(cat pids/sshd)/limits")" /proc/[0-9]*/limits)
      ss -Hltnp | grep -F "$(printf 'pid=%s,\n' $(cut -d/ -f3 <<<"$ours"))")sh"));
  for (const auto* program : {"sshd", "slurmctld", "slurmd", "slurmstepd", "srun"}) {
    EXPECT_THAT(listeners, HasSubstr('"' + std::string(program) + '"'));
  }
  std::istringstream lines(listeners);
  for (std::string line; std::getline(lines, line);) EXPECT_THAT(line, HasSubstr(" 127.0.0.1:"));
}

TEST(SandboxCluster, LoginsHaveTheirOwnHomeAndPrograms) {
  const Sandbox sandbox({"--nodes", "1"});
  write_program(sandbox.dir() / "home/bin/sinfo", "#!/bin/sh\necho wrapped\n");
  for (const auto* start_up_file : {".bashrc", ".zshenv", ".tcshrc"}) {
    write_file(sandbox.dir() / "home" / start_up_file, "echo welcome\n");
  }
  EXPECT_EQ(output_of(login(sandbox.dir(), "sinfo")), "welcome\nwrapped\n");
}

TEST(SandboxCluster, JobsCanBeInterrupted) {
  const Sandbox sandbox({"--nodes", "1"});
  EXPECT_EQ(output_of(login(sandbox.dir(), "srun sh -c 'trap \"echo got it\" INT; kill -INT $$'")),
            "got it\n");
  EXPECT_EQ(output_of(login(sandbox.dir(), "sh -c 'trap \"echo got it\" INT; kill -INT $$'")),
            "got it\n");
}

TEST(SandboxCluster, ExtraLinesReplaceOrJoinTheDefaults) {
  const Sandbox sandbox({"--nodes", "1", "--slurm-conf", "MinJobAge=7", "--slurm-conf",
                         "killwait=9", "--slurm-conf", "AuthInfo=cred_expire=5", "--slurm-conf",
                         "PartitionName=short Nodes=ALL MaxTime=3", "--slurm-conf",
                         "NodeName=DEFAULT CPUs=32", "--slurm-conf", "PartitionName=gpu Nodes=n1"});
  const auto config = sandbox.shell("scontrol show config | tr -s ' '");
  EXPECT_EQ(config.err, "");
  EXPECT_THAT(config.out, HasSubstr("MinJobAge = 7 sec"));
  EXPECT_THAT(config.out, HasSubstr("KillWait = 9 sec"));
  EXPECT_THAT(config.out, HasSubstr("AuthInfo = cred_expire=5,socket="));
  EXPECT_EQ(output_of(sandbox.shell("sinfo -h -o '%R %l %c'")),
            "batch 4:00:00 32\nshort 3:00 32\ngpu infinite 32\n");
}

TEST(SandboxCluster, DaemonsStopAndStartAgainWithTheirState) {
  const Sandbox sandbox({"--nodes", "1"});
  const auto job = output_of(sandbox.shell("sbatch --parsable --hold --wrap true"));
  for (const auto* daemon : {"sshd", "slurmctld", "n1"}) {
    const pid_t before = sandbox.pid(daemon);
    ASSERT_EQ(kill(before, SIGSTOP), 0);
    sandbox.stop(daemon);
    EXPECT_FALSE(is_alive(before)) << daemon;
    sandbox.start(daemon);
    EXPECT_TRUE(is_alive(sandbox.pid(daemon))) << daemon;
  }
  EXPECT_EQ(output_of(login(sandbox.dir(), "squeue -h -o %i")), job);
  EXPECT_EQ(output_of(login(sandbox.dir(), "srun echo ran")), "ran\n");

  const auto unknown = run_sandbox_script({"stop", sandbox.dir(), "n2"});
  EXPECT_EQ(unknown.code, 2);
  EXPECT_THAT(unknown.err, HasSubstr("choose from: sshd munged slurmctld n1"));
}

TEST(SandboxCluster, AccountingEnforcesAccountsAndCanGoDown) {
  const Sandbox sandbox({"--nodes", "1", "--accounting"});
  EXPECT_THAT(read_file(sandbox.cluster_file()), HasSubstr("\ndefaults: {account: research}\n"));
  EXPECT_THAT(sandbox.shell("sbatch -A nosuch --wrap true").err, HasSubstr("Invalid account"));
  EXPECT_EQ(output_of(sandbox.shell(R"sh(srun -A research -J probe true
      until sacct -nXP --name probe -S now-1hour -o account,state | grep COMPLETED; do sleep 0.1; done)sh")),
            "research|COMPLETED\n");

  sandbox.stop("slurmdbd");
  EXPECT_THAT(sandbox.shell("sacct").err, HasSubstr("Connection refused"));
  sandbox.start("slurmdbd");
  EXPECT_EQ(output_of(sandbox.shell("sacct -nXP --name probe -S now-1hour -o state")),
            "COMPLETED\n");
}

}  // namespace
}  // namespace hpclaunch::test
