// What runs unattended needs: a choice of clusters, superseding, and cron.
#include <fmt/format.h>

#include <csignal>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

class TwoClusters : public testing::Test {
 protected:
  TwoClusters() {
    east.configure("name", "east");
    west.configure("name", "west");
  }

  /// Each call has a new home unless it is given one, like a CI runner.
  Finished launch(Words words, const Words& environment = {}) {
    words.insert(words.begin() + 1, {"--cluster", east.cluster_file()});
    return west.run(words, environment);
  }

  Site east{{"--nodes", "2"}};
  Site west{{"--nodes", "1"}};
};

TEST_F(TwoClusters, TheFirstThatIsFreeGetsTheRun) {
  const auto suite =
      east.suite("defaults: {command: 'true', walltime: 1m}\njobs: {small: , large: {nodes: 2}}");
  EXPECT_EQ(launch({"submit", suite}).report.at("cluster"), "east");

  east.sh(
      "sbatch -N2 --exclusive -t 60 --wrap 'sleep 600' && sbatch -N2 --exclusive -t 60 --wrap "
      "true");
  await("a full cluster", [&] { return east.jobs_in("running").size() == 1; });
  east.configure("busy", "{pending_jobs: 0}");
  const auto queued = launch({"submit", suite});
  EXPECT_EQ(queued.code, 3) << queued;
  EXPECT_EQ(queued.job("small").at("cluster"), "west");
  EXPECT_EQ(queued.verdict("small"), "passed");
  EXPECT_EQ(queued.verdict("large"), "skipped");
  EXPECT_THAT(queued.out, HasSubstr("east is busy: 1 job pending"));

  east.configure("busy", "{start_delay: 10m}");
  west.configure("max_nodes", "1");
  const auto delayed = launch({"submit", suite});
  EXPECT_THAT(delayed.out, HasSubstr("east is busy: a start in"));
  EXPECT_THAT(delayed.reason("large"), HasSubstr("max_nodes"));

  east.stop("sshd");
  EXPECT_THAT(launch({"submit", suite}).out, HasSubstr("east is unreachable"));
}

TEST_F(TwoClusters, ARunNeverStartsAgainElsewhere) {
  const auto suite = east.suite("jobs: {a: {command: sleep 600}}");
  const Words same_home{"XDG_STATE_HOME=" + (east.dir() / "home/state").string()};
  ASSERT_EQ(launch({"submit", suite, "--run", "both-up", "--detach"}).code, 0);
  west.stop("sshd");
  ASSERT_EQ(launch({"submit", suite, "--run", "west-down", "--detach"}, same_home).code, 0);
  west.Sandbox::start("sshd");
  EXPECT_EQ(launch({"status", "both-up"}).report.at("cluster"), "east");

  east.stop("sshd");
  for (const auto& result : {launch({"submit", suite, "--run", "both-up"}),
                             launch({"submit", suite, "--run", "west-down"}, same_home)}) {
    EXPECT_EQ(result.code, 3) << result;
    EXPECT_THAT(result.err, HasSubstr("will not start again elsewhere"));
  }
  EXPECT_EQ(west.run({"submit", suite, "--run", "both-up"}).code, 2);
  EXPECT_EQ(west.submitted(), 0);
}

TEST(Supersede, CancelsTheOlderRunOfItsGroupOnly) {
  const Site site;
  const auto suite = site.suite("jobs: {a: {command: " + gated + "}}");
  const auto older = site.start({"submit", suite, "--supersede", "branch/x"});
  const auto other = site.start({"submit", suite, "--supersede", "branch/y"});
  await("both runs", [&] { return site.lines("ran").size() == 2; });
  const auto newer = site.start({"submit", suite, "--supersede", "branch/x", "--run", "push-2"});
  const auto superseded = older->finish();
  EXPECT_EQ(superseded.code, 3) << superseded;
  EXPECT_EQ(superseded.reason("a"), "superseded by run push-2");
  write_file(site.dir() / "go", "");
  EXPECT_EQ(other->finish().code, 0);
  EXPECT_EQ(newer->finish().code, 0);
}

/// Runs a crontab line as cron does: a bare environment, `sh`, and `%` ending the command.
Finished fire(const std::string& line, const Site& site) {
  auto command = line.substr(line.find("cd "));
  for (auto at = command.find('%'); at != std::string::npos; at = command.find('%', at)) {
    command.erase(command[at - 1] == '\\' ? at - 1 : at,
                  command[at - 1] == '\\' ? 1 : std::string::npos);
  }
  return Process({"env", "-i", "HOME=" + (site.dir() / "home").string(), "PATH=/usr/bin:/bin",
                  "/bin/sh", "-c", command})
      .finish();
}

TEST(Cron, AGoodNightIsSilentAndABadOneIsNot) {
  const Site site;
  site.configure("ssh", "");
  write_file(site.dir() / "secrets", "TOKEN=hunter2hunter2\n");
  const auto suite = site.suite(
      "jobs: {a: {secrets: TOKEN, command: 'printf %s \"$TEXT$TOKEN\" >$BOX/got; test ! -e "
      "$BOX/bad'}}");
  const auto line = site.sh(fmt::format(
      R"({} cron {} -c cluster.yaml --schedule '*/5 * * * *' --env-file secrets --var 'TEXT=100% \% \\ it'\''s' --notify 'cat >notified')",
      cli_path(), suite));
  const auto good = fire(line, site);
  EXPECT_EQ(good.code, 0) << good;
  EXPECT_EQ(good.out + good.err, "");
  EXPECT_EQ(read_file(site.dir() / "got"), R"(100% \% \\ it'shunter2hunter2)");
  EXPECT_EQ(Json::parse(read_file(site.dir() / "notified")).at("verdict"), "passed");

  write_file(site.dir() / "bad", "");
  const auto bad = fire(line, site);
  EXPECT_EQ(bad.code, 1) << bad;
  EXPECT_THAT(bad.out, HasSubstr("1 failed"));
  EXPECT_EQ(Json::parse(read_file(site.dir() / "notified")).at("verdict"), "failed");
}

TEST(Cron, DoesNotPileOnLastNightsRun) {
  const Site site;
  ASSERT_EQ(site.submit("name: nightly\njobs: {a: {command: sleep 600}}",
                        {"--run", "last-night", "--detach"})
                .code,
            0);
  const auto entry = site.run({"cron", site.dir() / "suite.yaml", "--at", "2:05"}).out;
  EXPECT_THAT(entry,
              AllOf(testing::StartsWith("5 2 * * * cd "), HasSubstr("--run '{suite}-{date}'")));
  const auto tonight = fire(entry, site);
  EXPECT_EQ(tonight.code, 3) << tonight;
  EXPECT_THAT(tonight.err, HasSubstr("still going"));
  EXPECT_EQ(site.submitted(), 1);
}

TEST(NoOverlap, ASilentControllerIsNotAnEmptyQueue) {
  const Site site;
  site.configure("reconnect_for", "1s");
  site.wrap("squeue", "echo 'Socket timed out' >&2; exit 1");
  const auto refused = site.submit("jobs: {a: {command: 'true'}}", {"--no-overlap"});
  EXPECT_EQ(refused.code, 3) << refused;
  EXPECT_THAT(refused.err, AllOf(HasSubstr("no new one was started"), HasSubstr("timed out")));
  EXPECT_EQ(site.submitted(), 0);
}

TEST(Notices, ASilentControllerIsAnnouncedOnceThoughTheRunIsThenCancelled) {
  const Site site;
  site.wrap("squeue", "echo 'Socket timed out' >&2; exit 1");
  const auto launcher = site.start({"submit", site.suite("jobs: {a: {command: " + gated + "}}")});
  const std::string notice = "controller does not answer";
  await("the notice", [&] { return launcher->err().find(notice) != std::string::npos; });
  launcher->signal(SIGTERM);
  const auto err = launcher->finish().err;
  EXPECT_EQ(err.find(notice), err.rfind(notice)) << err;
}

TEST(Cron, InstallsListsAndRemovesOnlyItsOwnLine) {
  const TempDir home;
  // The real crontab would change the table of whoever runs the tests.
  write_program(home / "bin/crontab", R"(#!/bin/sh
[ ! -e "$HOME/broken" ] || { echo 'cannot open the spool' >&2; exit 1; }
[ "$1" = -l ] || exec cat >"$HOME/table"
cat "$HOME/table" 2>/dev/null || { echo 'no crontab for me' >&2; exit 1; }
)");
  const auto suite = write_file(home / "nightly.yaml", "jobs: {a: {command: 'true'}}").string();
  const auto cron = [&](Words words) {
    words.insert(words.begin(), {cli_path(), "cron"});
    return Process(words, {"HOME=" + home.path().string(),
                           "PATH=" + (home / "bin").string() + ":/usr/bin:/bin"})
        .finish();
  };
  ASSERT_EQ(cron({suite, "--install", "--entry", "nightly2"}).code, 0);
  const auto others = "MAILTO=me\n\n# mine\n0 1 * * * backup\n" + read_file(home / "table");
  write_file(home / "table", others);
  ASSERT_EQ(cron({suite, "--install"}).code, 0);
  ASSERT_EQ(cron({suite, "--install", "--at", "03:00"}).code, 0);
  EXPECT_THAT(cron({"--list"}).out,
              testing::MatchesRegex("0 2 [^\n]*nightly2\n0 3 [^\n]*:nightly\n"));
  ASSERT_EQ(cron({suite, "--remove"}).code, 0);
  EXPECT_EQ(read_file(home / "table"), others);
  EXPECT_EQ(cron({suite, "--remove"}).code, 2);

  write_file(home / "broken", "");
  EXPECT_EQ(cron({suite, "--install"}).code, 3);
  EXPECT_EQ(read_file(home / "table"), others);
}

TEST(Cron, AScrontabEntryRunsAsABatchJob) {
  const Site site;
  const auto suite = site.suite("jobs: {a: {nodes: 2, command: 'echo x >>$BOX/ran'}}");
  const auto entry =
      site.run({"cron", suite, "--scrontab", "--scron=--time=10", "--var", "X=5%"}).out;
  ASSERT_THAT(entry, AllOf(testing::MatchesRegex("#SCRON .*--time=10.*\n0 2 . . . cd .*"),
                           HasSubstr(" X=5% ")));
  // Debian's Slurm has no scrontab, which would make the same job of it.
  write_file(site.dir() / "entry.sub", "#!/bin/sh\n#SBATCH" +
                                           entry.substr(6, entry.find('\n') - 5) +
                                           entry.substr(entry.find("cd ")));
  site.sh("sbatch --wait entry.sub");
  EXPECT_THAT(site.lines("ran"), SizeIs(2));
}

}  // namespace
}  // namespace hpclaunch::test
