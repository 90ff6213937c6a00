// Sets tables up, takes their checksums, and predicts the result of an update. All of it applies
// exact/model.hpp element by element.
#include "cuda/tally.cuh"

namespace hpclaunch::workload {
namespace {

/// One thread's part of a row's checksum. Columns count from the shard's first.
class RowChecksum {
 public:
  __device__ RowChecksum(const Shard& shard, uint32_t row)
      : shard_(shard),
        weight_key_(line_key(stream_seed(shard.table, Stream::weight_checksum), row)),
        state_key_(line_key(stream_seed(shard.table, Stream::state_checksum), row)) {}

  /// `state` counts only in the columns that have one.
  __device__ void add(uint32_t column, float weight, float state) {
    sum.weights.add(weight_key_, shard_.columns.first + column, bits_of(weight));
    if (column >= shard_.state_columns()) return;
    sum.state.add(state_key_, shard_.state_range().first + column, bits_of(state));
  }

  ShardChecksum sum;

 private:
  const Shard& shard_;
  uint32_t weight_key_;
  uint32_t state_key_;
};

__device__ float state_at(const Shard& shard, size_t local_row, uint32_t column) {
  const uint32_t columns = shard.state_columns();
  return column < columns ? shard.state[local_row * columns + column] : 0;
}

__device__ ShardChecksum stored_checksum(const Shard& shard, uint32_t row, const Group& group) {
  const uint32_t local_row = row - shard.rows.first;
  RowChecksum checksum(shard, row);
  for (uint32_t column = group.lane; column < shard.columns.count; column += group.lanes) {
    checksum.add(column, shard.weight(local_row, column), state_at(shard, local_row, column));
  }
  return checksum.sum;
}

__device__ void set_weight(const Shard& shard, size_t element, float value) {
  if (shard.type == DataType::f32) {
    static_cast<float*>(shard.weights)[element] = value;
  } else {
    static_cast<uint16_t*>(shard.weights)[element] =
        shard.type == DataType::f16 ? narrow<Half>(value).bits : narrow<BFloat>(value).bits;
  }
}

__device__ float as_stored(DataType type, float value) {
  if (type == DataType::f32) return value;
  return type == DataType::f16 ? widen(narrow<Half>(value)) : widen(narrow<BFloat>(value));
}

__global__ void initialise_kernel(Tally* tally, Shard shard, Range rows) {
  const Group group(shard.columns.count);
  const uint64_t seed = stream_seed(shard.table, Stream::weights);
  ShardChecksum total;
  for (uint64_t i = group.index; i < rows.count; i += group.count) {
    const auto row = static_cast<uint32_t>(rows.first + i);
    const size_t local_row = row - shard.rows.first;
    const uint32_t key = line_key(seed, row);
    RowChecksum checksum(shard, row);
    for (uint32_t column = group.lane; column < shard.columns.count; column += group.lanes) {
      const float weight = initial_weight(key, shard.columns.first + column);
      set_weight(shard, local_row * shard.columns.count + column, weight);
      if (column < shard.state_columns())
        shard.state[local_row * shard.state_columns() + column] = 0;
      checksum.add(column, weight, 0);
    }
    total += checksum.sum;
  }
  add_checksum(&tally->checksum, group, total);
}

__global__ void checksum_rows_kernel(Tally* tally, Shard shard, Range rows) {
  const Group group(shard.columns.count);
  ShardChecksum total;
  for (uint64_t i = group.index; i < rows.count; i += group.count) {
    total += stored_checksum(shard, static_cast<uint32_t>(rows.first + i), group);
  }
  add_checksum(&tally->checksum, group, total);
}

__global__ void draw_uses_kernel(Shard shard, uint64_t seed, Use* uses, uint32_t count) {
  for (uint32_t i = thread_index(); i < count; i += thread_count()) {
    const uint32_t row = key_at(shard.table, seed, i) - shard.rows.first;
    uses[i] = use_of(row < shard.rows.count ? row : shard.rows.count, i / shard.table.pooling);
  }
}

/// A row's merged gradient, from the generator.
struct DrawnGradient {
  const Use* begin;
  const Use* end;
  uint64_t seed;
  float unit;

  __device__ float operator()(uint32_t column) const {
    float sum = 0;
    for (const Use* use = begin; use != end; ++use) {
      sum += gradient_at(line_key(seed, using_sample(*use)), column, unit);
    }
    return sum;
  }
};

/// This thread's part of the checksum that the row must have after its step.
__device__ ShardChecksum stepped_checksum(const Shard& shard, uint32_t row, const Group& group,
                                          const DrawnGradient& merged) {
  const Table& table = shard.table;
  const uint32_t local_row = row - shard.rows.first;
  float state = 0;
  if (shard.optimizer == Optimizer::rowwise_adagrad) {
    long long squares = 0;
    for (uint32_t column = group.lane; column < table.dim; column += group.lanes) {
      const auto gradient = static_cast<long long>(merged(column));
      squares += gradient * gradient;
    }
    state = rowwise_state(table, shard.state[local_row], static_cast<double>(group.sum(squares)));
  }
  RowChecksum checksum(shard, row);
  for (uint32_t column = group.lane; column < shard.columns.count; column += group.lanes) {
    const float gradient = merged(shard.columns.first + column) * table.combiner_scale;
    if (shard.optimizer == Optimizer::adagrad) {
      state = state_at(shard, local_row, column) + gradient * gradient;
    }
    const float rate = shard.optimizer == Optimizer::sgd ? learning_rate : adagrad_rate(state);
    const float weight =
        stepped_weight(shard.weight(local_row, column), rate * gradient, table.weight_limit);
    checksum.add(column, as_stored(shard.type, weight), state);
  }
  return checksum.sum;
}

__global__ void predict_kernel(Tally* tally, Shard shard, uint64_t seed, const Use* sorted,
                               uint32_t count, ExpectedRow* expected_rows) {
  const Group group(shard.columns.count);
  ShardChecksum change;
  for (uint32_t at = group.index; at < count; at += group.count) {
    if (used_row(sorted[at]) == shard.rows.count) break;
    if (!starts_run(sorted, at)) continue;
    const auto row = static_cast<uint32_t>(shard.rows.first + used_row(sorted[at]));
    const DrawnGradient merged{sorted + at, sorted + run_end(sorted, at, count), seed,
                               shard.table.gradient_unit};
    const ShardChecksum before = stored_checksum(shard, row, group);
    const ShardChecksum after = stepped_checksum(shard, row, group, merged);
    change += after;
    change.weights -= before.weights;
    change.state -= before.state;
    const ExpectedRow expected_row{row, group.sum(after)};
    if (group.lane == 0) expected_rows[atomicAdd(&tally->count, 1ULL)] = expected_row;
  }
  add_checksum(&tally->checksum, group, change);
}

__global__ void compare_expected_rows_kernel(Tally* tally, Shard shard,
                                             const ExpectedRow* expected_rows, uint32_t count) {
  const Group group(shard.columns.count);
  Misses misses;
  for (uint32_t i = group.index; i < count; i += group.count) {
    const ExpectedRow expected_row = expected_rows[i];
    const bool missed =
        group.sum(stored_checksum(shard, expected_row.row, group)) != expected_row.checksum;
    if (missed && group.lane == 0) misses.note(uint64_t{expected_row.row} << 32 | i);
  }
  misses.add_to(tally);
}

uint32_t blocks_for_rows(const Gpu& gpu, const Shard& shard, uint32_t rows) {
  return blocks_for_lines(gpu, rows, shard.columns.count);
}

}  // namespace

ShardChecksum initialise_rows(Gpu& gpu, const Shard& shard, Range rows) {
  return tally_of(gpu, "the table set-up kernel", initialise_kernel,
                  blocks_for_rows(gpu, shard, rows.count), shard, rows)
      .checksum;
}

ShardChecksum checksum_rows(Gpu& gpu, const Shard& shard, Range rows) {
  return tally_of(gpu, "the table checksum kernel", checksum_rows_kernel,
                  blocks_for_rows(gpu, shard, rows.count), shard, rows)
      .checksum;
}

void draw_uses(Gpu& gpu, const Shard& shard, int step, Use* uses, uint32_t count) {
  launch(gpu, "the use drawing kernel", draw_uses_kernel, resident_blocks(gpu, count), shard,
         stream_seed(shard.table, Stream::keys, step), uses, count);
}

std::pair<uint32_t, ShardChecksum> predict_rows(Gpu& gpu, const Shard& shard, int step,
                                                const Use* sorted_uses, uint32_t count,
                                                ExpectedRow* expected_rows) {
  const Tally tally = tally_of(
      gpu, "the kernel that predicts rows", predict_kernel, blocks_for_rows(gpu, shard, count),
      shard, stream_seed(shard.table, Stream::gradients, step), sorted_uses, count, expected_rows);
  return {static_cast<uint32_t>(tally.count), tally.checksum};
}

Mismatch compare_expected_rows(Gpu& gpu, const Shard& shard, const ExpectedRow* expected_rows,
                               uint32_t count) {
  const Tally tally = tally_of(gpu, "the update check kernel", compare_expected_rows_kernel,
                               blocks_for_rows(gpu, shard, count), shard, expected_rows, count);
  if (tally.count == 0) return {};
  return {tally.count, static_cast<uint32_t>(tally.first())};
}

}  // namespace hpclaunch::workload
