// Draws, checksums and checks blocks of keys, vectors and gradients. A source gives the bits that
// belong in a sample's column, plainly, and shares no code with the timed kernels.
#include "cuda/tally.cuh"

namespace hpclaunch::workload {
namespace {

struct KeySource {
  Table table;
  uint64_t seed;

  KeySource(const Table& of, int step) : table(of), seed(stream_seed(of, Stream::keys, step)) {}
  __device__ uint32_t operator()(uint32_t sample, uint32_t slot) const {
    return key_at(table, seed, uint64_t{sample} * table.pooling + slot);
  }
  static long double value_of(uint32_t bits) { return bits; }
};

struct FloatSource {
  static long double value_of(uint32_t bits) { return float_of(bits); }
};

struct GradientSource : FloatSource {
  uint64_t seed;
  float unit;

  GradientSource(const Table& table, int step)
      : seed(stream_seed(table, Stream::gradients, step)), unit(table.gradient_unit) {}
  __device__ uint32_t operator()(uint32_t sample, uint32_t column) const {
    return bits_of(gradient_at(line_key(seed, sample), column, unit));
  }
};

struct BagSource : FloatSource {
  Shard shard;
  Block keys;

  __device__ uint32_t operator()(uint32_t sample, uint32_t column) const {
    float sum = 0;
    for (uint32_t slot = 0; slot < shard.table.pooling; ++slot) {
      const uint32_t row = keys.line<uint32_t>(sample)[slot] - shard.rows.first;
      if (row < shard.rows.count) sum += shard.weight(row, column - shard.columns.first);
    }
    return bits_of(sum);
  }
};

struct OutputSource : FloatSource {
  const Block* parts;
  uint32_t count;
  float scale;

  __device__ uint32_t operator()(uint32_t sample, uint32_t column) const {
    float sum = 0;
    for (const Block* part = parts; part != parts + count; ++part) {
      const uint32_t offset = column - part->columns.first;
      if (offset < part->columns.count) sum += part->line(sample)[offset];
    }
    return bits_of(sum * scale);
  }
};

/// Calls `visit(sample, column, bits)` for this thread's share of the block.
template <typename Visit>
__device__ void for_each_element(const Block& block, const Visit& visit) {
  const Group group(block.columns.count);
  for (uint32_t line = group.index; line < block.samples.count; line += group.count) {
    const uint32_t sample = block.samples.first + line;
    for (uint32_t i = group.lane; i < block.columns.count; i += group.lanes) {
      visit(sample, block.columns.first + i, block.line<uint32_t>(sample)[i]);
    }
  }
}

template <typename Source>
__global__ void draw_lines_kernel(Block block, Source source) {
  for_each_element(block, [&](uint32_t sample, uint32_t column, uint32_t& bits) {
    bits = source(sample, column);
  });
}

__global__ void checksum_lines_kernel(Tally* tally, Block block, uint64_t seed) {
  Checksum checksum;
  for_each_element(block, [&](uint32_t sample, uint32_t column, uint32_t bits) {
    checksum.add(line_key(seed, sample), column, bits);
  });
  add_checksum(&tally->checksum.weights, Group(warp_lanes), checksum);
}

template <typename Source>
__global__ void compare_lines_kernel(Tally* tally, Block block, Source source) {
  Misses misses;
  for_each_element(block, [&](uint32_t sample, uint32_t column, uint32_t bits) {
    if (bits != source(sample, column)) misses.note(uint64_t{sample} << 32 | column);
  });
  misses.add_to(tally);
}

template <typename Source>
__global__ void explain_kernel(Tally* tally, Block block, Source source, uint32_t sample,
                               uint32_t column) {
  if (threadIdx.x != 0) return;
  tally->expected_bits = source(sample, column);
  tally->actual_bits = block.line<uint32_t>(sample)[column - block.columns.first];
}

uint32_t blocks_over(const Gpu& gpu, const Block& block) {
  return blocks_for_lines(gpu, block.samples.count, block.columns.count);
}

template <typename Source>
void draw_lines(Gpu& gpu, const Block& block, const Source& source) {
  launch(gpu, "the drawing kernel", draw_lines_kernel<Source>, blocks_over(gpu, block), block,
         source);
}

template <typename Source>
Mismatch compare_lines(Gpu& gpu, const Block& block, const Source& source) {
  const Tally found = tally_of(gpu, "the line check kernel", compare_lines_kernel<Source>,
                               blocks_over(gpu, block), block, source);
  if (found.count == 0) return {};
  const auto sample = static_cast<uint32_t>(found.first() >> 32);
  const auto column = static_cast<uint32_t>(found.first());
  const Tally values = tally_of(gpu, "the explaining kernel", explain_kernel<Source>, 1, block,
                                source, sample, column);
  return {found.count,
          sample,
          column,
          false,
          Source::value_of(values.expected_bits),
          Source::value_of(values.actual_bits)};
}

}  // namespace

void draw_keys(Gpu& gpu, const Table& table, int step, const Block& keys) {
  draw_lines(gpu, keys, KeySource(table, step));
}

void draw_gradients(Gpu& gpu, const Table& table, int step, const Block& gradients) {
  draw_lines(gpu, gradients, GradientSource(table, step));
}

Checksum checksum_block(Gpu& gpu, uint64_t seed, const Block& block) {
  return tally_of(gpu, "the line checksum kernel", checksum_lines_kernel, blocks_over(gpu, block),
                  block, seed)
      .checksum.weights;
}

Mismatch compare_keys(Gpu& gpu, const Table& table, int step, const Block& keys) {
  return compare_lines(gpu, keys, KeySource(table, step));
}

Mismatch compare_gradients(Gpu& gpu, const Table& table, int step, const Block& gradients) {
  return compare_lines(gpu, gradients, GradientSource(table, step));
}

Mismatch compare_lookup(Gpu& gpu, const Shard& shard, const Block& keys) {
  return compare_lines(gpu, shard.pooled, BagSource{{}, shard, keys});
}

Mismatch compare_output(Gpu& gpu, const Table& table, const Block& output, const Block* parts,
                        uint32_t part_count) {
  return compare_lines(gpu, output, OutputSource{{}, parts, part_count, table.combiner_scale});
}

}  // namespace hpclaunch::workload
