// Up and down: in which folders, on which ports, and what is left afterwards.
#include <unistd.h>

#include <future>
#include <set>
#include <sstream>

#include "sandbox/checks.hpp"

namespace hpclaunch::test {
namespace {

namespace fs = std::filesystem;

std::string first_port(const fs::path& dir) {
  const auto line = read_file(dir / "ssh/known_hosts");
  const auto start = line.find(':') + 1;
  return line.substr(start, line.find(' ') - start);
}

TEST(SandboxLifecycle, DownEndsDaemonsJobsAndLoginsButNoOtherSandbox) {
  const Sandbox neighbour({"--nodes", "1"});
  const Sandbox sandbox({"--nodes", "1"});
  // The escapee leaves its parent, its session and its environment behind.
  write_program(sandbox.dir() / "home/bin/escape", R"sh(#!/bin/sh
    trap '' TERM HUP
    (setsid env -i sleep 600 </dev/null >/dev/null 2>&1 & echo $!))sh");
  std::istringstream pids(output_of(login(sandbox.dir(), "escape")) + output_of(sandbox.shell(R"sh(
      sbatch -Q -o job.out --wrap 'home/bin/escape; echo $$ $PPID; touch started; exec sleep 600'
      until [ -e started ]; do sleep 0.05; done
      cat job.out pids/*
      kill -STOP "$(cat pids/slurmctld)")sh")));
  std::vector<pid_t> processes;
  for (pid_t pid = 0; pids >> pid;) processes.push_back(pid);
  ASSERT_EQ(processes.size(), 8U);
  EXPECT_THAT(processes, testing::Each(testing::Truly(is_alive)));

  output_of(run_sandbox_script({"down", sandbox.dir()}));
  EXPECT_THAT(processes, testing::Each(Not(testing::Truly(is_alive))));
  EXPECT_FALSE(fs::exists(sandbox.cluster_file()));
  EXPECT_EQ(output_of(login(neighbour.dir(), "srun echo ran")), "ran\n");
}

TEST(SandboxLifecycle, ComesUpAgainAfterDownWithAnEmptyQueueAndTheOldRuns) {
  const Sandbox sandbox({"--nodes", "2"});
  const auto result = write_file(sandbox.dir() / "runs/result", "kept");
  output_of(sandbox.shell("sbatch --hold --wrap true"));
  sandbox.stop("slurmctld");
  output_of(run_sandbox_script({"down", sandbox.dir()}));
  output_of(run_sandbox_script({"up", sandbox.dir(), "--nodes", "1"}));
  EXPECT_EQ(output_of(login(sandbox.dir(), "squeue -h; sinfo -h -p batch -o %N")), "n1\n");
  EXPECT_EQ(read_file(result), "kept");
}

TEST(SandboxLifecycle, ComesUpAgainAfterARebootAndSparesWhoeverHasTheOldPids) {
  const Sandbox sandbox({"--nodes", "1"});
  output_of(sandbox.shell(R"sh(
      ours=$(grep -lxF "$(grep "file locks" "/proc/$(cat pids/sshd)/limits")" /proc/[0-9]*/limits)
      for pid in $(cut -d/ -f3 <<<"$ours"); do
        kill -KILL "$pid"
        while ps -o stat= -p "$pid" | grep -qv '^Z[^l]*$'; do sleep 0.01; done
      done)sh"));
  for (const auto& pid_file : fs::directory_iterator(sandbox.dir() / "pids")) {
    write_file(pid_file, std::to_string(getpid()));
  }
  sandbox.stop("sshd");
  output_of(run_sandbox_script({"up", sandbox.dir(), "--nodes", "1"}));
  EXPECT_EQ(output_of(login(sandbox.dir(), "srun echo ran")), "ran\n");
}

TEST(SandboxLifecycle, ARunningSandboxSurvivesRivalsForItsFolderAndPorts) {
  const Sandbox sandbox({"--nodes", "1"});
  const auto again = run_sandbox_script({"up", sandbox.dir()});
  EXPECT_EQ(again.code, 3);
  EXPECT_THAT(again.err, HasSubstr("already up"));

  const TempDir other;
  for (const auto* file : {".hpclaunch-sandbox", "private/settings"}) {
    write_file(other / file, read_file(sandbox.dir() / file));
  }
  output_of(run_sandbox_script({"down", other.path()}));

  const DownAtExit guard(other.path());
  sandbox.stop("sshd");
  const auto rival = run_sandbox_script({"up", other.path(), "--port", first_port(sandbox.dir())});
  EXPECT_EQ(rival.code, 3);
  EXPECT_THAT(rival.err, HasSubstr("choose another --port"));
  sandbox.start("sshd");
  EXPECT_EQ(output_of(login(sandbox.dir(), "srun echo ran")), "ran\n");
}

TEST(SandboxLifecycle, SandboxesThatDrawTheSamePortsAtOnceAllComeUp) {
  const TempDir parent;
  const std::vector<fs::path> dirs{parent / "a", parent / "b", parent / "c"};
  const DownAtExit guards[] = {DownAtExit(dirs[0]), DownAtExit(dirs[1]), DownAtExit(dirs[2])};
  // Run by every bash at its start, so that all three try the same blocks in the same order.
  const std::string seed = write_file(parent / "seed", "RANDOM=1\n");
  const std::string script = source_dir() + "/tools/sandbox/sandbox.sh";
  std::vector<std::future<CommandResult>> starts;
  starts.reserve(dirs.size());
  for (const auto& dir : dirs) {
    starts.push_back(std::async(std::launch::async, [&] {
      return local_host()->run(
          {.argv = {"env", "BASH_ENV=" + seed, script, "up", dir, "--nodes=1"}});
    }));
  }
  for (auto& start : starts) output_of(start.get());
  std::set<std::string> ports;
  for (const auto& dir : dirs) {
    ports.insert(first_port(dir));
    EXPECT_EQ(output_of(login(dir, "srun echo ran")), "ran\n");
  }
  EXPECT_EQ(ports.size(), dirs.size());
}

TEST(SandboxLifecycle, WorksSilentlyInALongFolderWithPunctuation) {
  const TempDir parent;
  const auto dir = parent / std::string(150, 'x') / "a b'c\"d$(false)#%h,\\é";
  const DownAtExit guard(dir);
  const auto up = run_sandbox_script({"up", dir, "--nodes", "2"});
  EXPECT_EQ(output_of(up) + up.err, "");
  EXPECT_THAT(read_file(dir / "cluster.yaml"), HasSubstr("/a b''c\"d$$(false)#%h,\\é/runs'\n"));
  EXPECT_EQ(output_of(login(dir, "srun --mpi=pmix -N2 echo ran")), "ran\nran\n");

  const fs::path link = fs::path(output_of(login(dir, "printenv HOME"))).parent_path();
  EXPECT_TRUE(fs::is_symlink(link));
  const auto down = run_sandbox_script({"down", dir});
  EXPECT_EQ(output_of(down) + down.err, "");
  EXPECT_FALSE(fs::is_symlink(link));
}

TEST(SandboxLifecycle, AFailedStartShowsTheDaemonsWordsAndLeavesNothingRunning) {
  const TempDir dir;
  const DownAtExit guard(dir.path());
  const auto up = run_sandbox_script({"up", dir.path(), "--slurm-conf", "NoSuchKey=1"});
  EXPECT_EQ(up.code, 3);
  EXPECT_THAT(up.err, HasSubstr("NoSuchKey"));
  // pgrep exits with 1 when nothing matches; munged and sshd have the folder among their arguments.
  EXPECT_EQ(local_host()->run({.argv = {"pgrep", "-f", dir.path()}}).code, 1);
}

}  // namespace
}  // namespace hpclaunch::test
