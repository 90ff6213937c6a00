#include <random>

#include "metrics/log_reader.hpp"
#include "metrics/series.hpp"
#include "unit/checks.hpp"

namespace hpclaunch::test {
namespace {

LogFindings findings_in(const LogRules& rules, std::string_view log, std::size_t piece = SIZE_MAX) {
  metrics::LogReader reader({.log = rules});
  for (; !log.empty(); log.remove_prefix(std::min(piece, log.size())))
    reader.feed(log.substr(0, piece));
  return reader.finish();
}

TEST(LogMetrics, AreReducedHoweverTheLogArrives) {
  using enum Metric::Reduce;
  const std::string regex = "x=(\\S+)";
  const LogRules rules{{{"first", {regex, first}},
                        {"last", {regex, last}},
                        {"mean", {regex, mean}},
                        {"median", {regex, median}},
                        {"min", {regex, min}},
                        {"max", {regex, max}},
                        {"ends", {"^x=(\\d)$"}}}};
  const std::string log("x=3\r\n\xff\0 x=-1e1 x=\x1b[1m20\x1b[0m\rdone, x=4.", 37);
  for (const std::size_t piece : {1, 2, 7, 100}) {
    EXPECT_THAT(findings_in(rules, log, piece).metrics,
                ElementsAre(Pair("ends", 3), Pair("first", 3), Pair("last", 4), Pair("max", 20),
                            Pair("mean", 4.25), Pair("median", 3.5), Pair("min", -10)));
  }
}

TEST(LogMetrics, NoMatchAndNoNumberAreFailures) {
  const LogRules rules{.metrics = {{"loss", {"loss (\\S+)"}}}};
  EXPECT_THAT(findings_in(rules, "nothing").failures, ElementsAre(HasSubstr("loss is missing")));
  for (const char* log : {"loss nan\nloss 1", "loss 1,234", "loss inf"}) {
    EXPECT_THAT(findings_in(rules, log).failures, ElementsAre(HasSubstr("not a finite number")))
        << log;
  }
  const LogRules patterns{.must_match = {"^done$"}, .must_not_match = {"(?i)error"}};
  EXPECT_THAT(findings_in(patterns, "a\ndone").failures, IsEmpty());
  EXPECT_THAT(findings_in(patterns, "not done\nan ERROR").failures,
              ElementsAre(HasSubstr("no line"), HasSubstr("has \"an ERROR\"")));
}

TEST(LogMetrics, AMedianIsExactWhenValuesSpillToDisk) {
  std::mt19937 random(1);
  for (const std::size_t count : {1, 2, 63, 64, 1001}) {
    metrics::Series series(Metric::Reduce::median, 16);
    std::vector<double> values;
    while (values.size() < count)
      series.add(values.emplace_back(
          std::ldexp(static_cast<int>(random() % 200) - 100, static_cast<int>(random() % 9))));
    std::sort(values.begin(), values.end());
    EXPECT_EQ(series.result(), (values[(count - 1) / 2] + values[count / 2]) / 2) << count;
  }
}

const std::string nccl_table = R"(#  Rank  0 Group  0 Pid 1 on a device  0 [0x1b] GPU
#  Rank  1 Group  0 Pid 2 on b device  0 [0x1b] GPU
#       size   count    type   redop  root    time   algbw   busbw #wrong   time   algbw   busbw #wrong
#        (B) (elements)                       (us)  (GB/s)  (GB/s)          (us)  (GB/s)  (GB/s)
           8       2   float     sum    -1    12.5    0.00    0.00      0   12.1    0.00    0.00      0
a:1:1 [0] NCCL INFO 1 2 3
     1048576  262144   float     sum    -1    20.0   52.43   91.75      0   19.0   55.00   96.00      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 46.9
)";

LogFindings nccl_findings(const std::string& from = "\n", const std::string& to = "\n") {
  return findings_in({.reader = "nccl-tests"}, text::replace_all(nccl_table, from, to));
}

TEST(NcclTests, GivesTheSameMetricsAsTheWorkloads) {
  const auto clean = nccl_findings();
  EXPECT_THAT(clean.failures, IsEmpty());
  EXPECT_THAT(
      clean.metrics,
      testing::IsSupersetOf({Pair("busbw", 91.75), Pair("algbw", 52.43), Pair("latency_us", 12.5),
                             Pair("busbw@1MiB", 91.75), Pair("latency_us@8B", 12.5),
                             Pair("average_busbw", 46.9), Pair("ranks", 2.0)}));
  // With srun's labels, with no check, and with the blank columns of old versions.
  for (const auto& variant : {nccl_findings("\n", "\n 0: "), nccl_findings("      0", "    N/A"),
                              nccl_findings("sum    -1", "")}) {
    EXPECT_EQ(variant.metrics, clean.metrics);
  }
  auto stamped = text::replace_all(text::replace_all(nccl_table, "#wrong\n", "#wrong timestamp\n"),
                                   "      0\n", " 0 2030-01-31 02:00:00\n");
  EXPECT_EQ(findings_in({.reader = "nccl-tests"}, stamped).metrics, clean.metrics);
}

TEST(NcclTests, GivesItsSizesAndTheLibrarysVersion) {
  const auto findings = nccl_findings("NCCL INFO 1 2 3", "NCCL INFO NCCL version 2.21.5+cuda12.4");
  EXPECT_THAT(findings.versions, ElementsAre(Pair("nccl", "2.21.5+cuda12.4")));
  ASSERT_THAT(findings.sizes, SizeIs(2));
  EXPECT_EQ(findings.sizes.back().bytes, 1 << 20);
  EXPECT_EQ(findings.sizes.back().busbw, findings.metrics.at("busbw"));
}

TEST(NcclTests, AWrongCutOrBrokenTableDoesNotPass) {
  EXPECT_EQ(nccl_findings("96.00      0", "96.00      3").wrong,
            "nccl-tests counted 3 wrong values at 1048576 bytes");
  EXPECT_NE(nccl_findings("0 OK", "2 FAILED").wrong, "");
  EXPECT_THAT(nccl_findings("# Out of", "").failures, ElementsAre(HasSubstr("did not finish")));
  EXPECT_THAT(nccl_findings("-1    12.5", "-1a:1:1 [0] NCCL INFO\n 12.5").failures,
              ElementsAre(HasSubstr("row for 8 bytes")));
  EXPECT_THAT(nccl_findings("size", "").failures, ElementsAre(HasSubstr("no table")));
}

}  // namespace
}  // namespace hpclaunch::test
