// Users' text arrives intact, and never becomes code or a directive.
#include <fmt/format.h>

#include "e2e/harness.hpp"
#include "hpclaunch/hpclaunch.hpp"

namespace hpclaunch::test {
namespace {

namespace fs = std::filesystem;

const std::string awkward = R"(a b 'c' "d" #e %j 100% $HOME `touch pwned` $(touch pwned), \ é;)";
const std::string several_lines = awkward + "\n#SBATCH --nodes=3\r\n#PBS -l nodes=3\n";

TEST(Text, ArrivesIntactFromAJobBuiltInCpp) {
  const Site site;
  for (const auto& folder :
       {std::string("runs 'a' \"b\" #c %j $d, e\nf"), std::string("back\\slash %j")}) {
    auto cluster = load_cluster(site.cluster_file());
    cluster.run_dir = site.dir() / folder;
    const auto workdir = site.dir() / ("work " + several_lines);
    fs::create_directories(workdir);
    const Job job{
        .name = "../" + several_lines,
        .body = ShellCommand{"printf %s \"$VALUE\" >value\necho nodes=$SLURM_JOB_NUM_NODES"},
        .comment = several_lines,
        .workdir = workdir,
        .variables = {{"VALUE", several_lines}}};
    auto run = Run::open_or_create(cluster, "../" + awkward, make_plan({.jobs = {job}}, cluster));
    const auto report = run.wait();
    ASSERT_EQ(report.exit_code(), 0) << to_json(report);
    EXPECT_EQ(report.jobs.at(0).name, job.name);
    EXPECT_EQ(read_file(workdir / "value"), several_lines);
    EXPECT_EQ(site.shell("squeue -h -t all -o %k -j " + report.jobs.at(0).outcome().job_id).out,
              several_lines + "\n");
    std::string log;
    Run::open({cluster}, "../" + awkward).read_log(job.name, [&](std::string_view piece) {
      log += piece;
    });
    EXPECT_EQ(log, "nodes=1\n");
  }
  EXPECT_EQ(site.sh("find . -name pwned"), "");
}

TEST(Text, TheLogIsCheckedEvenWhenSlurmIsToldToPutItElsewhere) {
  const Site site({"--nodes", "1"});
  site.wrap("sbatch", R"(set -- "${@/#--output=*/--output=$BOX/moved}"
real "${@/#--error=*/--error=$BOX/moved}")");
  const auto result = site.submit("jobs: {a: {command: echo NaN, must_not_match: NaN}}");
  EXPECT_EQ(result.verdict("a"), "failed") << result;
  EXPECT_EQ(site.run({"logs"}).out, "NaN\n");
}

TEST(Text, RenderedScriptsAreCleanAndPlainSbatchRunsThemTwice) {
  const Site site;
  write_file(site.dir() / "old.sub",
             "#!/bin/bash -e\r\n#SBATCH --nodes=2\r\n#SBATCH --time=9\r\nsrun echo "
             "$SLURM_JOB_NUM_NODES >>$BOX/old\r\n");
  const auto suite = site.suite(R"(
defaults: {comment: $TEXT, variables: {VALUE: $TEXT}, walltime: 2m}
jobs:
  "it's a #1": {command: 'printf "%s\n" "$VALUE" >>"$BOX/value"'}
  allreduce: {workload: allreduce, nodes: 2, options: {sizes: 8}}
  old: {script: old.sub}
)");
  const auto result =
      site.run({"render", suite, "--var", "TEXT=" + awkward, "--out", site.dir() / "out"});
  ASSERT_EQ(result.code, 0) << result;
  site.sh(
      "cd out && shellcheck ./*.sub && for f in ./*.sub ./*.sub; do sbatch \"$f\" || exit; done");
  site.await_empty_queue();
  EXPECT_THAT(site.jobs_in("completed"), SizeIs(6));
  EXPECT_THAT(site.lines("value"), ElementsAre(awkward, awkward));
  EXPECT_THAT(site.lines("old"), ElementsAre("2", "2", "2", "2"));
  EXPECT_EQ(site.sh("squeue -h -t all -o '%k|%l' | sort -u"), awkward + "|2:00");
  EXPECT_EQ(site.sh("squeue -h -t all -o %j | sort -u"), "allreduce\nit's a #1\nold");
  EXPECT_EQ(site.sh("grep -l passed out/allreduce-*.json | wc -l"), "2");
}

TEST(Text, SecretsReachTheJobAndNothingElse) {
  const Site site;
  const std::string token = "s3cr3t/it's.a*token";
  const std::string key = "first-line-of-key\nsecond-line-of-key";
  site.wrap("sbatch", "echo \"$*\" >>$BOX/runs/arguments; real \"$@\"");
  write_file(site.dir() / "trace.sub",
             "#!/bin/bash -x\nsrun echo \"$TOKEN\" \"$URL\"\ntrue \"$KEY\"\nprintf %s \"$URL\" "
             ">$BOX/got\nprintf %s \"$KEY\"\nexit 1\n");
  const auto suite = site.suite(R"(
variables: {URL: "https://${TOKEN}@example.org"}
jobs: {trace: {script: trace.sub, secrets: [TOKEN, KEY]}}
)");
  const auto missing = site.run({"submit", suite}, {"KEY=" + key});
  EXPECT_EQ(missing.code, 2) << missing;
  EXPECT_THAT(missing.err, HasSubstr("TOKEN is not set"));
  EXPECT_EQ(site.submitted(), 0);

  const auto result =
      site.run({"submit", suite, "--run", "r", "--var", "KEY=" + key}, {"TOKEN=" + token});
  EXPECT_EQ(read_file(site.dir() / "got"), "https://" + token + "@example.org");
  EXPECT_THAT(result.out, HasSubstr("[MASKED]"));
  const auto dry =
      site.run({"submit", suite, "--dry-run", "--var", "KEY=" + key}, {"TOKEN=" + token});
  EXPECT_THAT(result.out + result.err + result.report.dump() + dry.out + dry.report.dump(),
              Not(testing::ContainsRegex("s3cr3t|a.token|line-of-key")));
  EXPECT_EQ(site.sh("grep -rlE 's3cr3t|a.token|line-of-key' runs || true"), "");
  EXPECT_EQ(site.sh("stat -c %a runs/r"), "700");
}

TEST(Text, AResumedRunThatLacksASecretSubmitsNothing) {
  const Site site;
  site.configure("max_jobs", "1");
  site.configure("private_runs", "false");
  const std::string yaml =
      "defaults: {secrets: TOKEN, command: 'test -n \"$TOKEN\"'}\njobs: {a: , b: }";
  ASSERT_EQ(site.submit(yaml, {"--run", "r", "--detach"}, {"TOKEN=something"}).code, 0);
  const auto lacking = site.run({"wait", "r"});
  EXPECT_EQ(lacking.code, 2) << lacking;
  EXPECT_EQ(site.submitted(), 1);
  EXPECT_EQ(site.run({"wait", "r"}, {"TOKEN=something"}).code, 0);
  EXPECT_EQ(site.sh("stat -c %a runs/r"), site.sh("stat -c %a runs/r/jobs"));
}

class NoisyLogin : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Shells, NoisyLogin, testing::Values("bash", "zsh", "tcsh"),
                         [](const auto& shell) { return shell.param; });

TEST_P(NoisyLogin, ChangesNothing) {
  const Site site({"--slurm-conf", "MinJobAge=60"});
  const std::string strays =
      "SBATCH_PARTITION=nowhere SQUEUE_STATES=pending SQUEUE_PARTITION=short SLURM_JOB_ID=999 "
      "SLURM_NTASKS=64 SLURM_CPU_BIND=mask_cpu:0xF00 SLURM_CLUSTERS=other SRUN_CPUS_PER_TASK=99";
  write_file(site.dir() / "home/.bashrc",
             "echo 77; printf 'no newline' >&2; export " + strays + "\n");
  write_file(site.dir() / "home/.zshenv", "echo 77; printf 'no newline'; export " + strays + "\n");
  write_file(site.dir() / "home/.cshrc",
             "echo 77\nprintf 'no newline'\nsetenv SBATCH_PARTITION nowhere\n");
  site.sh(fmt::format("echo 'ForceCommand exec {} -c \"$SSH_ORIGINAL_COMMAND\"' >>ssh/sshd_config",
                      GetParam()));
  site.stop("sshd");
  site.Sandbox::start("sshd");
  site.configure("login_setup", "[echo loading, set -eux, export SBATCH_TIMELIMIT=9999]");
  for (const char* command : {"sbatch", "squeue", "scancel", "sacct"}) {
    site.wrap(command,
              "echo 2; echo 'error: quota | 90%' >&2; printf 'Welcome|'; real \"$@\"; s=$?; echo "
              "1; exit $s");
  }
  const auto result =
      site.submit("jobs: {bad: {command: exit 1}, good: {nodes: 2, command: 'echo x >>$BOX/ran'}}");
  EXPECT_EQ(result.code, 1) << result;
  EXPECT_EQ(result.verdict("bad"), "failed");
  EXPECT_EQ(result.verdict("good"), "passed");
  EXPECT_EQ(result.job("good").at("job_id"), "2");
  EXPECT_THAT(site.lines("ran"), SizeIs(2));
  EXPECT_EQ(site.submitted(), 2);
}

TEST(Login, SlurmMayBeOnPathOnlyAfterSetUp) {
  const Site site;
  site.sh("mkdir tools && ln -s /usr/bin/* tools/ && rm tools/{sbatch,squeue,srun}");
  const auto slurm_folder = fs::path(site.sh("command -v sbatch")).parent_path().string();
  const auto bare = fmt::format("PATH={}/tools\n", site.dir().string());
  write_file(site.dir() / "home/.bashrc", bare);
  write_file(site.dir() / "home/.bash_profile", bare);
  const auto without = site.run({"submit", "--", "true"});
  EXPECT_EQ(without.code, 3) << without;
  EXPECT_THAT(without.err, AllOf(HasSubstr("not on PATH"), HasSubstr("login_setup")));

  site.configure("login_setup", "[module load slurm]");
  EXPECT_THAT(site.run({"submit", "--", "true"}).err,
              AllOf(HasSubstr("module load slurm"), HasSubstr("not found")));
  write_file(site.dir() / "home/.bash_profile",
             bare + "module() { PATH=$PATH:" + slurm_folder + "; }\n");
  EXPECT_EQ(site.run({"submit", "--", "true"}).code, 0);

  site.configure("login_setup", "");
  write_file(site.dir() / "home/.bash_profile", bare);
  write_file(site.dir() / "home/.bashrc",
             bare + "export SHELL=" + site.sh("command -v tcsh") + "\n");
  write_file(site.dir() / "home/.login", "echo hello\nsetenv PATH " + slurm_folder + "\n");
  const auto from_tcsh = site.run({"submit", "--", "true"});
  EXPECT_EQ(from_tcsh.code, 0) << from_tcsh;
}

TEST(Login, ALauncherInsideAnotherJobUsesTheLocalSlurm) {
  const Site site;
  const auto result =
      site.shell(fmt::format("HOME=$PWD/home srun -N1 -n1 -c2 --cpu-bind=none {} submit --nodes 3 "
                             "-- 'echo $SLURM_NTASKS >>{}/ran'",
                             cli_path(), site.dir().string()));
  EXPECT_TRUE(result.succeeded()) << result.out << result.err;
  EXPECT_THAT(site.lines("ran"), ElementsAre("3", "3", "3"));
}

TEST(Login, OpenSshUsesOneConnection) {
  const Site site;
  for (const char* transport : {"libssh", "openssh"}) {
    site.configure("transport", transport);
    const int before = site.logins();
    EXPECT_EQ(site.submit("jobs: {a: {command: sleep 1}, b: {command: 'true'}}").code, 0)
        << transport;
    EXPECT_EQ(site.logins() - before, 1) << transport;
  }
}

}  // namespace
}  // namespace hpclaunch::test
