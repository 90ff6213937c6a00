#include "flags/values.hpp"
#include "base/duration.hpp"
#include "base/file.hpp"
#include "base/unicode.hpp"
#include "cli/crontab.hpp"
#include "cli/inputs.hpp"
#include "flags/quantiles.hpp"
#include "model/sbatch_options.hpp"
#include "report/table.hpp"
#include "support/files.hpp"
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

TEST(Text, WidthCountsTerminalColumns) {
  EXPECT_EQ(text::columns("a日本e\u0301🚀"), 8);
  EXPECT_EQ(text::first_columns("e\u0301日本", 4), "e\u0301日");
  for (const char* bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE6\x97", "\x80"})
    EXPECT_FALSE(text::is_valid_utf8(bad));
}

TEST(Text, AFileReadsTheSameInEveryEncoding) {
  using namespace std::string_literals;
  const auto little = "a\0\r\0\n\0\x3D\xD8\x80\xDE"s;
  const auto big = "\0a\0\r\0\n\xD8\x3D\xDE\x80"s;
  for (const auto& bytes : {little, big, "\xFF\xFE" + little, "\xFE\xFF" + big, "\uFEFFa\r🚀"s})
    EXPECT_EQ(text::decode_file(bytes, "f"), "a\n🚀");
  for (const std::size_t lost : {1U, 2U}) {
    EXPECT_THAT(error_of([&] { text::decode_file(big.substr(0, big.size() - lost), "f"); }),
                HasSubstr("f:2:1: error: this is not valid UTF-16"));
  }
}

TEST(Text, ABrokenSuitesNameIsFoundHoweverItWasSaved) {
  const TempDir dir;
  const auto file = dir.path() / "suite.yaml";
  write_file(file, "\uFEFFname: nightly\r\njobs: [\r\n");
  EXPECT_EQ(cli::guess_suite_name({.options = {}, .positional = {file}, .trailing = {}}),
            "nightly");
}

TEST(Duration, OnlyTheWorkloadTakesABareNumber) {
  EXPECT_EQ(workload::read_seconds("600"), 600);
  EXPECT_EQ(text::parse_duration("600"), std::nullopt);
  for (const char* words : {"90s", "1m30s", "1.5 Minutes", "1 min, and 30 secs", "90000ms"}) {
    EXPECT_EQ(workload::read_seconds(words), 90) << words;
    EXPECT_EQ(text::parse_duration(words), 90s) << words;
  }
  for (const char* words : {"", "s", "1m30", "30s1m", "1m,", "-1s", "1.2.3s"}) {
    EXPECT_THROW(workload::read_seconds(words), workload::BadValue) << words;
    EXPECT_EQ(text::parse_duration(words), std::nullopt) << words;
  }
}

TEST(Quantiles, DifferOnlyOnAnEvenCount) {
  EXPECT_EQ(percentile({4, 1, 3, 2}, 0.5), 2);
  EXPECT_EQ(quantile({4, 1, 3, 2}, 0.5), 3);
  EXPECT_EQ(median_of({4, 1, 3, 2}), 2.5);
  EXPECT_THAT(
      (std::vector{percentile({9, 1, 2}, 0.5), quantile({9, 1, 2}, 0.5), median_of({9, 1, 2})}),
      testing::Each(2));
}

TEST(Table, PadsCutsAndWrapsByTerminalColumns) {
  const std::vector<report::TableRow> rows{{{"日本語", "a", "one two three"}}, {{"x", "b", ""}}};
  EXPECT_EQ(report::format_table(rows), "日本語  a  one two three\nx       b\n");
  EXPECT_EQ(report::format_row(rows[0], {2, 1}), "日本語 a  one two three\n");
  EXPECT_EQ(report::format_table(rows, {.width = 15}), "日...  a  on...\nx      b\n");
  EXPECT_EQ(report::format_table(rows, {.width = 14, .wrap = true, .widest_name = 4}),
            "日本語\n   a  one two\n      three\nx  b\n");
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
