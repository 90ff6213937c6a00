// The tests of each part, votes and the site's own tests: their decisions, and one check on Slurm.
#include <fmt/format.h>

#include <csignal>

#include "fleet/check_report.hpp"
#include "hpclaunch/formats.hpp"
#include "hpclaunch/host.hpp"
#include "nodes/part_simulation.hpp"
#include "nodes/part_steps.hpp"
#include "nodes/rack.hpp"
#include "nodes/rounds.hpp"

namespace hpclaunch::test {
namespace {

using nodes::TestResult;
using namespace std::chrono_literals;
using Tamper = std::function<void(TestResult&)>;

const NodeCheckOptions standard{.level = CheckLevel::standard};
const NodeCheckOptions voting{.votes = {"train"}};
const NodeCheckOptions site_testing{.site_tests = {"nhc"}};

NodeReport check_parts(int size, int gpus, const NodeCheckOptions& options, const Tamper& tamper) {
  auto cluster = quiet_cluster(size);
  cluster.min_passes = 1;
  // So that even one or two nodes pass the search.
  cluster.fleet.expected_speeds[0].baseline.fill(100);
  PartSimulation parts(cluster, gpus, options);
  parts.tamper = tamper;
  return parts.check();
}

/// Scales a metric of the parts for which `is_hit` holds.
Tamper scaling(const std::string& metric, double factor,
               const std::function<bool(const TestResult&, const nodes::PartReading&)>& is_hit) {
  return [=](TestResult& run) {
    for (auto& reading : run.readings) {
      if (reading.metrics.contains(metric) && is_hit(run, reading))
        reading.metrics[metric] *= factor;
    }
  };
}

void end_as(TestResult& run, Verdict verdict, const char* reason) {
  run.verdict = verdict;
  run.reason = reason;
  run.readings.clear();
}

TEST(Parts, AHealthyClusterTakesThreePassesAndQuickTakesNone) {
  auto cluster = quiet_cluster(4);
  PartSimulation parts(cluster, 2, standard);
  const auto report = parts.check();
  EXPECT_EQ(report.exit_code(), 0);
  EXPECT_EQ(parts.results.size(), 4 * 3 * 3);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.parts, SizeIs(8));
  EXPECT_NEAR(report.types[0].metrics.at("p2p_bw"), 100, 1e-9);
  EXPECT_THAT(report.nodes[0].by_test,
              AllOf(SizeIs(5), testing::Each(testing::Pair(testing::_, NodeVerdict::healthy))));
  EXPECT_TRUE(std::ranges::is_sorted(report.tests, {}, &NodeTest::round));
  for (const auto test : report.nodes[2].tests)
    EXPECT_THAT(report.tests[test].nodes, testing::Contains("n2"));
  EXPECT_THAT(nodes::part_settings_for({}, true, 8, std::nullopt).tests, IsEmpty());
}

TEST(Parts, ASlowGpuIsNamedWithWhatTheInspectionKnowsOfIt) {
  auto cluster = quiet_cluster(4);
  PartSimulation parts(cluster, 4, standard);
  parts.tamper = scaling("h2d_bw", 0.46, [](const auto& run, const auto& reading) {
    return run.first == 1 && reading.part == "GPU 3";
  });
  const auto report = parts.check(40, [](NodeReport& so_far) {
    so_far.parts.push_back({"n1", "GPU 3", "165", "00000000:3D:00.0", {}, {{"model", "H100"}}});
    so_far.findings.push_back({.node = "n1",
                               .part = "GPU 3",
                               .test = "inspect",
                               .words = "PCIe x8 of x16",
                               .next_step = "reseat"});
  });
  EXPECT_EQ(findings_in(report), "slow n1");
  EXPECT_EQ(report.nodes[1].reason,
            "GPU 3 (serial 165, 0000:3d:00.0): copy from the host 46 GB/s, peers 100; PCIe x8 of "
            "x16: reseat");
  EXPECT_EQ(report.nodes[1].by_test.at("copy"), NodeVerdict::slow);
  EXPECT_EQ(report.nodes[1].by_test.at("gemm"), NodeVerdict::healthy);
  EXPECT_THAT(report.parts, SizeIs(16));
  auto stored = fleet::report_json(report);
  stored["rounds"] =
      std::vector(40, hpclaunch::Json{{"run", ""}, {"jobs", 1}, {"elapsed_seconds", 1}});
  EXPECT_EQ(
      fleet::report_json(fleet::stored_report_from(hpclaunch::Json::parse(stored.dump())).report),
      stored);
}

TEST(Parts, OneSlowRunIsRetestedAndForgivenButNotEveryOtherOne) {
  const auto slow_in = [](int period) {
    return check_parts(
        8, 8, standard, scaling("memory_bw", 0.5, [=](const auto& run, const auto& reading) {
          return run.first == 2 && reading.part == "GPU 1" && run.round % period == 1;
        }));
  };
  EXPECT_EQ(slow_in(100).exit_code(), 0);
  EXPECT_EQ(findings_in(slow_in(2)), "intermittent n2");
}

TEST(Parts, PathsThatAreSlowOnEveryNodeAreByDesign) {
  const auto across_sockets = scaling("p2p_bw", 0.1, [](const auto&, const auto& reading) {
    return (reading.part < "GPU 2") != (reading.peer < "GPU 2");
  });
  EXPECT_EQ(check_parts(4, 4, standard, across_sockets).exit_code(), 0);
  // With two nodes, nothing shows which it is.
  const auto few =
      check_parts(2, 4, standard, scaling("h2d_bw", 0.5, [](const auto&, const auto& reading) {
                    return reading.part == "GPU 0";
                  }));
  EXPECT_EQ(findings_in(few), "inconclusive n[0-1]");
  // A fast pair that is slowed stays faster than those across sockets.
  const auto report = check_parts(4, 4, standard, [&](TestResult& run) {
    across_sockets(run);
    scaling("p2p_bw", 0.5, [](const auto& own, const auto& reading) {
      return own.first == 3 && reading.part == "GPU 0" && reading.peer == "GPU 1";
    })(run);
  });
  EXPECT_EQ(findings_in(report), "slow n3");
  EXPECT_THAT(report.nodes[3].reason,
              testing::StartsWith("GPU 0 to GPU 1: GPU to GPU copy 50 GB/s, peers 100"));
}

TEST(Parts, SlowPairsBlameTheGpuThatTheyShareOrElseTheNode) {
  const auto report =
      check_parts(6, 4, standard, scaling("p2p_bw", 0.5, [](const auto& run, const auto& reading) {
                    return run.first == 4 ||
                           (run.first == 1 && (reading.part == "GPU 2" || reading.peer == "GPU 2"));
                  }));
  ASSERT_THAT(report.findings, SizeIs(2));
  EXPECT_EQ(report.nodes[1].gpu, "GPU 2 (0000:2d:00.0)");
  EXPECT_THAT(report.nodes[1].reason, HasSubstr("in 6 of its 6 pairs"));
  EXPECT_THAT(report.nodes[4].reason,
              testing::StartsWith("GPU to GPU copy 50 GB/s in 12 of its 12 pairs"));
}

TEST(Parts, HalfOfATypeIsSlowButAMajorityIsOnlyInDoubt) {
  const auto with_slow = [](int count) {
    return findings_in(
        check_parts(8, 0, standard, scaling("fp64_tflops", 0.6, [=](const auto& run, const auto&) {
                      return run.first < count;
                    })));
  };
  EXPECT_EQ(with_slow(4), "slow n[0-3]");
  EXPECT_EQ(with_slow(6), "inconclusive n[0-5]");
}

TEST(Parts, AFloorOrABaselineShowsThatAllAreSlow) {
  auto options = standard;
  const auto untouched = [](TestResult& /*run*/) {};
  EXPECT_THAT(check_parts(2, 0, options, untouched).nodes[0].reason,
              HasSubstr("too few of its type"));
  options.floors = {{"memory_bw", 101}};
  EXPECT_EQ(findings_in(check_parts(3, 0, options, untouched)), "inconclusive n[0-2]");
  options.floors = {{"memory_bw", 98}};
  EXPECT_EQ(
      findings_in(check_parts(
          4, 2, options,
          scaling("memory_bw", 0.96, [](const auto& run, const auto&) { return run.first == 0; }))),
      "slow n0");

  auto cluster = quiet_cluster(3);
  PartSimulation parts(cluster, 0, standard);
  parts.settings[0].baseline = {{"fp32_tflops", 130}, {"fp64_tflops", 105}};
  EXPECT_EQ(parts.check().nodes[2].reason,
            "its whole type is slow: fp32_tflops is 100, against a baseline of 130");
}

TEST(Parts, NoiseAccusesNoPart) {
  for (const auto level : {CheckLevel::standard, CheckLevel::soak}) {
    Simulation cluster(8, 7);
    cluster.min_passes = 1;
    EXPECT_EQ(findings_in(PartSimulation(cluster, 4, {.level = level}).check()), "");
  }
}

TEST(Parts, TheOddChecksumIsWrongAndASingleOneIsNeverForgotten) {
  const auto corrupt_until = [](int round) {
    return check_parts(3, 2, standard, [=](TestResult& run) {
      if (run.part_test == "gemm" && run.first == 1 && run.round <= round)
        run.readings[1].checksums["fp32"] = "odd";
    });
  };
  const auto twice = corrupt_until(2);
  EXPECT_EQ(findings_in(twice), "wrong n1");
  EXPECT_THAT(twice.nodes[1].reason,
              testing::StartsWith("GPU 1 (0000:1d:00.0): the fp32 checksum of gemm differs from "
                                  "that of its 5 peers in 2 of 3 runs"));
  EXPECT_EQ(findings_in(corrupt_until(1)), "inconclusive n1");

  const auto rarely = check_parts(3, 2, standard, [](TestResult& run) {
    if (run.part_test == "gemm" && run.first == 1 && run.round % 7 == 1)
      run.readings[1].checksums["fp32"] = std::to_string(run.round);
  });
  EXPECT_EQ(findings_in(rarely), "wrong n1");
}

TEST(Parts, TheSameWrongValueOnSeveralNodesBlamesNoneAndIsNoPass) {
  const auto wrong_below = [](int end, int gpus) {
    return check_parts(5, gpus, standard, [=](TestResult& run) {
      if (run.part_test != "gemm" || run.first >= end) return;
      constexpr auto value =
          "saw a wrong value in gemm (fp32, ones): row 0, column 0 is 3, expected 4";
      const auto reason =
          gpus > 1
              ? fmt::format(
                    "every rank {}; all got the same value, so suspect the library or its settings",
                    value)
              : fmt::format("rank 0 on n{} {}", run.first, value);
      end_as(run, Verdict::wrong, reason.c_str());
    });
  };
  for (const int gpus : {0, 2}) {
    const auto all = wrong_below(5, gpus);
    EXPECT_EQ(findings_in(all), "inconclusive n[0-4]");
    EXPECT_EQ(all.exit_code(), 3);
    EXPECT_THAT(all.nodes[4].reason, HasSubstr("the same wrong value on several nodes"));
    EXPECT_EQ(findings_in(wrong_below(2, gpus)), "inconclusive n[0-1]");
  }
  // Work on it would go wrong, though its hardware is not the suspect.
  const auto one = wrong_below(1, 2);
  EXPECT_EQ(findings_in(one), "wrong n0");
  EXPECT_THAT(one.nodes[0].reason, testing::EndsWith("driver and settings with a good node's"));
}

TEST(Parts, AWrongChecksumCountsThoughItsStepThenFailed) {
  const nodes::Fleet fleet{.nodes = {{"n1"}}};
  const nodes::TestSettings settings{
      .backend = "mpi", .parts = nodes::part_settings_for(standard, false, 1, std::nullopt)};
  const verdict::StepFiles step{139, R"({"schema": 1, "workload": "gemm", "backend": "mpi",
      "ranks": 1, "hosts": ["n1"], "verdict": "passed", "reason": "", "checked": true, "parts": [
      {"rank": 0, "node": "n1", "part": "CPU", "metrics": {"fp32_tflops": 1}, "checksums": {"fp32": "odd"}}]})"};
  const auto read = read_test(fleet, settings, {.first = 0, .part_test = "gemm"},
                              {.steps = {{"n1.gemm.gemm", step}}})
                        .test;
  ASSERT_EQ(read.verdict, Verdict::failed) << read.reason;
  const auto report = check_parts(4, 0, standard, [&](TestResult& run) {
    if (run.part_test != "gemm" || run.first != 1 || run.round != 1) return;
    run.verdict = read.verdict;
    run.readings = read.readings;
  });
  EXPECT_EQ(findings_in(report), "inconclusive n1");
}

TEST(Parts, ASlowRunBesideTwoNearMissesIsRetested) {
  const auto report = check_parts(8, 8, standard, [](TestResult& run) {
    if (run.part_test == "memory" && run.first == 2)
      run.readings[1].metrics["memory_bw"] = run.round <= 2 ? 91 : 85;
  });
  EXPECT_EQ(report.bad_nodes().to_string(), "n2");
}

TEST(Parts, ChecksumsCompareOnlyUnderOneKey) {
  const auto other_library = [](TestResult& run) {
    for (auto& reading : run.readings) {
      if (run.part_test != "gemm" || run.first != 0) continue;
      reading.checksums["fp32"] = "other";
      reading.checksum_key = "BLAS 2";
    }
  };
  EXPECT_EQ(check_parts(4, 2, standard, other_library).exit_code(), 0);
  const auto alone = check_parts(4, 0, standard, other_library);
  EXPECT_EQ(findings_in(alone), "inconclusive n0");
  EXPECT_THAT(alone.nodes[0].reason, HasSubstr("no peer ran it with BLAS 2"));
}

TEST(Parts, AVoteAccusesOnlyANodeThatSteadilyStandsAlone) {
  const auto vote = [](int size, const std::function<int(const TestResult&)>& output) {
    return findings_in(check_parts(size, 0, voting, [&](TestResult& run) {
      run.readings[0].checksums["output"] = std::to_string(output(run));
    }));
  };
  EXPECT_EQ(vote(3, [](const auto&) { return 0; }), "");
  EXPECT_EQ(vote(3, [](const auto& run) { return run.first == 2 ? run.round : 0; }), "wrong n2");
  EXPECT_EQ(vote(2, [](const auto& run) { return run.first; }), "inconclusive n[0-1]");
  EXPECT_EQ(vote(5, [](const auto& run) { return run.first + 9 * run.round; }),
            "inconclusive n[0-4]");
  EXPECT_EQ(vote(7, [](const auto& run) { return run.first < 2 ? 1 : 0; }), "inconclusive n[0-1]");
  // A program that goes astray in one run in five, anywhere.
  std::mt19937 random(1);
  EXPECT_THAT(
      vote(64, [&](const auto&) { return random() % 5 == 0 ? static_cast<int>(random() / 2) : 0; }),
      testing::MatchesRegex("inconclusive [^ ]*"));
}

TEST(Parts, AFailureCountsOnlyIfItRepeatsAndAPeerPasses) {
  const auto failing = [](const NodeCheckOptions& options,
                          const std::function<bool(const TestResult&)>& fails) {
    return check_parts(4, 0, options, [&](TestResult& run) {
      if (fails(run)) end_as(run, Verdict::failed, "exit code 3: no /scratch");
    });
  };
  for (const auto& options : {site_testing, voting}) {
    const auto one = failing(options, [](const auto& run) { return run.first == 1; });
    EXPECT_EQ(findings_in(one), "failed n1");
    EXPECT_THAT(one.nodes[1].reason, HasSubstr("failed in 3 of 3 runs (exit code 3: no /scratch)"));
    EXPECT_EQ(findings_in(failing(options, [](const auto&) { return true; })),
              "inconclusive n[0-3]");
    const auto once =
        failing(options, [](const auto& run) { return run.first == 1 && run.round == 1; });
    EXPECT_EQ(once.exit_code(), 0);
    EXPECT_THAT(once.findings, SizeIs(1));
  }
}

TEST(Parts, WrongValuesNameTheGpuThatTheWorkloadBlamed) {
  for (const int size : {1, 3}) {
    const auto report = check_parts(size, 4, standard, [](TestResult& run) {
      if (run.part_test != "memory" || run.first != 0) return;
      end_as(run, Verdict::wrong, "a bit flipped");
      run.readings = {{.part = "GPU 2", .bus_id = "0000:2D:00.0"}};
    });
    EXPECT_EQ(findings_in(report), "wrong n0");
    EXPECT_EQ(report.nodes[0].gpu, "GPU 2 (0000:2d:00.0)");
  }
}

TEST(Parts, WhatWasNotMeasuredDoesNotPass) {
  int attempts = 0;
  const auto report = check_parts(5, 0, standard, [&](TestResult& run) {
    if (run.part_test != "gemm") return;
    run.readings[0].metrics.erase("bf16_tflops");
    if (run.first == 1) run.readings[0].metrics.erase("fp64_tflops");
    if (run.first != 0) return;
    end_as(run, Verdict::error, "no BLAS");
    run.is_unsupported = ++attempts > 0;
  });
  EXPECT_EQ(findings_in(report), "inconclusive n[0-1]");
  EXPECT_EQ(attempts, 1);
  EXPECT_EQ(report.nodes[0].reason, "gemm did not run: no BLAS: install what it needs on the node");
  EXPECT_EQ(report.nodes[0].by_test.at("gemm"), NodeVerdict::untested);
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("gemm could not measure bf16_tflops")));

  auto cluster = quiet_cluster(3);
  EXPECT_THAT(PartSimulation(cluster, 0, {.level = CheckLevel::soak}).check(4).nodes[0].reason,
              HasSubstr("gemm ran only 4 of its 5 passes"));
}

TEST(Parts, ASoakLastsItsDurationInJobsThatFitThePartition) {
  const nodes::ClusterInfo site{.nodes = "~node|a1|a1|idle|8|1000|gpu:2||p*|up|40:00|1-64|none\n"};
  const NodeCheckOptions options{.level = CheckLevel::soak, .duration = 24h};
  const auto scope = make_scope(site, {}, options, {});
  const auto settings = nodes::RoundBuilder(scope, {}, options).test_settings_of(0).parts;
  double seconds = 0;
  for (const auto& test : settings.tests) {
    EXPECT_EQ(test.passes, 72);
    seconds += test.passes * std::stod(test.flags.at("duration")) / 1000;
  }
  EXPECT_NEAR(seconds, 24 * 3600, 1);

  nodes::Rounds rounds(scope, 2, 2);
  rounds.set_part_settings({settings});
  for (auto batches = rounds.next(); !batches.empty(); batches = rounds.next()) {
    nodes::RoundResults results;
    for (const auto& target : batches.front())
      results.tests.push_back({target, rounds.count() + 1});
    rounds.add(batches, results);
  }
  EXPECT_EQ(rounds.count(), 72);
}

TEST(Parts, AnOptionGoesToOneWorkloadOrToAllThatHaveIt) {
  auto settings = nodes::part_settings_for(standard, false, 1, std::nullopt);
  const nodes::Flags common{{"backend", "mpi"}, {"timeout", "30s"}};
  EXPECT_THAT(
      apply_flags(
          settings, common,
          {{"memory.size", "80%"}, {"seed", "4"}, {"duration", "2s"}, {"gemm.duration", "1h"}}),
      IsEmpty());
  EXPECT_EQ(nodes::flag_words(settings.find("memory")->flags),
            "--backend=mpi --duration=2s --seed=4 --size=80% --timeout=30s");
  EXPECT_FALSE(settings.find("gemm")->flags.contains("size"));
  EXPECT_EQ(settings.own_flags, " memory.size=80%");
  EXPECT_EQ(settings.find("gemm")->time, 90min);
  EXPECT_NO_THROW(check_pass_fits(settings, 2h));
  EXPECT_THROW(check_pass_fits(settings, 1h), InputError);
  EXPECT_THAT(apply_flags(settings, common, {{"size", "80%"}}).at(0).message,
              HasSubstr("write gemm.size"));
}

TEST(Parts, OptionsThatCannotWorkAreRefusedBeforeSlurmIsAsked) {
  const auto expect_refusal = [](const NodeCheckOptions& options, const char* words) {
    EXPECT_THAT([&] { estimate_node_check({}, options); },
                testing::ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refusal({.level = CheckLevel::standard, .duration = 1h}, "give --level soak");
  expect_refusal({.level = CheckLevel::soak, .duration = 0s}, "from 1s to 30 days");
  expect_refusal({.job_id = "7", .overlap = true, .level = CheckLevel::soak}, "only --level quick");
  expect_refusal({.floors = {{"memory_bw", 1}}}, "does not measure memory_bw");
  expect_refusal({.site_tests = {" "}}, "take a command");
  expect_refusal({.site_tests = {"if ("}}, R"(bash cannot read --test "if (": )");
  expect_refusal({.votes = {"echo 'a"}}, "bash cannot read --vote");
  expect_refusal({.budget = 5min, .level = CheckLevel::soak}, "raise --budget");
  expect_refusal({.floors = {{"rail_busbw", 1}}}, "does not measure rail_busbw");
  expect_refusal({.floors = {{"load_busbw", 1}}}, "takes no floor");
}

TEST(Parts, ARefusedOptionComesWithItsFix) {
  using enum CheckLevel;
  const auto refusal = [](CheckLevel level, const char* option) {
    return refusal_of_option(nodes::part_settings_for({.level = level}, false, 1, std::nullopt),
                             option);
  };
  for (const char* option : {"gemm.duration", "duration", "size", "rows", "timeout"})
    EXPECT_EQ(refusal(CheckLevel::standard, option), "") << option;
  for (const auto& [level, option, words] :
       std::vector<std::tuple<CheckLevel, const char*, const char*>>{
           {CheckLevel::standard, "gemm.sise", R"(gemm has no option "sise"; did you mean "size")"},
           {CheckLevel::standard, "gem.size", R"(no workload "gem"; did you mean "gemm")"},
           {CheckLevel::standard, "gemm.inject", "use its --inject"},
           {CheckLevel::standard, "memory.json", "leave it out"},
           {CheckLevel::standard, "gemm.timeout", "write timeout="},
           {quick, "allreduce.sizes", "write sizes="},
           {quick, "rowz", R"(did you mean "rows")"},
           {quick, "gemm.size", "give --level standard"},
           {quick, "size", "give --level standard"},
           {soak, "copy.duration", "give --duration"},
           {soak, "duration", "give --duration"}})
    EXPECT_THAT(refusal(level, option), HasSubstr(words));
}

TEST(Parts, AFloorThatWasNotMeasuredIsNotMet) {
  const auto with_floor = [](const char* metric, int first_with_bf16) {
    auto options = standard;
    options.floors = {{metric, 1}};
    return findings_in(check_parts(5, 0, options, [=](TestResult& run) {
      if (run.first < first_with_bf16) run.readings[0].metrics.erase("bf16_tflops");
    }));
  };
  EXPECT_EQ(with_floor("h2d_bw", 0), "inconclusive n[0-4]");
  EXPECT_EQ(with_floor("cross_busbw", 0), "inconclusive n[0-4]");
  EXPECT_EQ(with_floor("bf16_tflops", 3), "inconclusive n[0-2]");
  for (const char* metric : {"bf16_tflops", "pair_busbw", "lookup_bw"})
    EXPECT_EQ(with_floor(metric, 0), "") << metric;
}

TEST(Parts, APairOfGpusIsNumberedAsByNvidiaSmi) {
  NodeReport report{.nodes = {{"n1", NodeVerdict::healthy}}};
  report.parts = {
      {.node = "n1", .name = "GPU 0", .bus_id = "0000:2A:00.0"},
      {.node = "n1", .name = "GPU 5", .bus_id = "0000:2a:00.0", .facts = {{"PCIe", "x16"}}}};
  report.findings = {{.node = "n1", .part = "GPU 0 to GPU 1"},
                     {.node = "n1", .part = "GPU 1 to GPU 0"}};
  nodes::apply_part_findings(report);
  EXPECT_EQ(report.findings[0].part, "GPU 5 to GPU 1");
  EXPECT_EQ(report.findings[1].part, "GPU 1 to GPU 5");
}

TEST(Parts, AFindingNamesItsCommandAndItsOwnLog) {
  auto report = check_parts(4, 0, site_testing, [](TestResult& run) {
    run.log = fmt::format("/logs/n{}.test.log", run.first);
    if (run.first == 1) end_as(run, Verdict::hung, "it did not end in time");
  });
  EXPECT_EQ(report.nodes[1].reason,
            R"(test "nhc" hung in 3 of 3 runs (it did not end in time): read /logs/n1.test.log)");
  report.nodes[1].tests.push_back(report.tests.size());
  report.tests.push_back(
      {.nodes = {"n0", "n1"}, .verdict = Verdict::slow, .log = "/logs/pair.log"});
  const auto page = to_html(report);
  EXPECT_THAT(page,
              AllOf(HasSubstr(">/logs/n1.test.log"), testing::Not(HasSubstr(">/logs/pair.log"))));

  const auto split = check_parts(4, 0, voting, [](TestResult& run) {
    run.readings[0].checksums["output"] = run.first < 2 ? "a" : "b";
  });
  EXPECT_THAT(split.nodes[3].reason, HasSubstr("compare n[0-1], which agree, with the others"));
}

TEST(Parts, AMissingResultIsNotLateWhenTheNodesOthersCame) {
  std::vector<nodes::ReadTest> tests{{{{0}}}, {{{0}}}, {{{1}}}};
  for (auto* one : {&tests[1], &tests[2]}) {
    one->test.verdict = Verdict::error;
    one->lacks_result = true;
  }
  explain_missing_results(tests);
  EXPECT_THAT(tests[1].test.reason, HasSubstr("left no result"));
  EXPECT_EQ(tests[2].test.reason, "");
}

/// Runs a job's shell for these `--test` commands without Slurm. Gives each one's time limit,
/// output and exit code.
std::string run_site_tests(const std::vector<std::string>& commands,
                           std::chrono::seconds walltime = 24h) {
  const auto settings = nodes::part_settings_for({.site_tests = commands}, false, 1, std::nullopt);
  nodes::Batch batch;
  std::string names;
  for (const auto& test : settings.tests) {
    batch.push_back({.first = 0, .part_test = test.name});
    names += " n1." + test.name;
  }
  // Once it is unset, SECONDS does not count.
  const auto shell = fmt::format(
      R"sh(unset SECONDS; SECONDS=0; check_output=$(mktemp -d); cd "$check_output" || exit
      check_all() {{ "$@"; }}; guard_mask() {{ cat; }}; sleep() {{ :; }}
      check_watch() {{ :; }}; check_diagnose() {{ :; }}
      check_launch() {{ echo "$check_seconds"; exec env --default-signal=PIPE "$@"; }}
      {}
      for name in{}; do echo $(cat "$name.log") "=$(cat "$name.command.status")"; done
      rm -r "$check_output")sh",
      part_stage({.nodes = {{"n1"}}}, settings, batch, 0s, walltime,
                 [](const nodes::TestTarget& /*target*/) { return std::string(); }),
      names);
  return local_host()->run({.argv = {"bash", "-c", shell}, .timeout = 5min}).out;
}

TEST(Parts, ACommandRunsAsACommandListDoes) {
  std::vector<std::string> commands;
  std::string expected;
  for (const auto& [command, ending] : std::vector<std::pair<std::string, std::string>>{
           {"false | cat", "=1"},
           {"false; echo on", "=1"},
           {"false && true\necho on", "=1"},
           {"! true\necho on", "=1"},
           {"hash=$( (exit 3) | cat); echo on", "=3"},
           {"false | cat || true", "=0"},
           {"set +e; false; echo $?", "1 =0"},
           {"(exit 2) &\nwait", "=2"},
           {"yes | head -1", "y =141"},
           {"! seq 99999 | grep 1 >/dev/null", "=1"},
           {"exec echo $# $(trap)\n", "0 =0"},
           {"cat <<X; echo 'a;b' # it; isn't\nc;d\nX\nfor i in 1; do\necho \\\n$i\ndone",
            "c;d a;b 1 =0"}}) {
    commands.push_back(command);
    expected += "600 " + ending + "\n";
  }
  EXPECT_EQ(run_site_tests(commands), expected);
}

TEST(Parts, ACommandWhoseFailureCouldBeLostIsRefused) {
  const auto refusal = [](const char* command) -> std::string {
    try {
      nodes::part_settings_for({.site_tests = {command}}, false, 1, std::nullopt);
      return "";
    } catch (const InputError& error) {
      return error.what();
    }
  };
  for (const char* command :
       {"! dmesg | grep -q Xid", "a |/bin/grep -i x --quiet", "a | egrep -iq x"})
    EXPECT_THAT(refusal(command), HasSubstr("leave out -q")) << command;
  EXPECT_THAT(refusal("exec a\nb"), testing::ContainsRegex("^--test .*after an exec"));
  for (const char* command : {"grep -q x file", "a || grep -q x file", "a | grep x-q; b -q",
                              "set +o pipefail; a | grep -q x"})
    EXPECT_EQ(refusal(command), "") << command;
}

TEST(Parts, ACommandIsEndedBeforeItsJobIs) {
  EXPECT_EQ(run_site_tests({"true", "true"}, 1min), "20 =0\n40 =0\n");
}

TEST(Parts, AStepIsReadAsUnsupportedOnlyForWhatNoNodeIsToBlameFor) {
  const nodes::Fleet fleet{.nodes = {{"n1"}}};
  const nodes::TestSettings settings{
      .backend = "mpi",
      .parts = nodes::part_settings_for({.level = CheckLevel::standard, .votes = {"x"}}, false, 1,
                                        std::nullopt)};
  const auto read = [&](const std::string& test, const verdict::StepFiles& step) {
    const auto name = fmt::format("n1.{}.{}", test, test == "vote" ? "command" : test);
    const auto result =
        read_test(fleet, settings, {.first = 0, .part_test = test}, {.steps = {{name, step}}}).test;
    return fmt::format("{}: {}", result.is_unsupported ? "unsupported" : to_string(result.verdict),
                       result.reason);
  };
  const auto failure = [](const char* cause) {
    return Json{{"schema", 1},         {"workload", "gemm"},  {"backend", "mpi"}, {"ranks", 1},
                {"verdict", "failed"}, {"reason", "no BLAS"}, {"cause", cause}}
        .dump();
  };
  EXPECT_EQ(read("gemm", {1, failure("setup")}), "unsupported: no BLAS");
  EXPECT_EQ(read("gemm", {1, failure("")}), "failed: no BLAS");
  EXPECT_THAT(
      read("gemm", {2, "", "hpclaunch-workload: the first argument must be allreduce, not 'gemm'"}),
      testing::StartsWith("unsupported: the workload program is too old"));
  EXPECT_THAT(read("gemm", {139}), testing::StartsWith("failed"));
  EXPECT_EQ(read("vote", {3, "", "no data\nsrun: error: n1: task 0: Exited with exit code 3\n"}),
            "failed: exit code 3: no data");
  EXPECT_EQ(
      read("vote", {0, R"("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")"}),
      "unsupported: it printed nothing to compare; make it print its result");
  EXPECT_THAT(read("vote", {141}), testing::StartsWith("unsupported: a pipe was closed early"));
  EXPECT_EQ(read("vote", {0, "\"e3b0"}), "error: ");
  EXPECT_EQ(read("vote", {}), "error: ");
  EXPECT_THAT(read("vote", {1, "", "srun: error: Unable to create step for job 4"}),
              testing::StartsWith("error"));
}

TEST(CheckNodes, LoadsEachPartVotesAndResumesWithTheSameFindings) {
  const Rack rack({"--nodes", "4"});
  // n1 has an older workload program. The site's test waits for `go`, and fails once on n4.
  rack.before_each_rank("[[ $SLURMD_NODENAME$1 != n1copy ]] || set -- unheard-of \"${@:2}\"");
  const std::string vote =
      R"(echo "{{x}} it's $TOKEN"; [[ $SLURMD_NODENAME != n2 ]] || echo $RANDOM$RANDOM)";
  const auto site_test = fmt::format(
      "cd {}; : >waiting; until [[ -e go ]]; do sleep 0.1; done\n"
      "[[ $SLURMD_NODENAME != n4 ]] || ! mkdir once || exit 5\n"
      "[[ $SLURMD_NODENAME != n3 ]] || {{ echo \"no mount for $TOKEN\"; exit 3; }}",
      rack.dir().string());
  Words flags{"--run", "night",  "--duration", "1s",     "--secret",
              "TOKEN", "--vote", vote,         "--test", site_test};
  for (const char* option : {"gemm.size=64", "memory.size=1MiB", "copy.size=1MiB", "threads=1"})
    flags.insert(flags.end(), {"--option", option});
  const Words secret{"TOKEN=open/se.same"};
  const auto first = rack.start_check(flags, secret);
  rack.await_file("waiting");
  first->signal(SIGKILL);
  EXPECT_THAT(rack.start_check({flags.begin(), flags.end() - 10}, secret)->finish().err,
              HasSubstr("other nodes or settings"));
  rack.sh("touch go");
  flags.insert(flags.end(), {"--html", rack.dir() / "own.html"});
  const auto found = rack.start_check(flags, secret)->finish();
  ASSERT_EQ(found.code, 1) << found;
  EXPECT_EQ(verdicts_of(found.report), "failed n3, healthy n4, inconclusive n1, wrong n2") << found;
  EXPECT_THAT(reason_of(found, 1), HasSubstr("copy did not run: the workload program is too old"));
  EXPECT_THAT(reason_of(found, 2),
              testing::ContainsRegex("the output of vote .* differs.*n2.vote.log"));
  EXPECT_THAT(reason_of(found, 3), HasSubstr("exit code 3: no mount for [MASKED]"));
  EXPECT_THAT(found.out,
              testing::ContainsRegex("remark .*n4: .*test .*failed[ \n]+in[ \n]+1[ \n]+of"));
  for (const char* metric : {"fp32_tflops", "fp64_tflops", "memory_bw", "numa_bw"})
    EXPECT_GT(found.report.at("nodes").at(3).at("metrics").value(metric, 0.0), 0) << metric;
  EXPECT_EQ(rack.sh("cat runs/night-round1/jobs/*/1/output/n4.vote.log"), "{{x}} it's [MASKED]");
  EXPECT_EQ(rack.shell("grep -rlF open/se.same runs").out, "");

  EXPECT_EQ(rack.shell(fmt::format("{} report --cluster {} night --html stored.html", cli_path(),
                                   rack.cluster_file().string()))
                .code,
            1);
  EXPECT_EQ(read_file(rack.dir() / "stored.html"), read_file(rack.dir() / "own.html"));
}

}  // namespace
}  // namespace hpclaunch::test
