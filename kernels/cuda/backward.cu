// The backward pass. Sorted, the uses of a row form a run, and one group of threads merges the
// run's gradients and steps the row.
//
// So that a popular row does not keep one group busy while the GPU idles, the uses are also cut
// into chunks. A first kernel sums, in parallel, the chunks that lie wholly inside a run, and the
// row's group is left with less than two chunks. The sums are exact, so atomics do not change them.
#include "cuda/rows.cuh"

namespace hpclaunch::workload {
namespace {

/// A group steps the rows whose runs start within so many uses.
constexpr uint32_t uses_per_turn = 4;
/// Without this bound, ptxas aims at more blocks, and spills registers.
constexpr int update_blocks_per_processor = 3;
constexpr uint32_t least_log_chunk = 6;

struct SortedUses {
  const Use* uses;
  const uint32_t* places;
  uint32_t log_chunk;
  /// A line for each chunk. A run's whole chunks add up in that of the last.
  float* partial_sums;
  uint32_t stride;

  /// The sort leaves each shard's uses where they were, since rows are counted over all shards.
  [[nodiscard]] __device__ Range of(const BatchedShard& work) const {
    const uint32_t first = places[work.first_key];
    return {first, places[work.first_key + work.key_count()] - first};
  }
  [[nodiscard]] __device__ uint32_t first_chunk_from(uint32_t use) const {
    return (use + (1U << log_chunk) - 1) >> log_chunk;
  }
  [[nodiscard]] __device__ float* partial_sum(uint32_t end_of_run) const {
    return partial_sums + size_t{(end_of_run >> log_chunk) - 1} * stride;
  }
};

template <int Width>
__device__ void sum_whole_chunks(const BatchedShard& work, const SortedUses& sorted) {
  const Block& gradients = work.shard.gradients;
  const Range uses = sorted.of(work);
  const Group group(gradients.columns.count / Width);
  for (uint32_t chunk = sorted.first_chunk_from(uses.first) + group.index;
       chunk < uses.end() >> sorted.log_chunk; chunk += group.count) {
    const uint32_t begin = chunk << sorted.log_chunk;
    const uint32_t end = (chunk + 1) << sorted.log_chunk;
    if (used_row(sorted.uses[begin]) != used_row(sorted.uses[end - 1])) continue;
    float* total = sorted.partial_sum(run_end(sorted.uses, end - 1, uses.end()));
    for (uint32_t column = group.lane * Width; column < gradients.columns.count;
         column += group.lanes * Width) {
      Pack<float, Width> sum{};
      add_lines(sum, static_cast<const float*>(gradients.data) + column, gradients.stride,
                sorted.uses, begin, end);
#pragma unroll
      for (int i = 0; i < Width; ++i) atomicAdd(total + column + i, sum.at[i]);
    }
  }
}

__global__ void __launch_bounds__(block_threads)
    merge_chunks_kernel(const BatchedShard* __restrict__ shards, SortedUses sorted) {
  const BatchedShard& work = shards[blockIdx.y];
  if (work.wide_update) {
    sum_whole_chunks<floats_per_load>(work, sorted);
  } else {
    sum_whole_chunks<1>(work, sorted);
  }
}

/// The merged gradient of a run, by column.
template <int Width>
struct RunGradient {
  const Block& gradients;
  const SortedUses& sorted;
  uint32_t begin;
  uint32_t end;

  __device__ Pack<float, Width> operator()(uint32_t column) const {
    const float* matrix = static_cast<const float*>(gradients.data) + column;
    const uint32_t chunks_begin = sorted.first_chunk_from(begin) << sorted.log_chunk;
    const uint32_t chunks_end = end >> sorted.log_chunk << sorted.log_chunk;
    Pack<float, Width> sum{};
    uint32_t rest = begin;
    if (chunks_begin < chunks_end) {
      sum = load_constant<Width>(sorted.partial_sum(end) + column);
      add_lines(sum, matrix, gradients.stride, sorted.uses, begin, chunks_begin);
      rest = chunks_end;
    }
    add_lines(sum, matrix, gradients.stride, sorted.uses, rest, end);
    return sum;
  }
};

template <int Width>
struct DenseGradient {
  const float* line;

  __device__ Pack<float, Width> operator()(uint32_t column) const {
    return load_constant<Width>(line + column);
  }
};

template <int Width, typename Gradient>
__device__ float step_rowwise_state(const Shard& shard, size_t row, const Group& group,
                                    const Gradient& merged) {
  double squares = 0;
  for (uint32_t column = group.lane * Width; column < shard.table.dim;
       column += group.lanes * Width) {
    const Pack<float, Width> gradient = merged(column);
#pragma unroll
    for (int i = 0; i < Width; ++i) squares += double{gradient.at[i]} * gradient.at[i];
  }
  squares = group.sum(squares);
  float state = 0;
  if (group.lane == 0) {
    state = rowwise_state(shard.table, shard.state[row], squares);
    shard.state[row] = state;
  }
  return group.from_first(state);
}

/// `row` counts from the shard's first, and `merged` has the columns of the shard's gradients.
template <typename Stored, int Width, typename Gradient>
__device__ void step_row(const Shard& shard, size_t row, const Group& group,
                         const Gradient& merged) {
  const uint32_t columns = shard.columns.count;
  const bool each_has_state = shard.optimizer == Optimizer::adagrad;
  float rate = learning_rate;
  if (shard.optimizer == Optimizer::rowwise_adagrad) {
    rate = adagrad_rate(step_rowwise_state<Width>(shard, row, group, merged));
  }
  for (uint32_t column = group.lane * Width; column < columns; column += group.lanes * Width) {
    const size_t element = row * columns + column;
    Stored* stored = static_cast<Stored*>(shard.weights) + element;
    // These loads are slow, so they start before the gradients are merged.
    Pack<Stored, Width> weights = load<Width>(stored);
    Pack<float, Width> state{};
    if (each_has_state) state = load<Width>(shard.state + element);
    const Pack<float, Width> sum =
        merged(shard.columns.first - shard.gradients.columns.first + column);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const float gradient = sum.at[i] * shard.table.combiner_scale;
      if (each_has_state) {
        state.at[i] += gradient * gradient;
        rate = adagrad_rate(state.at[i]);
      }
      weights.at[i] = narrow<Stored>(
          stepped_weight(as_float(weights.at[i]), rate * gradient, shard.table.weight_limit));
    }
    store(stored, weights);
    if (each_has_state) store(shard.state + element, state);
  }
}

template <typename Stored, int Width>
__device__ void update_runs(const BatchedShard& work, const SortedUses& sorted) {
  const Shard& shard = work.shard;
  const uint32_t columns = shard.gradients.columns.count;
  const Range uses = sorted.of(work);
  const Group group(columns / Width);
  for (uint32_t turn = uses.first + group.index * uses_per_turn; turn < uses.end();
       turn += group.count * uses_per_turn) {
    const uint32_t stop = uses.end() - turn < uses_per_turn ? uses.end() : turn + uses_per_turn;
    uint32_t begin = starts_run(sorted.uses, turn) ? turn : run_end(sorted.uses, turn, stop);
    while (begin < stop) {
      const size_t row = used_row(sorted.uses[begin]) - work.first_row;
      const RunGradient<Width> merged{shard.gradients, sorted, begin,
                                      run_end(sorted.uses, begin, uses.end())};
      if (shard.dense_gradient == nullptr) {
        step_row<Stored, Width>(shard, row, group, merged);
      } else {
        for (uint32_t column = group.lane * Width; column < columns;
             column += group.lanes * Width) {
          store(shard.dense_gradient + row * columns + column, merged(column));
        }
      }
      begin = merged.end;
    }
  }
}

template <typename Stored>
__global__ void __launch_bounds__(block_threads, update_blocks_per_processor)
    update_kernel(const BatchedShard* __restrict__ shards, SortedUses sorted) {
  const BatchedShard& work = shards[blockIdx.y];
  if (work.wide_update) {
    update_runs<Stored, floats_per_load>(work, sorted);
  } else {
    update_runs<Stored, 1>(work, sorted);
  }
}

__global__ void __launch_bounds__(block_threads)
    clear_replicas_kernel(const BatchedShard* __restrict__ shards) {
  const Shard& shard = shards[blockIdx.y].shard;
  if (shard.dense_gradient == nullptr) return;
  const uint64_t elements = uint64_t{shard.rows.count} * shard.columns.count;
  for (uint64_t i = thread_index(); i < elements; i += thread_count()) shard.dense_gradient[i] = 0;
}

template <typename Stored, int Width>
__device__ void step_all_rows(const Shard& shard) {
  const Group group(shard.columns.count / Width);
  for (size_t row = group.index; row < shard.rows.count; row += group.count) {
    step_row<Stored, Width>(shard, row, group,
                            DenseGradient<Width>{shard.dense_gradient + row * shard.columns.count});
  }
}

template <typename Stored>
__global__ void __launch_bounds__(block_threads, update_blocks_per_processor)
    step_replicas_kernel(const BatchedShard* __restrict__ shards) {
  const BatchedShard& work = shards[blockIdx.y];
  if (work.shard.dense_gradient == nullptr) return;
  if (work.wide_update) {
    step_all_rows<Stored, floats_per_load>(work.shard);
  } else {
    step_all_rows<Stored, 1>(work.shard);
  }
}

dim3 grid_for_lines(const Gpu& gpu, const ShardBatch& batch, uint32_t lines) {
  return {blocks_for_lines(gpu, lines, batch.most_gradient_columns), batch.count};
}

}  // namespace

void update_rows(Gpu& gpu, Scratch& partial_sums, const ShardBatch& batch, const Use* sorted_uses,
                 uint32_t count) {
  launch(gpu, "the replica clearing kernel", clear_replicas_kernel,
         grid_for_lines(gpu, batch, batch.most_replica_rows), batch.shards);
  SortedUses sorted{
      sorted_uses, batch.places, least_log_chunk, nullptr,
      (batch.most_gradient_columns + floats_per_load - 1) / floats_per_load * floats_per_load};
  // Wide tables get longer chunks, which keeps the sums to two floats a use.
  while (2U << sorted.log_chunk < sorted.stride) ++sorted.log_chunk;
  sorted.partial_sums =
      partial_sums.reserve<float>(size_t{batch.keys >> sorted.log_chunk} * sorted.stride);
  gpu.set(sorted.partial_sums, 0, sizeof(float) * (count >> sorted.log_chunk) * sorted.stride);

  const uint32_t most_uses = std::min(count, batch.most_keys);
  launch(gpu, "the chunk merging kernel", merge_chunks_kernel,
         grid_for_lines(gpu, batch, most_uses >> sorted.log_chunk), batch.shards, sorted);
  const auto kernel =
      for_type(batch.type, update_kernel<float>, update_kernel<Half>, update_kernel<BFloat>);
  launch(gpu, "the update kernel", kernel,
         grid_for_lines(gpu, batch, (most_uses + uses_per_turn - 1) / uses_per_turn), batch.shards,
         sorted);
}

void step_replicas(Gpu& gpu, const ShardBatch& batch) {
  const auto kernel = for_type(batch.type, step_replicas_kernel<float>, step_replicas_kernel<Half>,
                               step_replicas_kernel<BFloat>);
  launch(gpu, "the replica update kernel", kernel,
         grid_for_lines(gpu, batch, batch.most_replica_rows), batch.shards);
}

}  // namespace hpclaunch::workload
