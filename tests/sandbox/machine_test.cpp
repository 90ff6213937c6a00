// Other users, host names, environments and installations. The namespaces made here change what a
// test sees and nothing on the machine.
#include <unistd.h>

#include "sandbox/checks.hpp"

namespace hpclaunch::test {
namespace {

// Runs `prepare` with its own mounts and host name, and then `script` as an ordinary user. For
// root, that is a user who exists only under those mounts. Both start in an empty folder, and
// `script` can call `sandbox`.
CommandResult as_ordinary_user(const std::string& prepare, const std::string& script) {
  const TempDir dir;
  std::vector<std::string> argv{"env", "-C", dir.path(), "unshare", "--mount", "--uts"};
  std::string become_user = R"sh(exec setpriv --inh-caps=-all --ambient-caps=-all "$@")sh";
  if (geteuid() == 0) {
    become_user = R"sh(
        { cat /etc/passwd; echo 'hpclaunch-test:*:54321:54321::/:/bin/bash'; } >passwd
        mount --bind passwd /etc/passwd
        chown 54321 .
        exec setpriv --reuid=54321 --regid=54321 --clear-groups --reset-env "$@")sh";
  } else {
    argv.insert(argv.end(), {"--map-current-user", "--keep-caps"});
  }
  const std::string prologue = R"sh(
      sandbox() { bash -c "$text" hpclaunch-sandbox "$@"; }
      text=$1
      [ "$(id -u)" != 0 ]
      trap '[ ! -e box ] || sandbox down box' EXIT
      )sh";
  argv.insert(argv.end(), {"bash", "-ec", prepare + "\n" + become_user, "bash", "bash", "-ec",
                           prologue + script, "bash", joined_script()});
  return local_host()->run({.argv = argv, .timeout = std::chrono::minutes(3)});
}

constexpr const char* run_two_nodes = R"sh(
    sandbox up box --nodes 2
    ssh -F box/ssh/config sandbox 'cd && sbatch -Q -N2 --wrap "srun --mpi=pmix echo ran >out; mv out done"
        sh -c "until [ -e done ]; do sleep 0.05; done"; cat done; srun echo interactive'
    . box/env
    srun echo local)sh";

TEST(SandboxMachine, WorksForAnOrdinaryUser) {
  EXPECT_EQ(output_of(as_ordinary_user("", run_two_nodes)), "ran\nran\ninteractive\nlocal\n");
}

TEST(SandboxMachine, SeparateHostsWorkForAnOrdinaryUser) {
  const auto* script = R"sh(
      sandbox up box --network --nodes 2 --switches 2
      [ "$(sandbox exec box n1 id -u)" = "$(id -u)" ]
      touch box/runs/file
      for fault in 'rate n1 5' 'uplink s1 5' 'loss n1 5' 'mtu n1 1500' 'flap n1 1 2' 'link n2 down' \
          'hide n1 box/runs' 'replace n2 box/runs/file box/env' 'slurmd n1 kill' 'power n2 off' \
          'power n2 on'; do
        sandbox fault box $fault
      done
      sandbox exec box n1 test ! -e box/runs/file
      sandbox exec box n2 test -s box/runs/file
      sandbox fault box heal
      ssh -F box/ssh/config sandbox 'srun --mpi=pmix -N2 hostname | sort'
      . box/env
      srun -w n2 hostname)sh";
  EXPECT_EQ(output_of(as_ordinary_user("", script)), "n1\nn2\nn2\n");
}

TEST(SandboxMachine, SaysSoWhereNamespacesAreForbidden) {
  const TempDir parent;
  const DownAtExit guard(parent / "box");
  // The limit is that of the new user namespace alone.
  const auto result = local_host()->run({.argv = {"unshare", "--map-root-user", "bash", "-ec",
                                                  R"sh(echo 0 >/proc/sys/user/max_net_namespaces
                     bash -c "$1" hpclaunch-sandbox up "$2" --network)sh",
                                                  "bash", joined_script(), parent / "box"}});
  EXPECT_EQ(result.code, 3);
  EXPECT_THAT(result.err, HasSubstr("--network needs namespaces, and this system forbids them"));
  EXPECT_TRUE(std::filesystem::is_empty(parent.path()));
}

TEST(SandboxMachine, WorksWhereTheHostNameIsDebiansUsualAddress) {
  const auto* prepare = R"sh(
      printf '127.0.0.1 localhost\n127.0.1.1 laptop\n' >hosts
      mount --bind hosts /etc/hosts
      hostname laptop)sh";
  EXPECT_EQ(output_of(as_ordinary_user(prepare, run_two_nodes)), "ran\nran\ninteractive\nlocal\n");
}

TEST(SandboxMachine, MissingProgramsAreNamedWithTheirPackages) {
  const auto* hide = R"sh(
      PATH=$PATH:/usr/sbin:/sbin
      for program in munged slurmdbd; do mount --bind /dev/null "$(command -v $program)"; done)sh";
  const auto result = as_ordinary_user(hide, "sandbox up box --accounting");
  EXPECT_EQ(result.code, 3);
  EXPECT_THAT(result.err, HasSubstr("munged (Debian's package munge)"));
  EXPECT_THAT(result.err, HasSubstr("slurmdbd (Debian's package slurmdbd)"));
}

TEST(SandboxMachine, TheCallersSlurmVariablesDoNotAimItElsewhere) {
  const Sandbox other({"--nodes", "1"});
  const TempDir dir;
  const DownAtExit guard(dir.path());
  const auto result = local_host()->run(
      {.argv = {"env", "SLURM_CONF=" + (other.dir() / "etc/slurm.conf").string(),
                "SLURM_CLUSTERS=east", "SLURM_JOB_ID=77", "SBATCH_PARTITION=nosuch",
                "SINFO_PARTITION=nosuch", "bash", "-ec",
                R"sh(bash -c "$1" hpclaunch-sandbox up "$2" --nodes 2
                     . "$2/env"
                     sbatch -Q --hold -N2 -J here --wrap true
                     squeue -h -o %j
                     srun echo ran)sh",
                "bash", joined_script(), dir.path()}});
  EXPECT_EQ(output_of(result), "here\nran\n");
  EXPECT_EQ(output_of(other.shell("squeue -h -t all")), "");
}

TEST(SandboxMachine, APrefixComesFirstForDaemonsLoginsAndTheEnvFile) {
  const TempDir parent;
  const auto prefix = parent / "my slurm";
  write_program(prefix / "bin/sbatch", "#!/bin/sh\necho from the prefix\n");
  write_program(prefix / "sbin/slurmctld",
                "#!/bin/sh\ntouch \"$0.ran\"\nPATH=${PATH#*:*:}\nexec slurmctld \"$@\"\n");
  for (const auto* kind : {"--switches=1", "--network"}) {
    const Sandbox sandbox({"--nodes", "1", "--slurm-prefix", prefix, kind});
    EXPECT_TRUE(std::filesystem::remove(prefix / "sbin/slurmctld.ran")) << kind;
    EXPECT_EQ(output_of(login(sandbox.dir(), "sbatch")), "from the prefix\n") << kind;
    EXPECT_EQ(output_of(sandbox.shell("sbatch")), "from the prefix\n") << kind;
  }
}

}  // namespace
}  // namespace hpclaunch::test
