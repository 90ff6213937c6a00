// What every host promises, and what only the local one does.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "host/results.hpp"
#include "host/ssh_server.hpp"
#include "shell/remote.hpp"

namespace hpclaunch::test {
namespace {

using namespace std::chrono_literals;

std::string random_bytes(std::mt19937& random, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string random_argument(std::mt19937& random) {
  static const std::vector<std::string> pieces{
      "\n",  "\r",    "\t",   " ",    "!",    "!!",       "'",       "\"", "\\",
      "\\c", "\\x41", "\\0",  "$",    "$x",   "`",        "%s",      "%",  "$(id)",
      "*",   "~",     "#",    ";",    "-n",   "--",       "=",       "{",  "a",
      ".",   "\x01",  "\x7f", "\xc3", "\xff", "\xc3\xa9", "\xe2\x82"};
  std::string argument;
  for (size_t count = random() % 8; count > 0; --count) {
    argument += random() % 4 == 0 ? std::string(1, static_cast<char>(1 + random() % 255))
                                  : pieces[random() % pieces.size()];
  }
  return argument;
}

testing::AssertionResult arrive_intact(Host& host, const std::vector<std::string>& arguments) {
  Command command{.argv = {"printf", "%s\\0"}};
  std::string expected;
  for (const auto& argument : arguments) {
    command.argv.push_back(argument);
    expected += argument + '\0';
  }
  return printed(host.run(command), expected);
}

class Contract : public testing::TestWithParam<std::string> {
 protected:
  Contract() {
    if (GetParam() == "local") return;
    server_ = std::make_unique<SshServer>();
    write_file(server_->path(".bashrc"), "printf noise; printf noise >&2; export LC_ALL=C.UTF-8\n");
    host_ = server_->host(GetParam() == "libssh" ? Transport::libssh : Transport::openssh);
  }

  // Whatever a test did to it, the host goes on working, over the same connection.
  void TearDown() override {
    EXPECT_TRUE(works(*host_));
    if (server_) {
      EXPECT_EQ(server_->connections(), 1);
    }
  }

  TempDir folder_;
  std::unique_ptr<SshServer> server_;
  std::unique_ptr<Host> host_ = local_host();
};

INSTANTIATE_TEST_SUITE_P(, Contract, testing::Values("local", "libssh", "openssh"),
                         [](const auto& named) { return named.param; });

TEST_P(Contract, KeepsTheStreamsApartAndAddsNothing) {
  EXPECT_TRUE(printed(host_->run(bash("printf out; printf err >&2")), "out", "err"));
  EXPECT_TRUE(printed(host_->run(bash("echo; echo >&2")), "\n", "\n"));
  EXPECT_TRUE(printed(host_->run(bash("echo a >/dev/stdout; echo b >/dev/stderr")), "a\n", "b\n"));
  EXPECT_TRUE(printed(host_->run({.argv = {"cat"}}), ""));
}

TEST_P(Contract, TellsExitStatusesFromSignals) {
  for (const int code : {0, 1, 127, 130, 141, 143, 255}) {
    EXPECT_TRUE(ended(host_->run(bash("exit $1", std::to_string(code))), Ending::exited, code));
  }
  for (const int signal : {SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGTERM, SIGUSR1}) {
    const auto result = host_->run(bash("kill -$1 $$", std::to_string(signal)));
    EXPECT_TRUE(ended(result, Ending::signalled, signal));
    EXPECT_EQ(result.err, "");
  }
  EXPECT_TRUE(ended(host_->run(bash("kill 0")), Ending::signalled, SIGTERM));
}

TEST_P(Contract, RunsProgramsAndNeverShellCode) {
  for (const std::string program : {"no-such-program", "exit", "-c", "A=b", "true; true"}) {
    const auto result = host_->run({.argv = {program}});
    EXPECT_TRUE(ended(result, Ending::exited, 127));
    EXPECT_NE(result.err.find(program), std::string::npos);
  }
  const std::string text_file = write_file(folder_ / "text", "");
  EXPECT_TRUE(ended(host_->run({.argv = {text_file}}), Ending::exited, 126));
}

TEST_P(Contract, RefusesAMalformedCommand) {
  EXPECT_TRUE(failed(host_->run({}), Ending::refused, {"no program"}));
  EXPECT_TRUE(failed(host_->run({.argv = {"echo", std::string("a\0b", 3)}}), Ending::refused,
                     {"argument 1", "NUL"}));
}

TEST_P(Contract, CarriesAnyArguments) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::string> arguments(1 + random() % 100);
    for (auto& argument : arguments) argument = random_argument(random);
    ASSERT_TRUE(arrive_intact(*host_, arguments)) << "seed " << seed;
  }
  EXPECT_TRUE(arrive_intact(*host_, {std::string(100'000, '\''), std::string(100'000, '\n')}));
}

TEST_P(Contract, CarriesMegabytesOnAllStreamsAtOnce) {
  std::mt19937 random(1);
  const std::string bytes = random_bytes(random, 5'000'000);
  EXPECT_TRUE(printed(host_->run({.argv = {"tee", "/dev/stderr"}, .input = bytes}), bytes, bytes));
}

TEST_P(Contract, SurvivesInputThatIsNotRead) {
  for (const size_t size : {3, 70'000, 5'000'000}) {
    EXPECT_TRUE(
        printed(host_->run({.argv = {"head", "-c1"}, .input = std::string(size, '\n')}), "\n"));
    EXPECT_TRUE(works(*host_));
  }
}

TEST_P(Contract, ABackgroundChildNeitherDelaysNorPollutesResults) {
  const std::string script =
      R"((for _ in {1..2000}; do [[ -e $1/go ]] && break; sleep 0.01; done
          trap '' PIPE; echo late; echo late >&2; touch "$1/said") & echo early)";
  EXPECT_TRUE(printed(host_->run(bash(script, folder_.path())), "early\n"));
  EXPECT_TRUE(
      printed(host_->run(bash(R"(touch "$1/go"; until [[ -e $1/said ]]; do sleep 0.01; done)",
                              folder_.path())),
              ""));
}

TEST_P(Contract, ATimeoutIsUnknownAndKeepsTheOutputSoFar) {
  ASSERT_TRUE(works(*host_));
  Command command = bash(R"(echo begun; while [[ -d $1 ]]; do sleep 0.05; done)", folder_.path());
  command.timeout = 400ms;
  const auto result = host_->run(command);
  EXPECT_TRUE(failed(result, Ending::unknown, {"timed out after 0.4 s"}));
  EXPECT_EQ(result.out, "begun\n");
}

TEST_P(Contract, AStopEndsTheCall) {
  Command command =
      bash(R"(touch "$1/begun"; while [[ -d $1 ]]; do sleep 0.05; done)", folder_.path());
  command.timeout = std::chrono::milliseconds::max();
  std::stop_source source;
  command.stop = source.get_token();
  std::chrono::steady_clock::time_point stopped;
  std::jthread stopper([&] {
    eventually([&] { return exists(folder_ / "begun"); });
    stopped = std::chrono::steady_clock::now();
    source.request_stop();
  });
  EXPECT_TRUE(failed(host_->run(command), Ending::unknown, {"stopped"}));
  stopper.join();
  EXPECT_LT(std::chrono::steady_clock::now() - stopped, 1s);

  remove(folder_ / "begun");
  EXPECT_TRUE(failed(host_->run(command), Ending::not_started, {"stopped"}));
  EXPECT_FALSE(exists(folder_ / "begun"));
}

TEST_P(Contract, TheCallersSignalSettingsAndFilesDoNotReachTheCommand) {
  sigset_t blocked;
  sigset_t before;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  const auto handler = signal(SIGINT, SIG_IGN);
  const shell::Descriptor inheritable(open("/dev/null", O_RDONLY));
  EXPECT_TRUE(ended(host_->run(bash("kill -TERM $$")), Ending::signalled, SIGTERM));
  EXPECT_TRUE(ended(host_->run(bash("kill -INT $$")), Ending::signalled, SIGINT));
  EXPECT_TRUE(printed(host_->run(bash("ls /proc/$$/fd; true")), "0\n1\n2\n"));
  signal(SIGINT, handler);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

TEST(LocalHost, KillsTheWholeGroupAtATimeout) {
  Command command = bash("sleep 60 & printf $!; wait");
  command.timeout = 500ms;
  const auto result = local_host()->run(command);
  ASSERT_TRUE(failed(result, Ending::unknown, {"killed"}));
  ASSERT_FALSE(result.out.empty());
  // A zombie has no executable.
  EXPECT_TRUE(
      eventually([&] { return access(("/proc/" + result.out + "/exe").c_str(), F_OK) != 0; }));
}

TEST(LocalHost, ALostExitStatusIsUnknown) {
  const auto handler = signal(SIGCHLD, SIG_IGN);
  EXPECT_TRUE(failed(local_host()->run({.argv = {"true"}}), Ending::unknown, {"SIGCHLD"}));
  signal(SIGCHLD, handler);
}

TEST(LocalHost, AnInheritedTraceOptionPutsNoSecretInAMessage) {
  const ScopedVariable trace("SHELLOPTS", "xtrace");
  for (const std::string_view data : {"", "some data"}) {
    shell::Program program;
    program.call({"exit", "1"});
    program.call({"export", "TOKEN=hunter2"});
    program.attach(data);
    try {
      shell::Remote(Cluster{}).run(program, {});
      ADD_FAILURE() << "the program finished";
    } catch (const shell::LostContact& error) {
      EXPECT_EQ(std::string_view(error.what()).find("hunter2"), std::string_view::npos);
    }
  }
}

}  // namespace
}  // namespace hpclaunch::test
