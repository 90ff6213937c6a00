#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

TEST(SiteTemplate, RunsUnderTheGuard) {
  const Site site({"--nodes", "1"});
  write_file(site.dir() / "site/command.sub", R"(#!/usr/bin/env bash
{{directives}}
#SBATCH --comment=site
{{exports}}
{{> banner}}
srun {{srun_options}} bash -c {{command}}
)");
  write_file(site.dir() / "site/banner.sub", "echo banner >>\"$BOX/ran\"\n");
  site.configure("defaults", "{template: site}");
  const auto run =
      site.submit("jobs: {a: {command: 'echo body >>$BOX/ran; echo x >made; exit 7'}}");
  EXPECT_EQ(run.verdict("a"), "failed") << run;
  EXPECT_THAT(site.sh("cat runs/*/jobs/a/*/end"), HasSubstr("exit_code=7"));
  EXPECT_EQ(site.sh("cat runs/*/jobs/a/*/output/made"), "x");
  EXPECT_EQ(site.sh("squeue -h -t all -o %k"), "site");

  // A second Slurm job for the same attempt runs nothing of the template.
  site.sh("sbatch --output=duplicate runs/*/jobs/a/*/job.sub");
  site.await_empty_queue();
  EXPECT_THAT(read_file(site.dir() / "duplicate"), HasSubstr("does not hold the claim"));
  EXPECT_THAT(site.lines("ran"), ElementsAre("banner", "body"));
}

}  // namespace
}  // namespace hpclaunch::test
