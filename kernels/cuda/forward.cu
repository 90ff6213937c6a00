// The forward pass: packing, the choice of a shard's keys, and lookup with pooling.
#include "cuda/rows.cuh"

namespace hpclaunch::workload {
namespace {

constexpr uint32_t most_grid_rows = 65535;
/// Without this bound, ptxas aims at more blocks, and saves registers by keeping fewer rows in
/// flight.
constexpr int lookup_blocks_per_processor = 4;

template <int Width>
__device__ void copy_chain(const BlockCopy* __restrict__ copies, CopyChain chain) {
  const Block to = copies[chain.first].to;
  const Group group(to.columns.count / Width);
  for (uint32_t line = group.index; line < to.samples.count; line += group.count) {
    const uint32_t sample = to.samples.first + line;
    for (uint32_t column = group.lane * Width; column < to.columns.count;
         column += group.lanes * Width) {
      Pack<float, Width> value{};
      if (copies[chain.first].add) value = load<Width>(to.line(sample) + column);
      for (uint32_t next = chain.first; next < chain.end; ++next) {
        const BlockCopy& copy = copies[next];
        const auto part = load_constant<Width>(copy.from.line(sample) + column);
#pragma unroll
        for (int i = 0; i < Width; ++i) {
          value.at[i] = copy.add ? value.at[i] + part.at[i] : part.at[i];
          // Keys travel this way too, and arithmetic could change their bits.
          if (copy.scale != 1) value.at[i] *= copy.scale;
        }
      }
      store(to.line(sample) + column, value);
    }
  }
}

__global__ void __launch_bounds__(block_threads)
    copy_kernel(const BlockCopy* __restrict__ copies, const CopyChain* __restrict__ chains,
                uint32_t count) {
  for (uint32_t i = blockIdx.y; i < count; i += gridDim.y) {
    if (chains[i].wide) {
      copy_chain<floats_per_load>(copies, chains[i]);
    } else {
      copy_chain<1>(copies, chains[i]);
    }
  }
}

/// Counted from the shard's first row. A key that it does not hold gives `rows.count` or more.
__device__ uint32_t local_row_of_key(const Shard& shard, uint32_t key) {
  const uint32_t pooling = shard.table.pooling;
  const uint32_t* line = shard.keys.line<uint32_t>(shard.keys.samples.first + key / pooling);
  return __ldg(line + key % pooling) - shard.rows.first;
}

__global__ void __launch_bounds__(block_threads)
    flag_keys_kernel(const BatchedShard* __restrict__ shards, uint32_t* places, uint32_t keys) {
  const BatchedShard work = shards[blockIdx.y];
  for (uint32_t key = thread_index(); key < work.key_count(); key += thread_count()) {
    places[work.first_key + key] = local_row_of_key(work.shard, key) < work.shard.rows.count;
  }
  if (blockIdx.y == 0 && thread_index() == 0) places[keys] = 0;
}

__global__ void __launch_bounds__(block_threads)
    place_keys_kernel(const BatchedShard* __restrict__ shards, const uint32_t* __restrict__ places,
                      Use* uses) {
  const BatchedShard work = shards[blockIdx.y];
  const Shard& shard = work.shard;
  const uint32_t base = places[work.first_key];
  // One more than the keys, for the end of the last bag.
  for (uint32_t key = thread_index(); key <= work.key_count(); key += thread_count()) {
    const uint32_t place = places[work.first_key + key];
    const uint32_t bag = key / shard.table.pooling;
    if (key % shard.table.pooling == 0) shard.bag_starts[bag] = place - base;
    if (key == work.key_count()) break;
    const uint32_t row = local_row_of_key(shard, key);
    if (row >= shard.rows.count) continue;
    shard.bag_rows[place - base] = row;
    uses[place] = use_of(work.first_row + row, bag);
  }
}

template <typename Stored, int Width>
__device__ void pool_bags(const Shard& shard) {
  const uint32_t columns = shard.columns.count;
  const Group group(columns / Width);
  const uint32_t bag = group.index;
  if (bag >= shard.keys.samples.count) return;
  const uint32_t begin = __ldg(shard.bag_starts + bag);
  const uint32_t end = __ldg(shard.bag_starts + bag + 1);
  for (uint32_t column = group.lane * Width; column < columns; column += group.lanes * Width) {
    Pack<float, Width> sum{};
    add_lines(sum, static_cast<const Stored*>(shard.weights) + column, columns, shard.bag_rows,
              begin, end);
    store(shard.pooled.line(shard.keys.samples.first + bag) + column, sum);
  }
}

/// A group of threads for each bag.
template <typename Stored>
__global__ void __launch_bounds__(block_threads, lookup_blocks_per_processor)
    lookup_kernel(const BatchedShard* __restrict__ shards) {
  const BatchedShard& work = shards[blockIdx.y];
  if (work.wide_lookup) {
    pool_bags<Stored, load_bytes / sizeof(Stored)>(work.shard);
  } else {
    pool_bags<Stored, 1>(work.shard);
  }
}

}  // namespace

void copy_blocks(Gpu& gpu, const CopyBatch& batch) {
  const dim3 grid(resident_blocks(gpu, batch.threads), std::min(batch.chain_count, most_grid_rows));
  launch(gpu, "the copy kernel", copy_kernel, grid, batch.copies, batch.chains, batch.chain_count);
}

void select_keys(Gpu& gpu, Scratch& workspace, const ShardBatch& batch) {
  const dim3 grid(resident_blocks(gpu, batch.most_keys), batch.count);
  launch(gpu, "the key flag kernel", flag_keys_kernel, grid, batch.shards, batch.places,
         batch.keys);
  sum_prefixes(gpu, workspace, batch.places, batch.keys + 1);
  launch(gpu, "the key place kernel", place_keys_kernel, grid, batch.shards, batch.places,
         batch.uses);
}

void look_up(Gpu& gpu, const ShardBatch& batch) {
  const auto kernel =
      for_type(batch.type, lookup_kernel<float>, lookup_kernel<Half>, lookup_kernel<BFloat>);
  launch(gpu, "the lookup kernel", kernel, dim3(blocks_for(batch.lookup_threads), batch.count),
         batch.shards);
}

}  // namespace hpclaunch::workload
