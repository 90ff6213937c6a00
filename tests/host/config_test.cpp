// Destinations, ssh_config, proxies and shared logins.
#include <fmt/format.h>

#include "host/results.hpp"
#include "host/ssh_server.hpp"
#include "shell/process.hpp"

namespace hpclaunch::test {
namespace {

class SshConfig : public EachTransport {
 protected:
  std::unique_ptr<Host> host_for(const std::string& destination, const std::string& config) {
    return ssh_host({.destination = destination,
                     .config = write_file(server_.path("config"), config),
                     .transport = GetParam()});
  }

  SshServer server_;
};

FOR_EACH_TRANSPORT(SshConfig);

TEST_P(SshConfig, TheDestinationsUserAndPortWin) {
  const std::string destination = fmt::format("{}@127.0.0.1:{}", user_name(), server_.port());
  SshServer other;
  EXPECT_TRUE(works(*host_for(
      destination, server_.client_block("*", fmt::format("User nobody\nPort {}", other.port())))));
  EXPECT_EQ(other.connections(), 0);
}

TEST_P(SshConfig, ADestinationIsNeverAnOptionOrShellCode) {
  for (const std::string destination : {"", "-V", "-oPort=1", "-x@a", "a b", "a;b", "$(a)", "`a`@b",
                                        "a\nb", "@a", "a@", "a:", "a:0", "a:65536", "a:2x", "[]"}) {
    EXPECT_TRUE(refuses(*host_for(destination, server_.client_block("*")), {"[user@]host[:port]"}))
        << destination;
  }
  EXPECT_EQ(server_.connections(), 0);
}

TEST_P(SshConfig, IncludeMatchAndTokensAreReadAsSshReadsThem) {
  const ScopedVariable folder("TEST_KEY_FOLDER", server_.path("."));
  std::filesystem::rename(server_.path("key"), server_.path("127.0.0.1 " + user_name()));
  write_file(server_.path("first"), server_.client_block("cluster", "IdentityFile none"));
  write_file(server_.path("second"),
             "Match originalhost cluster\nIdentityFile \"${TEST_KEY_FOLDER}/%h %r\"\n");
  EXPECT_TRUE(works(*host_for(
      "cluster", fmt::format("Include {} {}\n", server_.path("first"), server_.path("second")))));
}

TEST_P(SshConfig, ABrokenOrMissingFileIsRefused) {
  EXPECT_TRUE(refuses(*server_.host(GetParam(), "Prot 22"), {"line 2", "prot"}));
  const auto host = ssh_host(
      {.destination = "cluster", .config = server_.path("missing"), .transport = GetParam()});
  EXPECT_TRUE(refuses(*host, {server_.path("missing"), "`ssh_config`"}));
}

TEST_P(SshConfig, AFileCannotBeReadWithoutSsh) {
  const auto host = server_.host(GetParam());
  const ScopedVariable path("PATH", server_.path("empty"));
  EXPECT_TRUE(refuses(*host, {"install OpenSSH's client"}));
}

TEST_P(SshConfig, InteractiveSettingsDoNoHarmAndNothingIsPrinted) {
  server_.configure("Banner " + write_file(server_.path("banner"), "Keep out\n").string());
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const auto outcome = works(*server_.host(
      GetParam(),
      "LogLevel DEBUG3\nRequestTTY force\nRemoteCommand tmux\nStdinNull yes\nSessionType none\n"
      "ForkAfterAuthentication yes\nControlMaster auto\nControlPersist 60\nControlPath " +
          server_.path("mux")));
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(outcome);
  EXPECT_TRUE(eventually([&] { return server_.open_connections() == 0; }));
}

TEST_P(SshConfig, NoCommonAlgorithmIsRefused) {
  server_.configure("Ciphers aes128-ctr");
  EXPECT_TRUE(
      refuses(*server_.host(GetParam(), "Ciphers aes256-ctr"), {"aes128-ctr", "Allow one"}));
}

TEST_P(SshConfig, ProxyJumpGoesThroughEveryHop) {
  SshServer first;
  SshServer second;
  const std::string hops = first.client_block("first") + second.client_block("second");
  EXPECT_TRUE(works(*server_.host(GetParam(), "ProxyJump first,second", {}, hops)));
  EXPECT_TRUE(works(
      *server_.host(GetParam(), "ProxyJump second", {}, "Host second\nProxyJump first\n" + hops)));
  EXPECT_EQ(first.connections(), 2);
  EXPECT_EQ(second.connections(), 2);
  EXPECT_TRUE(eventually([&] { return first.open_connections() == 0; }));
  EXPECT_TRUE(refuses(*server_.host(GetParam(), "ProxyJump cluster"), {"ProxyJump"}));
}

TEST_P(SshConfig, AJumpHostAsksOnlyThroughThePrompt) {
  SshServer jump;
  jump.require("password");
  const std::string block = jump.client_block("jump");
  EXPECT_TRUE(refuses(*server_.host(GetParam(), "ProxyJump jump", {}, block),
                      {"Permission denied (password)"}));
  EXPECT_EQ(jump.log().find("Failed password"), std::string::npos);
  const Prompt prompt = [](const std::string&, bool) { return SshServer::password; };
  EXPECT_TRUE(works(*server_.host(GetParam(), "ProxyJump jump", prompt, block)));
}

TEST_P(SshConfig, AJumpHostsTroubleIsToldInItsWords) {
  SshServer jump;
  const auto host = server_.host(GetParam(), "ProxyJump jump", {}, jump.client_block("jump"));
  jump.stop_listening();
  EXPECT_TRUE(failed(host->run(bash("true")), Ending::not_started, {"Connection refused"}));
  jump.start_listening();
  jump.configure("AllowTcpForwarding no");
  EXPECT_TRUE(refuses(*host, {"administratively prohibited"}));
  write_file(jump.path("known_hosts"), "");
  EXPECT_TRUE(refuses(*host, {jump.name(), "Host key verification failed"}));
}

TEST_P(SshConfig, ProxyCommand) {
  SshServer jump;
  const std::string config = write_file(jump.path("config"), jump.client_block("jump"));
  EXPECT_TRUE(works(
      *server_.host(GetParam(), fmt::format("ProxyCommand ssh -F {} -W %h:%p jump", config))));
  EXPECT_EQ(jump.connections(), 1);
  EXPECT_TRUE(
      failed(server_.host(GetParam(), "ProxyCommand sh -c 'echo no tunnel >&2'")->run(bash("true")),
             Ending::not_started, {"no tunnel"}));
  EXPECT_TRUE(refuses(*server_.host(GetParam(), "ProxyCommand no-such-proxy"),
                      {"no-such-proxy", "ProxyCommand"}));
}

TEST(LibsshConfig, WhatItCannotFollowIsRefused) {
  const SshServer server;
  for (const std::string lines :
       {"ProxyCommand true\nProxyUseFdpass yes", "BindAddress 127.0.0.1", "IdentityFile /%C",
        "MACs umac-64@openssh.com", "HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com"}) {
    EXPECT_TRUE(refuses(*server.host(Transport::libssh, lines), {"transport: openssh"})) << lines;
  }
}

TEST(LibsshConfig, DefaultsServeWhereThereIsNeitherSshNorAFile) {
  const SshServer server;
  write_file(server.path(".ssh/id_ed25519"), read_file(server.path("key")));
  write_file(server.path(".ssh/known_hosts"), read_file(server.path("known_hosts")));
  const Command launcher{.argv = {"env", "-i", "PATH=/nowhere",
                                  std::string("LD_PRELOAD=") + SSHD_SHIM,
                                  "TEST_SSHD_HOME=" + server.path("."),
                                  "ASAN_OPTIONS=verify_asan_link_order=0", RUN_REMOTELY, "libssh",
                                  "", fmt::format("127.0.0.1:{}", server.port()), "1", "true"}};
  EXPECT_TRUE(ended(local_host()->run(launcher), Ending::exited, 0));
  write_file(server.path(".ssh/config"), "");
  EXPECT_NE(local_host()->run(launcher).err.find("install OpenSSH's client"), std::string::npos);
}

// The user has logged in by hand, in a way that the launcher cannot repeat.
class UsersMaster : public testing::Test {
 protected:
  UsersMaster()
      : host_(server_.host(Transport::openssh, "IdentityFile none\n" + control_path_)),
        master_({"ssh", "-F",
                 write_file(server_.path("own"), server_.client_block("cluster", control_path_)),
                 "-M", "-N", "cluster"}) {
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(server_.path("mux")); }));
  }

  SshServer server_;
  std::string control_path_ = "ControlPath " + server_.path("mux");
  std::unique_ptr<Host> host_;
  shell::Process master_;
};

TEST_F(UsersMaster, IsReusedAndLeftRunning) {
  EXPECT_TRUE(works(*host_));
  host_ = server_.host(Transport::openssh, "IdentityFile none\n" + control_path_);
  EXPECT_TRUE(works(*host_));
  EXPECT_EQ(server_.connections(), 1);
  server_.drop_connections();
  EXPECT_TRUE(refuses(*host_, {"Permission denied"}));
}

TEST_F(UsersMaster, IsPassedOverWhenFrozen) {
  host_ = server_.host(Transport::openssh, control_path_);
  EXPECT_TRUE(works(*host_));
  server_.freeze_connections();
  EXPECT_TRUE(works(*host_));
  EXPECT_EQ(server_.connections(), 2);
}

}  // namespace
}  // namespace hpclaunch::test
