// Noisy login shells, and connections that break.
#include <csignal>

#include <fmt/format.h>

#include "host/results.hpp"
#include "host/ssh_server.hpp"
#include "shell/process.hpp"

namespace hpclaunch::test {
namespace {

using namespace std::chrono_literals;

class LoginShell : public EachTransport {};

FOR_EACH_TRANSPORT(LoginShell);

TEST_P(LoginShell, NoiseIsLeftOutAndSettingsAreKept) {
  struct Shell {
    std::string name;
    std::string file;
    std::string settings;
  };
  for (const auto& [name, file, settings] : {
           Shell{"bash", ".bashrc", "export SITE=east; set -x"},
           Shell{"zsh", ".zshenv", "export SITE=east; set -x"},
           Shell{"tcsh", ".tcshrc", "setenv SITE east; set echo; set verbose"},
       }) {
    SCOPED_TRACE(name);
    const SshServer server(name);
    write_file(server.path(file),
               "echo Welcome; head -c 200000 /dev/urandom; sh -c 'printf quota >&2'\n"
               "printf unfinished; echo once >>$HOME/starts\n" +
                   settings + "\n");
    const auto host = server.host(GetParam());
    const std::string awkward = "a!b\n'c' \"$d\" \\\n";
    EXPECT_TRUE(printed(host->run(bash(R"(printf %s "$1"; printf "$SITE" >&2)", awkward)), awkward,
                        "east"));
    EXPECT_TRUE(printed(host->run({.argv = {"cat"}, .input = awkward}), awkward));
    EXPECT_EQ(read_file(server.path("starts")), "once\n");
  }
}

TEST_P(LoginShell, ExportedFunctionsAndOptionsDoNotDisturbIt) {
  const SshServer server;
  write_file(server.path(".bashrc"),
             "head() { echo fake; }; read() { false; }; module() { echo loaded; }\n"
             "export -f head read module; readonly TMOUT=1; set -eu; export TMOUT SHELLOPTS\n"
             "echo once >>$HOME/starts\n");
  const auto host = server.host(GetParam());
  EXPECT_TRUE(printed(host->run({.argv = {"cat"}, .input = "input"}), "input"));
  EXPECT_TRUE(ended(host->run({.argv = {"false"}}), Ending::exited, 1));
  EXPECT_TRUE(printed(host->run(bash("false; module; echo ${TMOUT-none}")), "loaded\nnone\n"));
  EXPECT_EQ(read_file(server.path("starts")), "once\n");
}

TEST_P(LoginShell, OneThatNeverRunsBashIsQuoted) {
  const SshServer server;
  const auto host = server.host(GetParam());
  write_file(server.path(".bashrc"), "echo Down for maintenance; exit 1\n");
  EXPECT_TRUE(failed(host->run(bash("true")), Ending::not_started, {"status 1", "maintenance"}));
  write_file(server.path(".bashrc"), "PATH=/nowhere\n");
  EXPECT_TRUE(refuses(*host, {"bash: not found", "PATH"}));
}

class Fault : public EachTransport {
 protected:
  /// Notes its start, waits for the file `go`, writes much, and notes its end.
  static Command slow_command() {
    return bash(R"(echo run >>begun; until [[ -e go || ! -e begun ]]; do sleep 0.01; done
                   seq 200000 && seq 200000 >&2 && touch ended)");
  }

  [[nodiscard]] bool has(const std::string& name) const {
    return std::filesystem::exists(server_.path(name));
  }

  std::jthread once_begun(const std::function<void()>& action) {
    return std::jthread([this, action] {
      EXPECT_TRUE(eventually([&] { return has("begun"); }));
      action();
    });
  }

  SshServer server_;
  std::unique_ptr<Host> host_ = server_.host(GetParam());
};

FOR_EACH_TRANSPORT(Fault);

TEST_P(Fault, ARestartingServerIsNotStarted) {
  EXPECT_TRUE(works(*host_));
  server_.stop_listening();
  server_.drop_connections();
  EXPECT_TRUE(failed(host_->run(bash("touch ran")), Ending::not_started,
                     {"ssh cluster", "Connection refused"}));
  server_.start_listening();
  server_.configure("NoSuchSetting yes");
  EXPECT_TRUE(failed(host_->run(bash("touch ran")), Ending::not_started, {"cannot log in"}));
  server_.configure("");
  EXPECT_TRUE(works(*host_));
  EXPECT_FALSE(has("ran"));
}

TEST_P(Fault, ADropBetweenCommandsGoesUnnoticed) {
  EXPECT_TRUE(works(*host_));
  server_.drop_connections();
  EXPECT_TRUE(works(*host_));
  EXPECT_EQ(server_.connections(), 2);
}

TEST_P(Fault, ADropInACommandIsUnknownAndTheCommandGoesOn) {
  const auto dropper = once_begun([&] { server_.drop_connections(); });
  EXPECT_TRUE(
      failed(host_->run(slow_command()), Ending::unknown, {"may have run", "connection was lost"}));
  EXPECT_TRUE(printed(host_->run(bash("touch go")), ""));
  EXPECT_TRUE(eventually([&] { return has("ended"); }));
  EXPECT_EQ(read_file(server_.path("begun")), "run\n");
}

TEST_P(Fault, AKilledRemoteShellIsReplacedWithoutANewLogin) {
  write_file(server_.path(".bashrc"), "export SHELL_PID=$$\n");
  EXPECT_TRUE(
      failed(host_->run(bash("kill -KILL $SHELL_PID $PPID")), Ending::unknown, {"may have run"}));
  EXPECT_TRUE(works(*host_));
  EXPECT_EQ(server_.connections(), 1);
}

TEST_P(Fault, AFrozenLoginMeetsTheDeadline) {
  server_.freeze_new_connections(true);
  EXPECT_TRUE(
      failed(host_->run({.argv = {"true"}, .timeout = 300ms}), Ending::not_started, {"timed out"}));
  server_.freeze_new_connections(false);
  EXPECT_TRUE(works(*host_));
}

TEST_P(Fault, AFreezeBetweenCommandsIsNotStartedAndThenMended) {
  EXPECT_TRUE(works(*host_));
  server_.freeze_connections();
  EXPECT_TRUE(failed(host_->run({.argv = {"touch", "ran"}, .timeout = 300ms}), Ending::not_started,
                     {"timed out"}));
  server_.freeze_after(1'000'000);
  EXPECT_TRUE(works(*host_));
  EXPECT_FALSE(has("ran"));
  EXPECT_EQ(server_.connections(), 1);
}

TEST_P(Fault, AFreezeInAnUploadIsUnknownAndThenANewLogin) {
  EXPECT_TRUE(works(*host_));
  server_.freeze_after(100'000);
  EXPECT_TRUE(
      failed(host_->run({.argv = {"wc"}, .input = std::string(8'000'000, 'x'), .timeout = 400ms}),
             Ending::unknown, {"timed out"}));
  EXPECT_TRUE(works(*host_));
  EXPECT_EQ(server_.connections(), 2);
}

TEST_P(Fault, WheneverTimeRunsOutNotStartedMeansNotRun) {
  EXPECT_TRUE(works(*host_));
  std::vector<Ending> endings;
  for (int round = 0; round < 40; ++round) {
    Command command = bash(R"(echo -n x >>"ran$1")", std::to_string(round));
    command.timeout = std::chrono::milliseconds(round % 5);
    endings.push_back(host_->run(command).ending);
    if (round % 3 == 0) {
      ASSERT_TRUE(works(*host_));
    }
  }
  EXPECT_TRUE(works(*host_));
  for (size_t round = 0; round < endings.size(); ++round) {
    const std::string name = fmt::format("ran{}", round);
    const std::string runs = has(name) ? read_file(server_.path(name)) : "";
    EXPECT_LE(runs.size(), endings[round] == Ending::not_started ? 0 : 1) << name;
    EXPECT_GE(runs.size(), endings[round] == Ending::exited ? 1 : 0) << name;
  }
}

TEST_P(Fault, AServerThatAllowsOneSessionIsServed) {
  server_.configure("MaxSessions 1");
  const std::stop_source source;
  Command command = slow_command();
  command.stop = source.get_token();
  const auto stopper = once_begun([&] { source.request_stop(); });
  EXPECT_TRUE(failed(host_->run(command), Ending::unknown, {"stopped"}));
  EXPECT_TRUE(works(*host_));
}

TEST_P(Fault, NewKeysInATransferLoseNothing) {
  server_.configure("RekeyLimit 256K");
  const std::string bytes(3'000'000, 'x');
  EXPECT_TRUE(printed(host_->run({.argv = {"cat"}, .input = bytes, .timeout = 20s}), bytes));
}

TEST_P(Fault, NothingOutlivesAKilledLauncher) {
  const TempDir scratch;
  {
    const shell::Process launcher(
        {RUN_REMOTELY, is_libssh() ? "libssh" : "openssh", server_.path("ssh config%"), "cluster",
         "1", "bash", "-c", slow_command().argv[2]},
        {"TMPDIR=" + scratch.path().string()});
    ASSERT_TRUE(eventually([&] { return has("begun"); }));
  }
  EXPECT_TRUE(eventually([&] { return server_.open_connections() == 0; }));
  EXPECT_TRUE(eventually([&] { return is_empty(scratch.path()); }));
  write_file(server_.path("go"), "");
  EXPECT_TRUE(eventually([&] { return has("ended"); }));
}

TEST(OpensshTransport, GoesBackToTheUsersMasterWhenNoNewLoginCanBeMade) {
  SshServer server;
  const std::string control = "ControlPath " + server.path("mux");
  write_file(server.path("own_config"), server.client_block("cluster", control));
  const shell::Process master({"ssh", "-F", server.path("own_config"), "-MN", "cluster"});
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(server.path("mux")); }));
  server.stop_listening();
  const auto host = server.host(Transport::openssh, control);
  write_file(server.path(".bashrc"), "exit 1\n");
  EXPECT_TRUE(failed(host->run(bash("true")), Ending::not_started, {"login shell exited"}));
  write_file(server.path(".bashrc"), "");
  EXPECT_TRUE(works(*host));
}

}  // namespace
}  // namespace hpclaunch::test
