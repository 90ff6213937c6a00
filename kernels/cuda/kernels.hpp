// The host's side of the kernels in this folder's .cu files. Each function queues work on the
// GPU's stream, and those that return a result wait for it. Pointers are device pointers.
#pragma once

#include "backend/expected_row.hpp"
#include "cuda/gpu.hpp"

namespace hpclaunch::workload {

// patterns.cu

/// Whether a host compiler built the kernels, for the tests' stand-in for a GPU.
bool kernels_are_emulated();
/// Keeps the stream busy until `*gate` reaches `ticket`, or for about so many `milliseconds`.
void wait_at_gate(Gpu& gpu, const uint32_t* gate, uint32_t ticket, int milliseconds);
void fill_pattern(Gpu& gpu, const Pattern& pattern, uint64_t first, uint64_t count, void* data);
/// As `Device::compare_blocks`, in one launch. Gives only the count and the index.
Mismatch compare_pattern(Gpu& gpu, const Pattern& pattern, uint64_t first, uint64_t count,
                         int blocks, const void* data);

// sort.cu

/// One use of a row by a sample: the row above the sample's bits.
using Use = uint64_t;
/// The flags allow no larger batch.
constexpr int sample_bits = 24;

/// Sorts by row, none of which is above `last_row`. Returns whichever buffer holds the result.
const Use* sort_uses(Gpu& gpu, Scratch& workspace, Use* uses, Use* spare, uint32_t count,
                     uint64_t last_row);
/// Replaces each value by the sum of those before it.
void sum_prefixes(Gpu& gpu, Scratch& workspace, uint32_t* values, uint32_t count);

// forward.cu and backward.cu: the timed work, each kernel over all tables at once.

/// Copies with one destination, which are applied in order.
struct CopyChain {
  uint32_t first;
  uint32_t end;
  bool wide;  ///< All its lines can be moved 16 bytes at a time.
};

struct CopyBatch {
  const BlockCopy* copies = nullptr;
  const CopyChain* chains = nullptr;
  uint32_t chain_count = 0;
  /// The most threads that a chain can use.
  uint64_t threads = 0;
};

struct BatchedShard {
  Shard shard;
  /// Counted over all the rank's shards.
  uint64_t first_row;
  uint32_t first_key;
  /// Whether rows and buffers are aligned for 16-byte loads.
  bool wide_lookup;
  bool wide_update;

  [[nodiscard]] HPCLAUNCH_SHARED uint32_t key_count() const {
    return shard.keys.samples.count * shard.table.pooling;
  }
};

struct ShardBatch {
  const BatchedShard* shards = nullptr;
  uint32_t count = 0;
  DataType type = DataType::f32;
  uint64_t rows = 0;
  uint32_t keys = 0;
  /// The largest of any one shard.
  uint32_t most_keys = 0;
  uint32_t most_replica_rows = 0;
  uint32_t most_gradient_columns = 0;
  uint64_t lookup_threads = 0;
  /// For each key and one more: how many keys before it fall in their shard's rows.
  uint32_t* places = nullptr;
  /// Those keys, in that order.
  Use* uses = nullptr;
};

/// A line of so many loads is shared by 2 to this power threads, a warp at most.
HPCLAUNCH_SHARED uint32_t log_lanes_for(uint32_t loads) {
  return (loads > 1) + (loads > 2) + (loads > 4) + (loads > 8) + (loads > 16);
}

void copy_blocks(Gpu& gpu, const CopyBatch& batch);
/// Writes the bags, `places` and `uses`.
void select_keys(Gpu& gpu, Scratch& workspace, const ShardBatch& batch);
void look_up(Gpu& gpu, const ShardBatch& batch);
/// Merges the gradients of each row, and steps it, or writes them to a replica's `dense_gradient`.
void update_rows(Gpu& gpu, Scratch& partial_sums, const ShardBatch& batch, const Use* sorted_uses,
                 uint32_t count);
void step_replicas(Gpu& gpu, const ShardBatch& batch);

// lines.cu and tables.cu: the untimed work of EmbeddingKernels, a table at a time.

void draw_keys(Gpu& gpu, const Table& table, int step, const Block& keys);
void draw_gradients(Gpu& gpu, const Table& table, int step, const Block& gradients);
Checksum checksum_block(Gpu& gpu, uint64_t seed, const Block& block);
Mismatch compare_keys(Gpu& gpu, const Table& table, int step, const Block& keys);
Mismatch compare_gradients(Gpu& gpu, const Table& table, int step, const Block& gradients);
/// `keys` has those of the shard's samples.
Mismatch compare_lookup(Gpu& gpu, const Shard& shard, const Block& keys);
Mismatch compare_output(Gpu& gpu, const Table& table, const Block& output, const Block* parts,
                        uint32_t part_count);

ShardChecksum initialise_rows(Gpu& gpu, const Shard& shard, Range rows);
ShardChecksum checksum_rows(Gpu& gpu, const Shard& shard, Range rows);
/// A use for each key of the batch. A key outside the shard gets the row after its last.
void draw_uses(Gpu& gpu, const Shard& shard, int step, Use* uses, uint32_t count);
/// Writes what each distinct row must become, in no order. Returns how many rows, and the change in
/// the shard's checksum.
std::pair<uint32_t, ShardChecksum> predict_rows(Gpu& gpu, const Shard& shard, int step,
                                                const Use* sorted_uses, uint32_t count,
                                                ExpectedRow* expected_rows);
/// How many rows are not as expected, and the index in `expected_rows` of the lowest such row.
Mismatch compare_expected_rows(Gpu& gpu, const Shard& shard, const ExpectedRow* expected_rows,
                               uint32_t count);

}  // namespace hpclaunch::workload
