// The embedding workload on real MPI, and its planner.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "cpu/simd.hpp"
#include "embedding/plan.hpp"
#include "flags/workloads.hpp"
#include "workload/program.hpp"
#include "workload/reference_model.hpp"

namespace hpclaunch::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

/// Widths for every path through the vector loops, and tables with fewer rows and columns than
/// ranks.
ReferenceModel awkward_model() {
  return {.rows = {300, 2, 2100, 41, 1},
          .dims = {245, 1, 8, 19, 3},
          .pooling = {3, 40, 5, 1, 2},
          .batch = 23,
          .steps = 3};
}

TEST(Embedding, EveryOptionMatchesAnIndependentModel) {
  const std::vector<double> exponents = {0, 1.05, 1, 0.5};
  size_t variant = 0;
  for (const char* optimizer : {"sgd", "adagrad", "rowwise-adagrad"}) {
    for (const char* dtype : {"f32", "f16", "bf16"}) {
      ReferenceModel model = awkward_model();
      model.optimizer = optimizer;
      model.dtype = dtype;
      model.seed = ++variant;
      model.combiner = variant % 2 == 0 ? "sum" : "mean";
      model.zipf = exponents[variant % exponents.size()];
      const std::string expected = model.checksum();
      for (const auto simd :
           {workload::Simd::avx512, workload::Simd::avx2, workload::Simd::portable}) {
        if (!cpu_supports(simd)) continue;
        const std::string arguments = model.arguments() + " --simd " + name_of(simd);
        const WorkloadRun run = run_alone(arguments);
        ASSERT_EQ(run.code, 0) << arguments << ": " << run.err;
        EXPECT_EQ(run.text("/checksum"), expected) << arguments;
      }
    }
  }
}

TEST(Embedding, ChecksumIsTheSameForEveryRankCountAndSharding) {
  struct Layout {
    int ranks;
    const char* optimizer;
    const char* flags;
  };
  const std::vector<Layout> layouts = {
      {2, "sgd", "--sharding table --check none"},
      {4, "sgd", "--sharding column --threads 3"},
      {3, "sgd", "--sharding replicated --threads 2"},
      {3, "adagrad", "--sharding row --threads 2 --check last"},
      {3, "adagrad", "--sharding column --replicate-below 4KiB"},
      {5, "adagrad", "--sharding auto --max-count 500"},
      {4, "rowwise-adagrad", "--sharding row"},
      {3, "rowwise-adagrad", "--sharding column"},
      {7, "rowwise-adagrad", "--sharding table --replicate-below 100"}};
  for (const Layout& layout : layouts) {
    ReferenceModel model = awkward_model();
    model.optimizer = layout.optimizer;
    model.combiner = "mean";
    model.zipf = 1.05;
    const WorkloadRun run = run_ranks(layout.ranks, model.arguments() + " " + layout.flags);
    ASSERT_EQ(run.code, 0) << layout.flags << ": " << run.err;
    EXPECT_EQ(run.text("/checksum"), model.checksum()) << layout.optimizer << " " << layout.flags;
  }
}

TEST(Embedding, HotRowsStayExactAtTheWeightLimit) {
  const ReferenceModel model{.rows = {2}, .dims = {17}, .pooling = {4096}, .batch = 3, .steps = 3};
  EXPECT_EQ(run_ranks(2, model.arguments() + " --sharding row").text("/checksum"),
            model.checksum());
}

TEST(Embedding, DlrmPresetRunsAndReportsItsMetrics) {
  const WorkloadRun run =
      run_ranks(2, "embedding --model dlrm-dcnv2 --scale 0.0001 --batch 64 --steps 2");
  ASSERT_EQ(run.code, 0) << run.err;
  EXPECT_EQ(run.text("/optimizer"), "adagrad");
  EXPECT_EQ(run.number("/tables/20/rows"), 4000);
  EXPECT_EQ(run.number("/tables/20/pooling"), 100);
  EXPECT_EQ(run.text("/tables/25/sharding"), "replicated");
  EXPECT_THAT(run.keys("/metrics"),
              testing::UnorderedElementsAreArray(workload::reported_metrics("embedding", {})));
  const double step = run.number("/metrics/step_ms");
  EXPECT_NEAR(run.number("/metrics/forward_ms") + run.number("/metrics/backward_ms"), step,
              step * 1e-5);
  const double slowest =
      std::max(run.number("/phases/step/rank_ms/0"), run.number("/phases/step/rank_ms/1"));
  EXPECT_NEAR(run.number("/metrics/samples_per_second") * slowest / 1e3, 64, 1e-3);
}

TEST(Embedding, BandwidthsCountTheBytesThatMoved) {
  // One table on two ranks: its owner does all the lookups.
  const WorkloadRun run = run_ranks(
      2, "embedding --tables 1 --rows 99 --dim 8 --pooling 3 --batch 10 --sharding table");
  EXPECT_EQ(run.number("/metrics/imbalance"), 2);
  EXPECT_EQ(run.number("/metrics/memory_imbalance"), 2);
  const auto metric = [&](const std::string& name) { return run.number("/metrics/" + name); };
  EXPECT_NEAR(metric("lookup_bw") * metric("lookup_ms") * 1e6, 10 * (3 + 1) * 8 * 4 / 2.0, 0.01);
  const double exchange_ms =
      metric("key_exchange_ms") + metric("vector_exchange_ms") + metric("gradient_exchange_ms");
  EXPECT_NEAR(metric("exchange_bw") * exchange_ms * 1e6, 5 * (3 + 8 + 8) * 4 / 2.0, 0.01);
}

TEST(Embedding, AFlippedBitInAnyExchangeNamesItsRankAndElement) {
  // A step has three all-to-alls, so calls 4 to 6 are the second step's. Rank 0's part comes first.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"Alltoallv 4 4",
       "the key exchange .step 2.: table 0, sample 0, element 1 is .*, sent by rank 0 on n0"},
      {"Alltoallv 5 8",
       "the vector exchange .step 2.: table 0, sample 4, element 2 is .*, sent by rank 0 on n0"},
      {"Alltoallv 6 12",
       "the gradient exchange .step 2.: table 0, sample 0, element 3 is .*, sent by rank 0 on n0"},
      {"Allreduce 2 82", "the update .step 2.: table 1, row 1, .*element 4 is"}};
  for (const auto& [where, pattern] : cases) {
    const WorkloadRun run = run_ranks(3,
                                      "embedding --rows 900,2 --dim 16 --pooling 64 --batch 12 -w "
                                      "0 --sharding row --replicate-below 1KiB --optimizer adagrad",
                                      with_fault("flip-output 1 " + where));
    EXPECT_EQ(run.verdict, "wrong");
    EXPECT_THAT(run.suspects, ElementsAre("1@n1"));
    EXPECT_THAT(run.reason, ContainsRegex("^rank 1 on n1 saw a wrong value in " + pattern));
  }
}

TEST(Embedding, ASenderWhoseDataReachesAllWrongIsNamed) {
  const WorkloadRun run =
      run_ranks(3, "embedding --tables 3 --rows 90 --dim 4 --batch 6 --sharding table",
                with_fault("drop 2 Alltoallv 3 96"));
  EXPECT_THAT(run.suspects, ElementsAre("2@n2"));
  EXPECT_THAT(run.reason,
              ContainsRegex("sent data that reached 3 ranks wrong; .*gradient exchange"));
}

// The weights lie after the exchange buffers, so an offset past those damages the table itself.
TEST(Embedding, ADamagedTableIsCaughtWhetherOrNotItsRowIsUsed) {
  const std::string table = "embedding --tables 1 --dim 128 --batch 2 -w 0 --steps 2 ";
  const WorkloadRun used =
      run_alone(table + "--rows 8 --pooling 100", with_fault("flip-output 0 Alltoallv 3 2050"));
  EXPECT_THAT(used.reason, ContainsRegex("the update .step 1.: table 0, row 2, element 0 is"));
  EXPECT_NE(used.number("/mismatch/actual"), used.number("/mismatch/expected"));
  const WorkloadRun unused =
      run_alone(table + "--rows 9000 --pooling 1", with_fault("flip-output 0 Alltoallv 3 2050"));
  EXPECT_EQ(unused.verdict, "wrong");
  EXPECT_THAT(unused.reason, ContainsRegex("table 0: a row changed with no update"));
}

TEST(Embedding, ReplicasThatSkipTheirAllreduceAreWrong) {
  const WorkloadRun run = run_ranks(2, "embedding --rows 50 --batch 8 --sharding replicated",
                                    with_fault("skip -1 Allreduce 0"));
  EXPECT_THAT(run.reason, ContainsRegex("wrong value in the update .warm-up step 1."));
}

workload::Options embedding_options(const workload::FlagValues& flags) {
  std::vector<workload::FlagProblem> problems;
  workload::Options options = workload::read_options("embedding", flags, problems);
  EXPECT_TRUE(problems.empty());
  return options;
}

TEST(EmbeddingPlan, CoversEveryElementOnceForRandomModels) {
  std::mt19937 random(7);
  const auto three_up_to = [&](unsigned most) {
    std::string list;
    for (const char* comma : {",", ",", ""}) list += std::to_string(1 + random() % most) + comma;
    return list;
  };
  for (int trial = 0; trial < 200; ++trial) {
    const int ranks = static_cast<int>(1 + random() % 9);
    const workload::Plan plan =
        plan_embedding(embedding_options({{"rows", three_up_to(12)},
                                          {"dim", three_up_to(70)},
                                          {"pooling", three_up_to(50)},
                                          {"batch", "9"},
                                          {"sharding", names_of(workload::Sharding{})[trial % 5]}}),
                       ranks);
    for (const workload::Table& table : plan.tables) {
      std::vector<int> copies(size_t{table.rows} * table.dim);
      std::set<int> owners;
      for (const workload::Piece& piece : plan.pieces) {
        if (piece.table != table.index) continue;
        ASSERT_TRUE(piece.rank < ranks && owners.insert(piece.rank).second);
        for (uint32_t row = piece.rows.first; row < piece.rows.end(); ++row) {
          for (uint32_t i = 0; i < piece.columns.count; ++i) {
            ++copies.at(row * table.dim + piece.columns.first + i);
          }
        }
      }
      ASSERT_EQ(copies, std::vector<int>(copies.size(), 1)) << "trial " << trial;
    }
  }
}

TEST(EmbeddingPlan, AutoBalancesMemoryAndLookupsWhereWholeTablesCannot) {
  for (const int ranks : {3, 4, 8, 14, 64, 112, 1024}) {
    const workload::Options options =
        embedding_options({{"model", "dlrm-dcnv2"}, {"batch", "55296"}});
    const workload::Plan plan = plan_embedding(options, ranks);
    std::vector<double> bytes(ranks);
    double total = 0;
    for (const workload::Piece& piece : plan.pieces) {
      for (int rank = 0; rank < ranks; ++rank) {
        if (!piece.is_replica() && piece.rank != rank) continue;
        bytes[rank] += static_cast<double>(piece_bytes(options, piece));
        total += static_cast<double>(piece_bytes(options, piece));
      }
    }
    EXPECT_NEAR(plan.imbalance.memory, std::ranges::max(bytes) * ranks / total, 1e-6);
    EXPECT_LT(plan.imbalance.memory, 1.1) << ranks;
    EXPECT_LT(plan.imbalance.lookups, 1.1) << ranks;
  }
  const auto whole = embedding_options({{"model", "dlrm-dcnv2"}, {"sharding", "table"}});
  EXPECT_GT(plan_embedding(whole, 8).imbalance.lookups, 3);
  EXPECT_EQ(plan_embedding(embedding_options({{"tables", "8"}}), 4).pieces.size(), 8U)
      << "no needless cuts";
}

}  // namespace
}  // namespace hpclaunch::test
