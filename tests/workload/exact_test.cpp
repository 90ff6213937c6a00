// The data that makes exact checks possible, and the checks themselves, with no MPI.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "cpu/device.hpp"
#include "cpu/simd.hpp"

namespace hpclaunch::workload {
namespace {

constexpr std::array every_type{DataType::f64,  DataType::f32, DataType::f16,
                                DataType::bf16, DataType::i32, DataType::i64};

std::vector<Simd> supported_simds() {
  std::vector<Simd> simds;
  for (const Simd simd : {Simd::portable, Simd::avx2, Simd::avx512}) {
    if (cpu_supports(simd)) simds.push_back(simd);
  }
  return simds;
}

/// What the type's own arithmetic would keep of an exact result.
long double rounded_to(DataType type, long double value) {
  if (type == DataType::f16) return widen(narrow<Half>(static_cast<float>(value)));
  if (type == DataType::bf16) return widen(narrow<BFloat>(static_cast<float>(value)));
  if (type == DataType::f32) return static_cast<float>(value);
  if (type == DataType::f64) return static_cast<double>(value);
  const long double limit = type == DataType::i32 ? 0x1p31L : 0x1p63L;
  return std::fabs(value) < limit ? value : 0;
}

TEST(Patterns, ReductionsAreExactInAnyOrderAtAnyRankCount) {
  std::mt19937 random(1);
  for (const int ranks : {1, 2, 3, 63, 64, 65, 257, 511, 512, 16384}) {
    std::vector<int> order(ranks);
    std::iota(order.begin(), order.end(), 0);
    for (const DataType type : every_type) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::min, ReduceOp::max}) {
        for (int trial = 0; trial < 1 + 1000 / ranks; ++trial) {
          const uint64_t round = random();
          const uint64_t element = uint64_t{random()} * 3;
          if (trial < 3) std::shuffle(order.begin(), order.end(), random);
          long double result = NAN;
          for (const int rank : order) {
            const long double value =
                value_at(operand_pattern(type, op, 5, round, rank, ranks), element);
            result = std::isnan(result)    ? value
                     : op == ReduceOp::sum ? rounded_to(type, result + value)
                     : op == ReduceOp::min ? std::min(result, value)
                                           : std::max(result, value);
          }
          ASSERT_EQ(result, value_at(result_pattern(operand_pattern(type, op, 5, round, 0, ranks)),
                                     element))
              << name_of(type) << " " << name_of(op) << " on " << ranks;
        }
      }
    }
  }
}

TEST(Patterns, EveryRankMattersAndNoResultSurvivesARound) {
  constexpr int ranks = 300;
  for (const DataType type : every_type) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::max}) {
      const Pattern result = result_pattern(operand_pattern(type, op, 1, 8, 0, ranks));
      for (int rank = 0; rank < ranks; rank += 23) {
        const Pattern operand = operand_pattern(type, op, 1, 8, rank, ranks);
        const auto matters = [&](uint64_t element) {
          const long double value = value_at(operand, element);
          return op == ReduceOp::sum ? value != 0 : value == value_at(result, element);
        };
        uint64_t element = 0;
        while (element < 4000 && !matters(element)) ++element;
        EXPECT_LT(element, 4000U) << name_of(type) << " " << name_of(op) << " rank " << rank;
      }
      const Pattern next = result_pattern(operand_pattern(type, op, 1, 9, 0, ranks));
      for (uint64_t element = 0; element < 200; ++element) {
        ASSERT_LT(value_at(result, element) * value_at(next, element), 0);
        ASSERT_LT(value_at(message_pattern(type, 1, 8, 3), element) *
                      value_at(message_pattern(type, 1, 9, 3), element),
                  0);
      }
    }
  }
}

TEST(Patterns, SumsInFloatsShowReducedPrecision) {
  const Pattern sum = result_pattern(operand_pattern(DataType::f32, ReduceOp::sum, 1, 1, 0, 8));
  const Pattern wide = result_pattern(operand_pattern(DataType::f64, ReduceOp::sum, 1, 1, 0, 8));
  int shown = 0;
  for (uint64_t i = 0; i < 100; ++i) {
    shown += rounded_to(DataType::bf16, value_at(sum, i)) != value_at(sum, i) ? 1 : 0;
    shown += rounded_to(DataType::f32, value_at(wide, i)) != value_at(wide, i) ? 1 : 0;
  }
  EXPECT_GT(shown, 190);
}

TEST(Patterns, EveryCodePathFindsAnyFlippedBitAcrossTwoToTheThirtySecond) {
  std::mt19937 random(2);
  constexpr uint64_t count = 777;
  constexpr uint64_t first = (uint64_t{1} << 32) - 300;
  for (const Simd simd : supported_simds()) {
    const auto device = cpu_device(simd, 1);
    for (const DataType type : every_type) {
      const Pattern addend = operand_pattern(type, ReduceOp::sum, 3, 4, 5, 700);
      const Pattern candidate = operand_pattern(type, ReduceOp::min, 3, 4, 5, 7);
      for (const Pattern& pattern : {message_pattern(type, 3, 4, 5), addend, result_pattern(addend),
                                     candidate, result_pattern(candidate)}) {
        std::vector<uint8_t> data(count * size_of(type));
        device->fill(pattern, first, count, data.data());
        ASSERT_EQ(device->compare(pattern, first, count, data.data()).count, 0U);
        for (uint64_t i = 0; i < count; i += 37) {
          ASSERT_EQ(value_at(type, data.data(), i), value_at(pattern, first + i));
        }
        const size_t byte = random() % (data.size() - size_of(type));
        data[byte] ^= static_cast<uint8_t>(1 << random() % 8);
        data.back() ^= 1;
        const Mismatch mismatch = device->compare(pattern, first, count, data.data());
        EXPECT_EQ(mismatch.count, 2U);
        EXPECT_EQ(mismatch.index, byte / size_of(type));
      }
    }
  }
  const Pattern pattern = message_pattern(DataType::i32, 1, 1, 0);
  EXPECT_NE(value_at(pattern, 9), value_at(pattern, 9 + (uint64_t{1} << 32)));
}

TEST(Floats, HalvesRoundToNearestEven) {
  EXPECT_EQ(narrow<Half>(1.0F).bits, 0x3c00);
  EXPECT_EQ(narrow<Half>(-0x1p-24F).bits, 0x8001);
  EXPECT_EQ(narrow<Half>(65520.0F).bits, 0x7c00);
  EXPECT_EQ(widen(Half{0xfc00}), -INFINITY);
  EXPECT_EQ(narrow<BFloat>(257.0F).bits, 0x4380);
  EXPECT_EQ(narrow<BFloat>(259.0F).bits, 0x4382);
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float low = widen(Half{bits});
    const float high = widen(Half{static_cast<uint16_t>(bits + 1)});
    ASSERT_EQ(narrow<Half>(low).bits, bits);
    ASSERT_EQ(narrow<Half>((low + high) / 2).bits, bits + bits % 2);
  }
}

TEST(Floats, EveryCodePathAddsHalvesAlike) {
  std::vector<Half> input(0x7c00 / 7);
  for (size_t i = 0; i < input.size(); ++i) input[i].bits = static_cast<uint16_t>(7 * i);
  for (const Simd simd : supported_simds()) {
    std::vector<Half> sums(input.rbegin(), input.rend());
    simd_kernels(simd).reduce_halves(DataType::f16, ReduceOp::sum, input.data(), sums.data(),
                                     sums.size());
    for (size_t i = 0; i < input.size(); ++i) {
      ASSERT_EQ(sums[i].bits,
                narrow<Half>(widen(input[i]) + widen(input[input.size() - 1 - i])).bits);
    }
  }
}

/// One small table on the CPU device, after the forward half of a step.
class OneShard : public testing::Test {
 protected:
  static constexpr uint32_t rows = 6;
  static constexpr uint32_t dim = 20;
  static constexpr uint32_t pooling = 30;
  static constexpr uint32_t batch = 3;

  OneShard() {
    shard.table = {9, 0, rows, dim, pooling, 0, 0, 1, 1, 1, 256};
    shard.optimizer = Optimizer::adagrad;
    shard.rows = {0, rows};
    shard.columns = {0, dim};
    shard.weights = weights.data();
    shard.state = state.data();
    shard.keys = {keys.data(), pooling, {0, batch}, {0, pooling}};
    shard.bag_rows = bag_rows.data();
    shard.bag_starts = bag_starts.data();
    shard.pooled = {pooled.data(), dim, {0, batch}, {0, dim}};
    shard.gradients = {gradients.data(), dim, {0, batch}, {0, dim}};
    kernels.initialise(shard, shard.rows);
    kernels.draw_keys(shard.table, 0, shard.keys);
    kernels.select_keys({shard});
    kernels.lookup({shard});
    kernels.predict_update(0, shard, 0, batch);
    kernels.draw_gradients(shard.table, 0, shard.gradients);
  }

  std::unique_ptr<Device> device = cpu_device(Simd::automatic, 2);
  EmbeddingKernels& kernels = device->embedding();
  std::array<float, size_t{rows} * dim> weights{};
  std::array<float, size_t{rows} * dim> state{};
  std::array<float, size_t{batch} * dim> pooled{};
  std::array<float, size_t{batch} * dim> gradients{};
  std::array<uint32_t, size_t{batch} * pooling> keys{};
  std::array<uint32_t, size_t{batch} * pooling + bag_padding> bag_rows{};
  std::array<uint32_t, batch + 1> bag_starts{};
  Shard shard;
};

TEST_F(OneShard, AWrongLookupIsLocated) {
  ASSERT_EQ(kernels.compare_lookup(shard, 0).count, 0U);
  const float right = std::exchange(pooled[2 * dim + 19], 1000.0F);
  const Mismatch mismatch = kernels.compare_lookup(shard, 0);
  EXPECT_THAT(mismatch, testing::FieldsAre(1U, 2U, 19U, false, right, 1000));
}

TEST_F(OneShard, AnUpdateThatDoesNothingIsWrongInEveryRow) {
  EXPECT_EQ(kernels.compare_update(0, shard).count, rows);
  kernels.update({shard});
  EXPECT_EQ(kernels.compare_update(0, shard).count, 0U);
}

TEST_F(OneShard, TheChecksumGivesBackWhatAWrongWeightOrStateShouldBe) {
  kernels.update({shard});
  const float right_state = std::exchange(state[5 * dim + 1], 0.5F);
  EXPECT_THAT(kernels.compare_update(0, shard),
              testing::FieldsAre(1U, 5U, 1U, true, right_state, 0.5));
  const float right_weight = std::exchange(weights[4 * dim + 7], -77.0F);
  EXPECT_THAT(kernels.compare_update(0, shard),
              testing::FieldsAre(2U, 4U, 7U, false, right_weight, -77));
}

}  // namespace
}  // namespace hpclaunch::workload
