#include "e2e/harness.hpp"
#include "hpclaunch/hpclaunch.hpp"

namespace hpclaunch::test {
namespace {

struct Examination {
  int code;
  /// Each as `RESULT: DETAIL; FIX`.
  std::map<std::string, std::string> checks;
};

Examination doctor(const Site& site, Words flags = {"--no-job"}) {
  flags.insert(flags.begin(), {"doctor", "--json", "-"});
  const auto finished = site.run(flags);
  Examination examination{finished.code, {}};
  const auto document = Json::parse(finished.out);
  EXPECT_EQ(document.at("exit_code"), finished.code);
  for (const auto& check : document.at("checks")) {
    const std::string result = check.at("result");
    const std::string fix = check.at("fix");
    EXPECT_FALSE((result == "failed" || result == "unknown") && fix.empty()) << check;
    examination.checks[check.at("name")] =
        result + ": " + check.at("detail").get<std::string>().append("; ").append(fix);
  }
  return examination;
}

auto is(const std::string& result, const std::string& part) {
  return AllOf(testing::StartsWith(result + ": "), HasSubstr(part));
}

TEST(Doctor, PassesAReadyClusterAndLeavesNoRun) {
  const Site site;
  write_file(site.dir() / "home/.bashrc", "echo 'Welcome | to | the | cluster'\n");
  auto found = doctor(site, {});
  EXPECT_EQ(found.code, 0) << testing::PrintToString(found.checks);
  EXPECT_THAT(found.checks["accounting"], is("absent", "none"));
  EXPECT_THAT(found.checks["containers"], is("absent", "pyxis"));
  EXPECT_THAT(found.checks["partition"], is("ok", "batch: 4 nodes, 8 GPUs each, up to 4:00:00"));
  EXPECT_THAT(found.checks["nodes"], is("ok", "can write and link"));
  EXPECT_THAT(found.checks["allreduce"], is("ok", "over mpi"));
  EXPECT_EQ(site.submitted(), 2);
  EXPECT_EQ(site.sh("find runs -name plan.json"), "");
  EXPECT_THAT(site.run({"status"}).err, HasSubstr("there is no run"));
}

TEST(Doctor, NamesEachWrongSettingWithItsFix) {
  const Site site({"--accounting", "--nodes", "2"});
  const auto original = read_file(site.cluster_file());
  const auto old = write_program(site.dir() / "old/hpclaunch-workload",
                                 "#!/bin/sh\necho hpclaunch-workload 0.0.1\necho backends: mpi\n");
  const auto broken = write_program(site.dir() / "broken/hpclaunch-workload",
                                    "#!/bin/sh\necho no libmpi.so.40 >&2\nexit 127\n");
  struct Mistake {
    std::string key, value, check, words;
  };
  for (const auto& [key, value, check, words] : std::vector<Mistake>{
           {"defaults", "{account: nope}", "account", "research"},
           {"defaults", "{account: research, partition: btch}", "partition", "mean \"batch\""},
           {"defaults", "{account: research, container: ubuntu}", "containers", "apptainer"},
           {"container_runtime", "apptainer", "containers", "job_setup"},
           {"mpi", "pmix_v9", "mpi", "pmi2"},
           {"run_dir", "/proc/runs", "run_dir", "/proc/runs"},
           {"login_setup", "no-such-module", "slurm", "no-such-module"},
           {"workload_dir", "/no/where", "workload", "run deploy"},
           {"workload_dir", old.parent_path(), "workload", "version 0.0.1"},
           {"workload_dir", broken.parent_path(), "workload", "no libmpi.so.40"}}) {
    site.configure(key, value);
    auto found = doctor(site);
    EXPECT_EQ(found.code, 1) << key << ": " << value;
    EXPECT_THAT(found.checks[check], is("failed", words));
    write_file(site.cluster_file(), original);
  }
  EXPECT_THAT(doctor(site).checks["accounting"], is("ok", "sacct"));
  EXPECT_EQ(site.submitted(), 0);
}

TEST(Doctor, NamesFaultsOfTheClusterItself) {
  const Site site({"--nodes", "1"});
  site.wrap("sbatch", R"(if [[ $1 == --version ]]; then echo slurm 20.02.7; else real "$@"; fi)");
  EXPECT_THAT(doctor(site).checks["slurm"], is("failed", "20.11 or later"));
  site.sh("rm home/bin/sbatch; scontrol update nodename=n1 state=drain reason=test");
  EXPECT_THAT(doctor(site).checks["partition"], is("failed", "0 usable"));

  site.wrap("scontrol",
            "echo 'slurm_load_ctl_conf error: Unable to contact slurm controller'; exit 1");
  auto found = doctor(site);
  EXPECT_EQ(found.code, 3);
  EXPECT_THAT(found.checks["slurm"], is("unknown", "Unable to contact"));

  write_file(site.dir() / "ssh/known_hosts", "");
  found = doctor(site);
  EXPECT_EQ(found.code, 1);
  EXPECT_THAT(found.checks["connection"], is("failed", "is not known"));
  EXPECT_THAT(found.checks["nodes"], is("skipped", ""));
  site.stop("sshd");
  EXPECT_EQ(doctor(site).code, 3);
}

TEST(Doctor, FindsNodesThatCannotUseTheRunFolder) {
  const Site site({"--nodes", "2"});
  write_program(site.dir() / "no-links/ln",
                "#!/bin/sh\n[ $SLURMD_NODENAME = n1 ] || { echo ln: not permitted; exit 1; }\n");
  site.configure("job_setup", "PATH=$BOX/no-links:$PATH");
  auto found = doctor(site, {});
  EXPECT_EQ(found.code, 1);
  EXPECT_THAT(found.checks["nodes"], AllOf(is("failed", "n2"), HasSubstr("ln: not permitted")));

  // As on nodes that do not mount it, Slurm cannot open the log.
  site.configure("job_setup", "");
  site.wrap("sbatch", R"(real "${@/#--output=*/--output=/proc/not-mounted/log}")");
  found = doctor(site, {});
  EXPECT_EQ(found.code, 1);
  EXPECT_THAT(found.checks["nodes"], is("failed", "the compute nodes mount"));
}

TEST(Doctor, GivesUpOnAFullQueueAndCancelsItsJobs) {
  const Site site({"--nodes", "1"});
  const auto blocker = site.sh("sbatch --parsable --exclusive --wrap 'sleep 600'");
  await("the blocker", [&] { return site.jobs_in("running") == Words{blocker}; });
  auto found = doctor(site, {"--max-pending", "1s"});
  EXPECT_EQ(found.code, 3);
  EXPECT_THAT(found.checks["nodes"], is("unknown", "--max-pending"));
  EXPECT_THAT(site.jobs_in("pending"), IsEmpty());
}

}  // namespace
}  // namespace hpclaunch::test
