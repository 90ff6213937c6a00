// Jobs are followed and cancelled whatever the site calls them, wherever they run, whoever looks.
#include <fmt/format.h>
#include <unistd.h>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

using testing::ContainsRegex;

/// Restarts the controller with a job_submit plugin that gives each job a name after its comment.
void rewrite_names(const Site& site) {
  write_file(site.dir() / "etc/job_submit.lua", R"lua(
function slurm_job_submit(job)
  local names = {replaced = job.name:gsub("%W", "_"), prefixed = "site." .. job.name,
                 cut = job.name:sub(1, -4), new = "job"}
  job.name = names[job.comment or "new"]
  return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
)lua");
  site.sh("echo JobSubmitPlugins=lua >>etc/slurm.conf");
  site.stop("slurmctld");
  site.Sandbox::start("slurmctld");
}

TEST(Renamed, JobsAreFollowedAdoptedAndCancelled) {
  const Site site;
  rewrite_names(site);
  site.configure("file_delay", "1ms");
  const auto suite = "defaults: {command: " + gated + R"(}
jobs:
  replaced: {sbatch: --comment=replaced}
  prefixed: {sbatch: --comment=prefixed}
  cut: {sbatch: --comment=cut}
  new:
  elsewhere: {sbatch: --chdir=/tmp}
)";
  // The first job's receipt is lost, so only its tag can find it.
  site.wrap("sbatch", R"(mkdir $BOX/first 2>/dev/null || { real "$@"; exit; }
real "$@" >/dev/null; echo 'sbatch: error: Socket timed out'; exit 1)");
  ASSERT_EQ(site.submit(suite, {"--detach", "--run", "old", "--supersede", "g"}).code, 0);
  await("all jobs", [&] { return site.lines("ran").size() == 5; });
  EXPECT_THAT(site.sh("squeue -h -o %j"), AllOf(HasSubstr("site.prefixed"), HasSubstr("job\n")));
  const auto stranger = site.sh("cd runs/old/jobs/new/1 && sbatch --parsable --hold --wrap true");
  const auto status = site.run({"status", "old"});
  for (const auto& job : status.report.at("jobs"))
    EXPECT_EQ(job.at("verdict"), "running") << status;
  EXPECT_THAT(site.run({"cancel", "old", "--job", "elsewhere"}).out, HasSubstr("1 cancelled"));
  EXPECT_THAT(site.jobs_in("running"), SizeIs(4));

  const auto launcher = site.start({"submit", site.suite(suite), "--supersede", "g"});
  await("the new jobs", [&] { return site.lines("ran").size() == 10; });
  await("the old jobs to end", [&] { return site.jobs_in("cancelled").size() == 5; });
  write_file(site.dir() / "go", "");
  const auto result = launcher->finish();
  EXPECT_EQ(result.code, 0) << result;
  EXPECT_EQ(site.submitted(), 11);
  EXPECT_THAT(site.jobs_in("pending,running"), ElementsAre(stranger));
}

TEST(Renamed, AJobWithNoTagLeftIsKnownByItsIdAndLog) {
  const Site site;
  site.wrap("sbatch", R"(real "${@:1:$#-1}" --job-name=job <"${*: -1}")");
  const Words held{"submit", "--detach", "--supersede", "g", "--sbatch=--hold", "--", "true"};
  ASSERT_EQ(site.run(held).code, 0);
  ASSERT_EQ(site.run(held).code, 0);
  EXPECT_THAT(site.jobs_in("pending"), ElementsAre("2"));
  const auto status = site.run({"status"});
  EXPECT_THAT(status.reason("command"), HasSubstr("JobHeld")) << status;
  EXPECT_EQ(site.run({"cancel", status.report.at("run")}).code, 0);
  EXPECT_THAT(site.jobs_in("pending"), IsEmpty());
}

/// Starts a cluster `west`, with the node `w1`, that shares the sandbox's database. Its daemons
/// start from a login, so that they end with the sandbox.
void add_cluster(const Site& site) {
  site.sh(R"sh(
    set -e
    port=$(sed -n 's/^SlurmctldPort=//p' etc/slurm.conf)
    mkdir west state/west spool/w1 tmp/w1
    cp etc/*.conf west
    sed -i -E "s/^ClusterName=.*/ClusterName=west/; s/^SlurmctldPort=.*/SlurmctldPort=$((port + 4))/
      s|^StateSaveLocation=.*|&/west|; s/slurmctld.pid/west.pid/
      s/^NodeName=n1(.*)Port=[0-9]+/NodeName=w1\1Port=$((port + 5))/" west/slurm.conf
    [ ! -e west/topology.conf ] || sed -i 's/Nodes=.*/Nodes=w1/' west/topology.conf
    sacctmgr -i add cluster west
    sacctmgr -i add account research cluster=west
    sacctmgr -i add user "$(id -un)" account=research cluster=west
    unshare=$(sed -n 's/ [^ ]*srun .*//; s/^exec //p' etc/wrappers/srun 2>/dev/null || true)
    ssh -F ssh/config sandbox "export SLURM_CONF=$PWD/west/slurm.conf PATH='$PATH:/usr/sbin'
      $unshare setsid -f slurmctld -D >$PWD/log/west.log 2>&1 </dev/null
      $unshare setsid -f slurmd -D -N w1 >$PWD/log/w1.log 2>&1 </dev/null"
  )sh");
  await("west", [&] { return site.shell("sinfo -M west -h -t idle | grep w1").succeeded(); });
}

TEST(OtherClusters, JobsAreFollowedThroughSlurmClustersAndAFederation) {
  const Site site({"--accounting", "--nodes", "1"});
  add_cluster(site);
  const auto queued = [&](const char* cluster) {
    return site.sh(fmt::format("squeue -M {} -h -t pending,running -o %i", cluster));
  };

  // Job 1 is ours on west, and a stranger on the other cluster.
  site.sh("scontrol update nodename=n1 state=drain reason=test; sbatch --hold --wrap true");
  site.configure("login_setup", "export SLURM_CLUSTERS=west");
  ASSERT_EQ(site.run({"submit", "--detach", "--run", "r", "--sbatch=--hold", "--", "true"}).code,
            0);
  site.configure("login_setup", "export SLURM_CLUSTERS=sandbox,west");
  EXPECT_EQ(site.run({"cancel", "r", "--job", "command"}).code, 0);
  EXPECT_EQ(queued("west"), "");
  EXPECT_EQ(queued("sandbox"), "1");

  // Only accounting can say what became of a job that never started and is forgotten.
  site.configure("login_setup", "export SLURM_CLUSTERS=west");
  ASSERT_EQ(site.run({"submit", "--detach", "--sbatch=--hold", "--", "true"}).code, 0);
  site.sh("scancel -M west 2; scancel 1");
  site.wrap("squeue", "true");
  site.configure("file_delay", "1m");
  EXPECT_EQ(site.run({"wait"}).verdict("command"), "cancelled");

  site.sh("rm home/bin/squeue; sacctmgr -i add federation both clusters=sandbox,west");
  site.configure("login_setup", "");
  await("the federation", [&] {
    return site.shell("scontrol show federation | grep 'Sibling.*Recv:Yes/Yes'").succeeded();
  });
  const auto launcher =
      site.start({"submit", "--run", "moved",
                  site.suite("defaults: {command: " + gated + "}\njobs: {a: , b: }")});
  await("both jobs", [&] { return site.lines("ran").size() == 2; });
  EXPECT_THAT(site.sh("squeue --local --all -h -t all -o %T"), HasSubstr("REVOKED"));
  EXPECT_THAT(site.run({"cancel", "moved", "--job", "b"}).out, HasSubstr("1 cancelled"));
  EXPECT_THAT(queued("west"), ContainsRegex("^[0-9]+$"));
  write_file(site.dir() / "go", "");
  const auto result = launcher->finish();
  EXPECT_EQ(result.verdict("a"), "passed") << result;
  EXPECT_THAT(result.job("a").at("attempts"), SizeIs(1));
  EXPECT_EQ(result.verdict("b"), "cancelled") << result;

  site.sh("rm runs/moved/jobs/a/1/outcome.json");
  site.wrap("squeue", "true");
  EXPECT_EQ(site.run({"wait", "moved"}).verdict("a"), "passed");
}

/// A sandbox of root's, whose runs the user `nobody` can read and write too.
class TwoUsers : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can act as a second user";
  }

  static void share(const Site& site) {
    site.configure("private_runs", "false");
    write_file(site.dir() / "home/.bashrc", "umask 000\n");
    site.sh(
        fmt::format("chmod 755 . private; mkdir -p -m 777 runs; cp '{}' launcher; "
                    "grep -v ^ssh cluster.yaml >second.yaml; "
                    "echo \"login_setup: export SLURM_CONF=$SLURM_CONF PATH=$PATH\" >>second.yaml",
                    cli_path()));
  }
  /// What it printed, and then its exit code.
  static std::string second(const Site& site, const std::string& words) {
    return site.sh(
        fmt::format("setpriv --reuid=nobody --regid=65534 --clear-groups ./launcher {} "
                    "-c second.yaml 2>&1; echo \"exit $?\"",
                    words));
  }
  static std::string files(const Site& site) {
    return site.sh("find runs/r -user nobody -o -name outcome.json -o -name stop");
  }

  const std::string suite =
      "jobs: {a: {command: " + gated + "}, b: {command: 'true', sbatch: --hold}}";
};

TEST_F(TwoUsers, TheSecondFollowsTheOwnersJobsAndIsRefusedAllElse) {
  const Site site;
  site.configure("file_delay", "1ms");
  share(site);
  ASSERT_EQ(site.submit(suite, {"--detach", "--run", "r", "--supersede", "g"}).code, 0);
  site.await_file("ran");
  EXPECT_THAT(second(site, "status r"), AllOf(HasSubstr("running"), HasSubstr("JobHeld")));
  for (const char* words :
       {"cancel r", "cancel r --job a", "wait r --deadline 1s",
        "submit suite.yaml --run r --detach", "submit suite.yaml --supersede g"}) {
    EXPECT_THAT(second(site, words), ContainsRegex("belongs to root.*exit 3$")) << words;
  }
  EXPECT_THAT(site.jobs_in("pending,running"), SizeIs(2));

  site.sh("(sleep 1; touch go; scontrol release 2) >/dev/null 2>&1 &");
  EXPECT_THAT(second(site, "wait r"), ContainsRegex("2 passed.*exit 0$"));
  EXPECT_THAT(second(site, "logs r a --follow"), HasSubstr("exit 0"));
  EXPECT_EQ(files(site), "");
  EXPECT_EQ(site.run({"wait", "r"}).code, 0);

  ASSERT_EQ(
      site.submit("jobs: {a: {command: echo x, must_match: x}, b: {command: 'true', needs: a}}",
                  {"--detach", "--run", "rest"})
          .code,
      0);
  EXPECT_THAT(second(site, "wait rest"), ContainsRegex("run wait as root.*exit 3$"));
  EXPECT_EQ(site.submitted(), 3);
}

TEST_F(TwoUsers, JobsThatSlurmHidesGetNoVerdict) {
  const Site site({"--slurm-conf", "PrivateData=jobs"});
  site.configure("file_delay", "1ms");
  share(site);
  ASSERT_EQ(site.submit(suite, {"--detach", "--run", "r"}).code, 0);
  EXPECT_THAT(second(site, "wait r"), ContainsRegex("Slurm does not show you.*exit 3$"));
  EXPECT_EQ(files(site), "");
}

TEST(DetachedChain, GoesInOneBatchAndEndsWithItsFirstFailure) {
  const Site site;
  std::string yaml =
      "defaults: {command: 'echo x >>$BOX/ran'}\njobs:\n"
      "  j0: {sbatch: --hold}\n  j1: {command: exit 1, needs: j0}\n";
  for (int i = 2; i < 30; ++i) yaml += fmt::format("  j{}: {{needs: [j0, j{}]}}\n", i, i - 1);
  site.wrap("sbatch", R"sh(p=${*: -1}; echo "${p%.*}" >>$BOX/shells; real "$@")sh");
  ASSERT_EQ(site.submit(yaml, {"--detach"}).code, 0);
  EXPECT_LT(std::stoi(site.sh("sort -u shells | wc -l")), 10);
  EXPECT_THAT(site.sh("squeue -h -j 30 -o %E"), ContainsRegex("afterok:1.*afterok:29"));
  site.sh("scontrol release 1");
  const auto result = site.run({"wait"});
  EXPECT_EQ(result.reason("j29"), "not run: it needs j28, whose verdict is skipped") << result;
  EXPECT_THAT(site.lines("ran"), SizeIs(1));
  EXPECT_THAT(site.jobs_in("pending,running"), IsEmpty());
}

TEST(Pruning, RefusesMonthsAndFreesAFullDisk) {
  const Site site;
  for (const char* age : {"6M", "6m", "1.5 M", "6mo", "6Ms", "1d6M", "2 months"}) {
    const auto result = site.run({"prune", "--older-than", age});
    EXPECT_EQ(result.code, 2) << age;
    EXPECT_THAT(result.err, HasSubstr("180d")) << age;
  }
  for (const char* age : {"6min", "1h30m"})
    EXPECT_EQ(site.run({"prune", "--older-than", age}).code, 0) << age;

  // The older run frees no space, so there is none for the record that it was pruned.
  ASSERT_EQ(site.run({"submit", "--run", "empty", "--", "true"}).code, 0);
  ASSERT_EQ(site.run({"submit", "--run", "large", "--", "seq 100000"}).code, 0);
  site.configure("ssh", "");
  site.configure("run_dir", (site.dir() / "disk").string());
  const auto script = write_file(site.dir() / "full.sh", R"(
    mkdir disk && mount -t tmpfs -o size=2m none disk && cp -a runs/* disk || exit
    sleep 2
    cat /dev/zero >disk/filler 2>/dev/null
    TMPDIR=$PWD/disk "$1" prune --older-than 1s -c cluster.yaml
    echo "exit $?"
    ls disk/*/pruned && find disk -name log)");
  EXPECT_THAT(
      site.sh(fmt::format("unshare {} bash {} '{}'", geteuid() == 0 ? "-m" : "-mc --keep-caps",
                          script.string(), cli_path())),
      testing::EndsWith("exit 0\ndisk/empty/pruned\ndisk/large/pruned"));
}

}  // namespace
}  // namespace hpclaunch::test
