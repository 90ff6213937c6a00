#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

Finished init(const Site& site, const std::string& folder, const Words& flags = {}) {
  Words words{
      cli_path(),         "init", "sandbox", "--ssh-config", site.dir() / "ssh/config", "--out",
      site.dir() / folder};
  words.insert(words.end(), flags.begin(), flags.end());
  return Process(words).finish();
}

Finished submit_first_suite(const Site& site, const std::string& folder) {
  const auto files = site.dir() / folder;
  return Process({cli_path(), "submit", files / "suite.yaml", "-c", files / "cluster.yaml"}, {},
                 true)
      .finish();
}

TEST(Init, WritesFilesWhoseSuitePasses) {
  const Site site({"--accounting"});
  site.sh("mkdir 'home/a $b' && cp " + binary_dir() + "/bin/hpclaunch-workload 'home/a $b'");
  const auto made =
      init(site, "new", {"--workload-dir", "~/a $b", "--job-setup", "export X='#: y'"});
  ASSERT_EQ(made.code, 0) << made;
  EXPECT_EQ(site.submitted(), 0);
  EXPECT_THAT(read_file(site.dir() / "new/cluster.yaml"),
              AllOf(HasSubstr("\nname: sandbox\n"), HasSubstr("\n  partition: batch\n"),
                    HasSubstr("# short: 4 nodes, 8 GPUs each, up to 10:00"),
                    HasSubstr("\n  account: "), HasSubstr("research"), HasSubstr("pmi2")));
  const auto run = submit_first_suite(site, "new");
  EXPECT_EQ(run.code, 0) << run;
  EXPECT_THAT(run.report.at("jobs"), SizeIs(3));
  EXPECT_THAT(run.job("allreduce").at("nodes"), SizeIs(2));
  const auto files = site.dir() / "new";
  write_file(files / "gpu.yaml", "include: suite.yaml\njobs: {gpu: {extends: .gpu-allreduce}}");
  EXPECT_THAT(Process({cli_path(), "render", files / "gpu.yaml", "-j", "gpu"}).finish().out,
              HasSubstr("--gpus-per-node=8"));

  write_file(files / "suite.yaml", "mine");
  site.sh("rm new/cluster.yaml");
  const auto again = init(site, "new");
  EXPECT_EQ(again.code, 2);
  EXPECT_THAT(again.err, HasSubstr("suite.yaml is there already"));
  EXPECT_EQ(read_file(files / "suite.yaml"), "mine");
}

TEST(Init, PrefersTheSitesOwnMpiPlugin) {
  const Site site({"--nodes", "1", "--slurm-conf", "MpiDefault=pmi2"});
  const auto made = init(site, "new");
  ASSERT_EQ(made.code, 0) << made;
  EXPECT_THAT(read_file(site.dir() / "new/cluster.yaml"), HasSubstr("\nmpi: pmi2\n"));
}

TEST(Init, FindsAPlaceThatSlurmAccepts) {
  const Site site({"--nodes", "1"});
  // The site's rule: only the second partition, and only with a GPU.
  site.wrap("sbatch", R"([[ $1 == --test-only ]] || { real "$@"; exit; }
script=$(cat)
[[ $script == *partition=short* && $script == *gpus-per-node* ]] || { echo 'sbatch: error: denied'; exit 1; }
real "$@" <<<"$script")");
  write_program(site.dir() / "home/bin/apptainer", "#!/bin/sh\n");
  const auto made = init(site, "new");
  ASSERT_EQ(made.code, 0) << made;
  EXPECT_THAT(made.out, HasSubstr("deploy --cluster"));
  EXPECT_THAT(read_file(site.dir() / "new/cluster.yaml"),
              AllOf(HasSubstr("\n  partition: short\n"), HasSubstr("\n  gpus_per_node: 1\n"),
                    HasSubstr("\ncontainer_runtime: apptainer\n")));
  const auto run = submit_first_suite(site, "new");
  EXPECT_EQ(run.code, 0) << run;
  EXPECT_THAT(run.report.at("jobs"), SizeIs(1));

  const auto refused = init(site, "none", {"--partition", "batch"});
  EXPECT_EQ(refused.code, 3);
  EXPECT_THAT(refused.err, HasSubstr("denied"));
  EXPECT_EQ(site.sh("ls none"), "");
}

}  // namespace
}  // namespace hpclaunch::test
