#include "base/duration.hpp"
#include "base/unicode.hpp"
#include "cli/crontab.hpp"
#include "model/sbatch_options.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

TEST(Walltime, TakesSlurmsFormsWithSlurmsMeaning) {
  const std::vector<std::pair<const char*, std::chrono::seconds>> cases{
      {"15", 15min},
      {"01:30", 90s},
      {"1:02:03", 3723s},
      {"2-3", 51h},
      {"2-3:04", 51h + 4min},
      {"1-0:0:5", 24h + 5s},
      {"2 hours", 2h},
      {"1 Day, 2 hrs and 30 mins", 26h + 30min},
      {"90:00", 90min},
      {"010", 10min},
      {"90s", 90s},
      {"1h30m", 90min},
      {" 1h 30m ", 90min},
      {"1.5H", 90min},
      {"2d", 48h}};
  for (const auto& [text, limit] : cases) EXPECT_EQ(Walltime::parse(text).limit(), limit) << text;
  EXPECT_EQ(Walltime::parse("UNLIMITED").to_string(), "UNLIMITED");
  EXPECT_LT(Walltime(24h), Walltime::unlimited());
}

TEST(Walltime, RefusesWhatSlurmWouldMisread) {
  for (const char* zero : {"0", "00:00:00", "0-0", "0s"}) {
    EXPECT_THAT(error_of([&] { Walltime::parse(zero); }), HasSubstr("unlimited")) << zero;
  }
  for (const char* text : {"", "-1", "1.5", "1:2:3:4", "1-2-3", "30m1h", "1h30", "1:", "ten",
                           "99999999999999999999", "400d"}) {
    EXPECT_THAT(error_of([&] { Walltime::parse(text); }), HasSubstr("walltime")) << text;
  }
}

TEST(Memory, IsCountedInMebibytes) {
  EXPECT_EQ(Memory::parse("64G").to_string(), "64G");
  EXPECT_EQ(Memory::parse("1.5 GiB").to_string(), "1536M");
  EXPECT_EQ(Memory::parse("500").mebibytes, 500);
  EXPECT_EQ(Memory::parse("1k").mebibytes, 1);
  EXPECT_EQ(Memory::parse("all").to_string(), "0");
  for (const char* text : {"", "G", "-1G", "4X", "4 gigs"})
    EXPECT_THROW(Memory::parse(text), InputError) << text;
}

TEST(HostList, ExpandsAndFolds) {
  EXPECT_THAT(HostList::parse("gpu[08-10,3], r[1-2]n[1-2]").names,
              ElementsAre("gpu08", "gpu09", "gpu10", "gpu3", "r1n1", "r1n2", "r2n1", "r2n2"));
  EXPECT_EQ((HostList{{"n8", "n9", "n10", "n012", "login"}}.to_string()), "n[8-10,012],login");
  for (const char* text :
       {"n[2-1]", "n[1", "n]", "n[]", "/etc/hosts", "n[1-999999999]", "n[1-999][1-999]"}) {
    EXPECT_THROW(HostList::parse(text), InputError) << text;
  }
}

TEST(Mount, HasUpToThreeParts) {
  EXPECT_EQ(Mount::parse("/a b:/c:ro+rprivate"), (Mount{"/a b", "/c", {"ro", "rprivate"}}));
  EXPECT_EQ(Mount::parse("/a").to_string(), "/a:/a");
  for (const char* text : {"", ":/b", "/a:", "/a:/b:ro:x"})
    EXPECT_THROW(Mount::parse(text), InputError) << text;
}

TEST(SbatchOptions, AreReadInEveryUsualSpelling) {
  std::vector<std::string> lines;
  for (const auto& option : parse_sbatch_options(
           {"--a=b c", "--d", "e", "--f g", "-N2", "-t", "5", "--nice", "-5", "--hold"})) {
    lines.push_back(option.directive());
  }
  EXPECT_THAT(lines,
              ElementsAre("#SBATCH --a=\"b c\"", "#SBATCH --d=e", "#SBATCH --f=g", "#SBATCH -N 2",
                          "#SBATCH -t 5", "#SBATCH --nice=-5", "#SBATCH --hold"));
  EXPECT_THROW(parse_sbatch_options({"stray"}), InputError);
  EXPECT_THROW(parse_sbatch_options({"--a\n#SBATCH"}), InputError);
  EXPECT_THAT(directives_of("#!/bin/sh\n\n#SBATCH -N1\n #SBATCH -N2\nsrun x\n#SBATCH -N3\n"),
              ElementsAre("#SBATCH -N1"));
}

TEST(Text, PrintableCannotDriveATerminal) {
  EXPECT_EQ(text::printable("\x1b[1;31mred\x1b[0m\r\n\x1b]0;t\a\xff\xc2\x9b é\rb"),
            "red\n�]0;t��� é\nb");
  EXPECT_EQ(text::shorten("ééééé", 4), "é...");
}

TEST(Text, FileNamesAreSafeAndDistinct) {
  EXPECT_EQ(text::file_name_for("all-reduce_n=2.x"), "all-reduce_n=2.x");
  // Stored runs are found by this name, so it may never change.
  EXPECT_EQ(text::file_name_for("a/b"), "a_b+" + std::string("e620c3190468cf61").substr(6));
  EXPECT_NE(text::file_name_for("a b"), text::file_name_for("a/b"));
  for (const char* name : {"..", "-rf", "", ".hidden"})
    EXPECT_THAT(text::file_name_for(name), testing::MatchesRegex("[_+].*"));
  EXPECT_LT(text::file_name_for(std::string(5000, 'x')).size(), 100);
}

TEST(Crontab, SchedulesAreChecked) {
  EXPECT_EQ(cli::checked_schedule(" */10  1-5,9 * jan-mar Mon"), "*/10 1-5,9 * jan-mar Mon");
  for (const char* text : {"0 2 * *", "60 2 * * *", "0 2 0 * *", "0 5-2 * * *", "*/0 * * * *",
                           "0 2 * * *;", "@reboot"}) {
    EXPECT_THROW(cli::checked_schedule(text), InputError) << text;
  }
  EXPECT_THROW(cli::daily_schedule("24:00"), InputError);
  EXPECT_TRUE(cli::fires_at_most_daily("0 2 * * 1"));
  EXPECT_FALSE(cli::fires_at_most_daily("0 2,14 * * *"));
}

}  // namespace
}  // namespace hpclaunch::test
