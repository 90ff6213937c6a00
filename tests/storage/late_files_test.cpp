// Each case is a way for an NFS client's caches to delay or falsify a verdict.
#include <csignal>

#include "hpclaunch/cluster.hpp"
#include "storage/nfs_site.hpp"

namespace hpclaunch::test {
namespace {

/// The caches never expire here, so each record must be found by asking the server again.
TEST(LateFiles, NoVerdictWaitsForACacheOrIsMisledByOne) {
  const NfsSite site({.lost_replies = 2}, {"--nodes", "2"});
  site.configure("file_delay", "1h");
  // Its first attempt is on n1, which then remembers where the link to its output leads.
  write_file(site.dir() / "build.sub", R"sh(
if [[ ! -e $BOX/built-once ]]; then
  echo half >product; cat ../../output/product; : >$BOX/built-once; sleep 600
fi
echo whole >product)sh");
  const auto launcher = site.start({"submit", site.suite(R"(
jobs:
  build: {script: build.sub, retries: 1}
  use: {needs: build, nodelist: n1, command: 'grep whole $HPCLAUNCH_OUTPUT_OF_build/product'}
  allreduce: {needs: build, nodes: 2, workload: allreduce, options: {sizes: 8}}
  report-from-second-node:
    needs: build
    nodes: 2
    artifacts: [out/report.xml]
    command: |
      mkdir -p out; test ! -e out/report.xml
      if ((SLURM_PROCID == 0)); then : >$BOX/looked; exit; fi
      until [[ -e $BOX/looked ]]; do sleep 0.1; done
      echo '<testsuite tests="1"><testcase name="late"><failure/></testcase></testsuite>' >out/report.xml
  last-words: {needs: build, command: 'until [[ -e $BOX/go ]]; do sleep 0.1; done; echo oops; exit 1'}
)"),
                                    "--run", "r", "--artifacts", site.dir() / "artifacts"});
  site.await_file("built-once");
  site.sh("scontrol update nodename=n1 state=down reason=test");
  site.await_file("runs/r/jobs/build/2/end");
  site.fault({"heal"});
  // Someone looks at the log on the login node while it is empty.
  site.await_file("runs/r/jobs/last-words/1/started");
  EXPECT_TRUE(
      site.exec("login", {"ls", "-l", site.dir() / "runs/r/jobs/last-words/1"}).succeeded());
  write_file(site.dir() / "go", "");

  const auto result = launcher->finish();
  EXPECT_THAT(result.job("build").at("attempts"), SizeIs(2)) << result;
  EXPECT_EQ(result.verdict("use"), "passed") << result;
  EXPECT_EQ(result.verdict("allreduce"), "passed") << result;
  EXPECT_THAT(result.reason("report-from-second-node"), HasSubstr("late")) << result;
  EXPECT_THAT(result.job("last-words").at("log_tail").get<std::string>(), HasSubstr("oops"));
}

/// The second submission of an attempt can start on another node while the first writes the log.
TEST(LateFiles, AJobThatMayNotRunWritesNothingOverTheLogAndSeesAStopOrder) {
  const NfsSite site({}, {"--nodes", "2"});
  const auto launcher = site.start({"submit", site.suite(R"(
jobs:
  first:
    nodelist: n1
    must_not_match: FATAL
    command: 'until [[ -e $BOX/go ]]; do sleep 0.1; done; echo FATAL'
  held: {nodelist: n1, sbatch: [--begin=now+3600], command: 'echo x >>$BOX/ran'}
)"),
                                    "--run", "r"});
  site.await_file("runs/r/jobs/first/1/started");
  site.await_file("runs/r/jobs/held/1/receipt.1");
  site.sh(R"(cd runs/r/jobs/first/1
    sbatch --wait --nodelist=n2 --job-name=twin --open-mode=append --output=$PWD/log job.sub; test $? = 75)");
  EXPECT_THAT(site.lines("runs/r/jobs/first/1/log"), IsEmpty());
  write_file(site.dir() / "go", "");
  site.await_file("runs/r/jobs/first/1/outcome.json");

  // As when a launcher dies between its order and scancel. n1 has looked for that order before.
  launcher->signal(SIGKILL);
  launcher->finish();
  write_file(site.dir() / "runs/r/stop", "schema=1\nverdict=cancelled\nreason=stopped\n.\n");
  site.sh("scontrol update starttime=now jobid=" + site.jobs_in("pending").at(0));
  site.await_empty_queue();
  EXPECT_THAT(site.lines("ran"), IsEmpty());
  const auto result = site.run({"wait", "--run", "r"});
  EXPECT_EQ(result.verdict("first"), "failed") << result;
  EXPECT_EQ(result.verdict("held"), "cancelled") << result;
}

/// Slurm then runs the task in /tmp, where its test results are lost.
TEST(LateFiles, AJobDoesNotPassWhenItsSecondNodeLacksRunDir) {
  const NfsSite site({}, {"--nodes", "2"});
  site.fault({"hide", "n2", site.dir() / "runs"});
  const auto result = site.submit(R"(
jobs:
  unit:
    nodes: 2
    artifacts: [report.xml]
    command: |
      ((SLURM_PROCID == 0)) ||
        echo '<testsuite tests="1"><testcase name="t"><failure/></testcase></testsuite>' >report.xml
)",
                                  {"--artifacts", site.dir() / "artifacts"});
  EXPECT_EQ(result.verdict("unit"), "error") << result;
  EXPECT_EQ(result.job("unit").at("suspect_nodes"), Json::array({"n2"}));
}

/// The node's new kernel resets srun's connection. srun then gives up on its tasks, and exits with
/// 0.
TEST(LostNode, AJobDoesNotPassWhenItsSecondNodeRebootsDuringAStep) {
  const NfsSite site({}, {"--nodes", "2"});
  const std::string step = "sh -c 'echo x >>$BOX/began; [ $SLURM_PROCID = 0 ] || sleep 600'";
  write_file(site.dir() / "open.sub", "srun " + step + "\n");
  write_file(site.dir() / "redirected.sub", "srun " + step + " 2>errors\n");
  const auto launcher = site.start({"submit", site.suite(R"(
defaults: {nodes: 2}
jobs:
  open: {script: open.sub}
  redirected: {script: redirected.sub}
  command: {command: ")" + step + "\"}\n")});
  await("all tasks", [&] { return site.lines("began").size() == 6; });
  site.fault({"power", "n2", "off"});
  site.fault({"heal"});
  const auto result = launcher->finish();
  for (const char* job : {"command", "open"}) {
    EXPECT_EQ(result.verdict(job), "error") << result;
    EXPECT_EQ(result.job(job).at("suspect_nodes"), Json::array({"n2"})) << result;
  }
  EXPECT_NE(result.verdict("redirected"), "passed") << result;
}

TEST(LateFiles, ALoginNodeFindsRunsOrdersAndArtifactsThatItHadMissed) {
  const auto said = on_two_hosts({}, "lib='" + source_dir() +
                                         "/lib'"
                                         R"sh(
    look() (
      for part in shell/prelude store/{files,runs,attempts,artifacts}; do . "$lib/$part.sh"; done
      use_root "$PWD/b"; find_run r; scan_run; scan_attempt 0 j/1; list_artifacts "$PWD/b/work" out/file
    )
    mkdir -p a/r/jobs/j/1 a/work/out
    look >/dev/null 2>&1 || true
    for name in r/{plan.json,stop,jobs/j/stop,jobs/j/1/outcome.json} work/out/file; do echo x >a/$name; done
    look 2>&1 | tr '\0' '\n' | grep -x -E 'plan|run-stop|stop|outcome|artifact')sh");
  EXPECT_EQ(said, "plan\nrun-stop\nstop\noutcome\nartifact\n");
}

// acregmax and acdirmax in nfs(5). The campaign shows that no margin is needed above them.
TEST(LateFiles, TheDefaultDelayCoversTheDefaultCacheTime) {
  EXPECT_GE(Cluster().file_delay, std::chrono::seconds(60));
}

}  // namespace
}  // namespace hpclaunch::test
