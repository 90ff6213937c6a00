// The commands around a run, and what they show.
#include <fmt/format.h>

#include <csignal>

#include "base/strings.hpp"
#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(Commands, DetachThenStatusLogsAndWait) {
  const Site site;
  const auto detached = site.submit(R"(
jobs: {talk: {command: 'printf "one\n\0\377\n"; touch $BOX/ran; until [ -e $BOX/go ]; do sleep 0.1; done; echo two'}}
)",
                                    {"--detach"});
  ASSERT_EQ(detached.code, 0) << detached;
  EXPECT_THAT(detached.err, HasSubstr("wait " + detached.report.at("run").get<std::string>()));
  site.await_file("ran");
  const auto status = site.run({"status"});
  EXPECT_EQ(status.code, 0) << status;
  EXPECT_EQ(status.verdict("talk"), "running");

  for (const char* command : {"wait", "logs"}) {
    const auto watcher =
        site.start(command == std::string("logs") ? Words{command, "-f"} : Words{command});
    await("a first word", [&] { return !(watcher->out() + watcher->err()).empty(); });
    watcher->signal(SIGINT);
    EXPECT_EQ(watcher->finish().code, 130) << command;
  }
  EXPECT_THAT(site.jobs_in("running"), SizeIs(1));

  const auto follower = site.start({"logs", "--follow"});
  await("the log's start", [&] { return !follower->out().empty(); });
  write_file(site.dir() / "go", "");
  EXPECT_EQ(follower->finish().out, std::string("one\n\0\377\ntwo\n", 11));
  EXPECT_EQ(site.run({"wait"}).code, 0);
  EXPECT_EQ(site.run({"status", "other"}).code, 2);
  EXPECT_EQ(site.run({"logs", "--job", "other"}).code, 2);
}

TEST(Commands, CancelStopsItsOwnJobsOnly) {
  const Site site;
  site.configure("max_jobs", "3");
  const auto foreign = site.sh("sbatch --parsable -J a --wrap 'sleep 600'");
  const std::string yaml =
      "defaults: {command: sleep 600}\njobs: {a: , b: , held: {sbatch: --hold}, unsent: }";
  const auto detached = site.submit(yaml, {"--detach", "--run", "r"});
  EXPECT_THAT(detached.err, HasSubstr("1 job must wait"));
  ASSERT_EQ(site.submit("jobs: {a: {command: sleep 600}}", {"--detach", "--run", "other"}).code, 0);
  EXPECT_EQ(site.run({"cancel"}).code, 2);

  EXPECT_EQ(site.run({"cancel", "r", "--job", "a"}).code, 0);
  EXPECT_EQ(site.run({"status", "r"}).verdict("a"), "cancelled");
  EXPECT_THAT(site.jobs_in("pending,running"), SizeIs(4));
  EXPECT_EQ(site.run({"cancel", "r"}).code, 0);
  const auto result = site.run({"wait", "r"});
  EXPECT_EQ(result.code, 3) << result;
  for (const char* name : {"a", "b", "held", "unsent"})
    EXPECT_EQ(result.verdict(name), "cancelled") << name;
  EXPECT_THAT(site.jobs_in("pending,running"), ElementsAre(foreign, "5"));
}

TEST(Commands, AFinishedRunIsNeverShownAsANewOne) {
  const Site site;
  const std::string yaml = "name: nightly\njobs: {a: {command: 'echo x >>$BOX/ran'}}";
  const auto first = site.submit(yaml, {"--run", "{suite}-{date}"});
  EXPECT_THAT(first.report.at("run").get<std::string>(),
              testing::MatchesRegex("nightly-[0-9]{4}-[0-9]{2}-[0-9]{2}"));
  const std::string name = first.report.at("run");
  const auto again = site.submit(yaml, {"--run", name});
  EXPECT_EQ(again.code, 2) << again;
  EXPECT_THAT(again.err, HasSubstr("--resume"));
  EXPECT_EQ(site.submit(yaml, {"--run", name, "--resume"}).code, 0);
  EXPECT_EQ(site.submit(yaml, {"--run", name, "--resume", "--nodes", "2"}).code, 2);

  // Nobody saw this one end.
  ASSERT_EQ(site.submit(yaml, {"--run", "detached", "--detach"}).code, 0);
  site.await_empty_queue();
  EXPECT_EQ(site.submit(yaml, {"--run", "detached"}).code, 2);
  EXPECT_THAT(site.lines("ran"), SizeIs(2));
}

TEST(Commands, TheRerunCommandRunsJustThatJob) {
  const Site site;
  const auto result = site.submit(R"(
jobs:
  "odd * 'job'": {command: 'echo "odd $WORD" >>$BOX/ran; false'}
  "odd one 'job'": {command: 'echo other >>$BOX/ran'}
)",
                                  {"--var", "WORD=a b"});
  const auto at = result.out.find("rerun: ");
  ASSERT_NE(at, std::string::npos) << result;
  site.sh("rm ran");
  EXPECT_EQ(
      site.shell("cd /; " + result.out.substr(at + 7, result.out.find("\n\n", at) - at - 7)).code,
      1);
  EXPECT_THAT(site.lines("ran"), ElementsAre("odd a b"));
}

TEST(Commands, JsonOnStandardOutputStandsAlone) {
  const Site site;
  const auto result = Process({cli_path(), "submit", "-c", site.cluster_file(), "--json", "-",
                               "--nodes", "2", "--time", "10m", "--workload", "allreduce",
                               "--option", "sizes=8,64KiB", "--expect", "busbw@65536>=1e-9"})
                          .finish();
  ASSERT_EQ(result.code, 0) << result;
  EXPECT_EQ(Json::parse(result.out).at("jobs").at(0).at("verdict"), "passed");
  EXPECT_THAT(result.err, AllOf(HasSubstr("allreduce (job 1) passed"), Not(HasSubstr("\x1b"))));
}

TEST(Commands, ATerminalGetsALiveTable) {
  const Site site;
  const auto suite = site.suite(
      "defaults: {nodes: 4, exclusive: true}\njobs: {first: {command: sleep 3}, \"\\e]0;x\\a\": "
      "{command: 'true'}}");
  const auto on_terminal = [&](const std::string& settings) {
    return site.sh(fmt::format("TERM=xterm {} script -qec '{} submit {} -c cluster.yaml' /dev/null",
                               settings, cli_path(), suite));
  };
  const auto screen = on_terminal("NO_COLOR=");
  EXPECT_THAT(screen, AllOf(HasSubstr("STATE"), HasSubstr("\x1b[3"),
                            testing::ContainsRegex("pending +2 +[0-9]s +(Resources|Priority)"),
                            testing::ContainsRegex("1 +[1-9]s +on n"), Not(HasSubstr("\x1b]"))));
  EXPECT_THAT(on_terminal("NO_COLOR=1"),
              AllOf(HasSubstr("STATE"), Not(testing::ContainsRegex("\x1b\\[[0-9;]*m"))));
}

TEST(Commands, APassphraseIsAskedForOnlyOnATerminal) {
  const Site site;
  site.sh("ssh-keygen -q -p -N 'open sesame' -f ssh/client_key && sed -i /BatchMode/d ssh/config");
  const auto unattended = site.run({"submit", "--", "true"}, {"SSH_AUTH_SOCK="});
  EXPECT_EQ(unattended.code, 3) << unattended;
  EXPECT_THAT(unattended.err, HasSubstr("passphrase"));
  const auto screen =
      site.sh(fmt::format("{{ until grep -qis passphrase screen; do sleep 0.1; done; echo 'open "
                          "sesame'; until grep -qs '1 passed' screen; do sleep 0.1; done; }} | "
                          "SSH_AUTH_SOCK= script -qefc '{} submit -c cluster.yaml -- true' screen",
                          cli_path()));
  EXPECT_THAT(screen, AllOf(HasSubstr("1 passed"), Not(HasSubstr("sesame"))));
}

TEST(Commands, SandboxGoesUpAndDown) {
  const TempDir folder;
  const auto box = (folder / "box").string();
  ASSERT_EQ(Process({cli_path(), "sandbox", "up", box, "--nodes", "2"}).finish().code, 0);
  const Words submit{cli_path(), "submit", "-c",         box + "/cluster.yaml",
                     "-N",       "2",      "--workload", "allreduce",
                     "--option", "sizes=8"};
  const auto result = Process(submit).finish();
  EXPECT_EQ(Process({cli_path(), "sandbox", "down", box}).finish().code, 0);
  EXPECT_EQ(result.code, 0) << result;
  EXPECT_EQ(Process(submit).finish().code, 2);
}

TEST(Usage, MistakesExitWithTwoAndSubmitNothing) {
  const Site site;
  const auto suite = site.suite("jobs:\n  good: {command: 'true'}\n");
  const std::vector<std::pair<Words, std::string>> cases{
      {{"submit", suite, "--account", "--dry-run"}, "--account needs a value"},
      {{"submit", suite, "--dry"}, "did you mean \"--dry-run\""},
      {{"submit", suite, "--nodes", "-1"}, "--nodes: error: nodes is \"-1\""},
      {{"submit", suite, "--time", "0"}, "unlimited"},
      {{"submit", suite, "--job", "god"}, "did you mean \"good\""},
      {{"submit", suite, "--job", ""}, "empty value"},
      {{"submit", suite, "--tag", "none"}, "no job has the tag"},
      {{"submit", suite, "--deadline", "5"}, "with its unit"},
      {{"submit", suite, "--", "true"}, "either a suite file"},
      {{"submit", suite, suite}, "one word too many"},
      {{"submit"}, "either a suite file"},
      {{"submit", "missing.yaml"}, "cannot read missing.yaml"},
      {{"sumbit"}, "did you mean \"submit\""}};
  for (const auto& [words, message] : cases) {
    const auto result = site.run(words);
    EXPECT_EQ(result.code, 2) << result;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
  EXPECT_EQ(site.submit("jobs: {good: {command: 'true'}, bad: {comand: x}}").code, 2);
  EXPECT_EQ(site.submit("jobs: {good: {command: 'true'}}", {"--dry-run"}).code, 0);
  EXPECT_EQ(site.submitted(), 0);
}

}  // namespace
}  // namespace hpclaunch::test
