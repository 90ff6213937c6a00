// The timed loops of a training step. They wait on memory, so each asks for rows well ahead.

/// How far ahead rows are prefetched, in keys.
constexpr uint32_t lookup_distance = 40;
constexpr uint32_t update_distance = 12;
static_assert(lookup_distance <= bag_padding && update_distance <= bag_padding);

void copy_block(const BlockCopy& copy, Range samples) {
  const size_t columns = copy.to.columns.count;
  const float scale = copy.scale;
  for (uint32_t sample = samples.first; sample < samples.end(); ++sample) {
    const float* __restrict from = copy.from.line(sample);
    float* __restrict to = copy.to.line(sample);
    if (copy.add) {
      for (size_t i = 0; i < columns; ++i) to[i] = (to[i] + from[i]) * scale;
    } else if (scale != 1) {
      for (size_t i = 0; i < columns; ++i) to[i] = from[i] * scale;
    } else {
      memcpy(to, from, columns * sizeof(float));
    }
  }
}

/// Some rows of a matrix. A row's number is the low half of an index.
template <typename Stored, typename Index>
struct Bag {
  const Stored* matrix;
  size_t stride;
  const Index* begin;
  const Index* end;
};

/// Sums `Vectors` vectors' worth of columns in registers.
template <uint32_t Vectors, typename Stored, typename Index>
HPCLAUNCH_SHARED void sum_columns(const Bag<Stored, Index>& bag, uint32_t column, float* sum,
                                  bool streaming) {
  const Stored* matrix = bag.matrix + column;
  Floats sums[Vectors] = {};
  for (const Index* index = bag.begin; index != bag.end; ++index) {
    prefetch(matrix + static_cast<uint32_t>(index[lookup_distance]) * bag.stride,
             sizeof(Stored) * lanes * Vectors);
    const Stored* row = matrix + static_cast<uint32_t>(*index) * bag.stride;
#pragma GCC unroll 8
    for (size_t v = 0; v < Vectors; ++v) sums[v] += load(row + v * lanes);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < Vectors; ++v) {
    if (streaming) {
      stream(sum + column + v * lanes, sums[v]);
    } else {
      store(sum + column + v * lanes, sums[v]);
    }
  }
}

template <typename Stored, typename Index>
HPCLAUNCH_SHARED void sum_bag(const Bag<Stored, Index>& bag, uint32_t columns, float* sum,
                              bool streaming) {
  uint32_t column = 0;
  for (; column + 8 * lanes <= columns; column += 8 * lanes) {
    sum_columns<8>(bag, column, sum, streaming);
  }
  if (column + 4 * lanes <= columns) {
    sum_columns<4>(bag, column, sum, streaming);
    column += 4 * lanes;
  }
  if (column + 2 * lanes <= columns) {
    sum_columns<2>(bag, column, sum, streaming);
    column += 2 * lanes;
  }
  if (column + lanes <= columns) {
    sum_columns<1>(bag, column, sum, streaming);
    column += lanes;
  }
  if (column == columns) return;
  if (columns >= lanes) {
    sum_columns<1>(bag, columns - lanes, sum, false);  // Overlaps what is done, with equal values.
    return;
  }
  for (; column < columns; ++column) {
    float total = 0;
    for (const Index* index = bag.begin; index != bag.end; ++index) {
      total += widen(bag.matrix[static_cast<uint32_t>(*index) * bag.stride + column]);
    }
    sum[column] = total;
  }
}

/// Stores that bypass the cache are faster when they fill whole lines of a large output.
bool worth_streaming(const Block& block) {
  constexpr size_t floats_per_line = cache_line / sizeof(float);
  return reinterpret_cast<uintptr_t>(block.data) % cache_line == 0 &&
         block.stride % floats_per_line == 0 && block.columns.count % floats_per_line == 0 &&
         block.samples.count * block.stride >= 1 << 18;
}

template <typename Stored>
void lookup_in(const Shard& shard, Range samples) {
  const bool streaming = worth_streaming(shard.pooled);
  const uint32_t* start = shard.bag_starts + (samples.first - shard.keys.samples.first);
  for (uint32_t sample = samples.first; sample < samples.end(); ++sample, ++start) {
    const Bag<Stored, uint32_t> bag{static_cast<const Stored*>(shard.weights), shard.columns.count,
                                    shard.bag_rows + start[0], shard.bag_rows + start[1]};
    sum_bag(bag, shard.columns.count, shard.pooled.line(sample), streaming);
  }
  finish_streams();
}

void lookup(const Shard& shard, Range samples) {
  if (shard.type == DataType::f32) return lookup_in<float>(shard, samples);
  if (shard.type == DataType::f16) return lookup_in<Half>(shard, samples);
  lookup_in<BFloat>(shard, samples);
}

double sum_of_squares(const float* values, uint32_t count) {
  // Independent sums, which the compiler may turn into vectors.
  double sums[lanes] = {};
  uint32_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const float* some = values + i;
    for (uint32_t lane = 0; lane < lanes; ++lane) sums[lane] += double{some[lane]} * some[lane];
  }
  double total = 0;
  for (; i < count; ++i) total += double{values[i]} * values[i];
  for (const double sum : sums) total += sum;
  return total;
}

/// `row` counts from the shard's first, and `merged` has the columns of the shard's gradients.
template <typename Stored>
HPCLAUNCH_SHARED void step_row(const Shard& shard, size_t row, const float* merged) {
  const size_t columns = shard.columns.count;
  const float scale = shard.table.combiner_scale;
  const float limit = shard.table.weight_limit;
  const bool each_has_state = shard.optimizer == Optimizer::adagrad;
  Stored* weights = static_cast<Stored*>(shard.weights) + row * columns;
  float* state = shard.state + row * shard.state_columns();
  float rate = learning_rate;
  if (shard.optimizer == Optimizer::rowwise_adagrad) {
    *state = rowwise_state(shard.table, *state, sum_of_squares(merged, shard.table.dim));
    rate = adagrad_rate(*state);
    merged += shard.columns.first;
  }
  const Floats limits = Floats{} + limit;
  size_t i = 0;
#pragma GCC unroll 8
  for (; i + lanes <= columns; i += lanes) {
    const Floats gradient = load(merged + i) * scale;
    Floats rates = Floats{} + rate;
    if (each_has_state) {
      const Floats squares = load(state + i) + gradient * gradient;
      store(state + i, squares);
      rates = learning_rate / (square_root(squares) + adagrad_epsilon);
    }
    const Floats rounded = ((load(weights + i) - rates * gradient) + grid_rounder) - grid_rounder;
    store(weights + i, greater(lesser(rounded, limits), -limits));
  }
  for (; i < columns; ++i) {
    const float gradient = merged[i] * scale;
    if (each_has_state) {
      state[i] += gradient * gradient;
      rate = adagrad_rate(state[i]);
    }
    weights[i] = narrow<Stored>(stepped_weight(widen(weights[i]), rate * gradient, limit));
  }
}

template <typename Stored>
void update_in(const Shard& shared, const RowUse* sorted_uses) {
  const Shard shard = shared;  // A copy, which stores to the rows cannot alias.
  const auto* gradients = static_cast<const float*>(shard.gradients.data);
  const size_t stride = shard.gradients.stride;
  const uint32_t columns = shard.gradients.columns.count;
  alignas(cache_line) float merged[max_dim];
  const RowUse* ahead = sorted_uses;
  for (const RowUse* use = sorted_uses; *use != no_use;) {
    const size_t row = row_of(*use);
    const RowUse* end = use + 1;
    while (row_of(*end) == row) ++end;
    const Bag<float, RowUse> bag{gradients, stride, use, end};
    use = end;
    if (shard.dense_gradient != nullptr) {
      sum_bag(bag, columns, shard.dense_gradient + row * columns, false);
      continue;
    }
    for (ahead = ahead < end ? end : ahead; ahead < end + update_distance && *ahead != no_use;
         ++ahead) {
      if (row_of(ahead[0]) != row_of(ahead[-1])) prefetch_row(shard, row_of(*ahead));
      prefetch(gradients + static_cast<uint32_t>(*ahead) * stride, columns * sizeof(float));
    }
    const bool alone = end - bag.begin == 1;
    if (!alone) sum_bag(bag, columns, merged, false);
    step_row<Stored>(shard, row,
                     alone ? gradients + static_cast<uint32_t>(end[-1]) * stride : merged);
  }
}

void update(const Shard& shard, const RowUse* sorted_uses) {
  if (shard.type == DataType::f32) return update_in<float>(shard, sorted_uses);
  if (shard.type == DataType::f16) return update_in<Half>(shard, sorted_uses);
  update_in<BFloat>(shard, sorted_uses);
}

template <typename Stored>
void update_replica_in(const Shard& shard, Range rows) {
  for (size_t row = rows.first; row < rows.end(); ++row) {
    step_row<Stored>(shard, row, shard.dense_gradient + row * shard.columns.count);
  }
}

void update_replica(const Shard& shard, Range rows) {
  if (shard.type == DataType::f32) return update_replica_in<float>(shard, rows);
  if (shard.type == DataType::f16) return update_replica_in<Half>(shard, rows);
  update_replica_in<BFloat>(shard, rows);
}
