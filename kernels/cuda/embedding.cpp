// Describes a rank's shards to the kernels, and keeps the memory that they work in.
#include "cuda/embedding.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

#include "cuda/kernels.hpp"

namespace hpclaunch::workload {
namespace {

/// CUB counts in an int.
constexpr uint64_t most_keys_per_gpu = (uint64_t{1} << 31) - 2;

bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

bool is_wide(const Block& block) {
  return is_aligned(block.data) && block.stride % 4 == 0 && block.columns.count % 4 == 0;
}

uint64_t threads_for(const Block& block, uint32_t columns_per_load) {
  return uint64_t{block.samples.count} << log_lanes_for(block.columns.count / columns_per_load);
}

/// What the kernels need to know of a list. The driver passes the same few lists in every step, so
/// each is described and uploaded once.
template <typename Element, typename Batch>
class Descriptions {
 public:
  struct Entry {
    explicit Entry(Gpu& gpu) : elements(gpu), extra(gpu) {}

    std::string source;
    Scratch elements;
    Scratch extra;
    Batch batch;
  };

  template <typename Describe>
  const Batch& of(Gpu& gpu, const std::vector<Element>& list, const Describe& describe) {
    Entry& entry = entries_.try_emplace(&list, gpu).first->second;
    const std::string_view source(reinterpret_cast<const char*>(list.data()),
                                  list.size() * sizeof(Element));
    if (source != entry.source) {
      entry.batch = describe(list, entry.elements, entry.extra);
      entry.source = source;
    }
    return entry.batch;
  }

 private:
  std::map<const void*, Entry> entries_;
};

CopyBatch describe_copies(const std::vector<BlockCopy>& copies, Scratch& copy_memory,
                          Scratch& chain_memory) {
  std::vector<CopyChain> chains;
  for (uint32_t i = 0; i < copies.size(); ++i) {
    if (i == 0 || copies[i].to.data != copies[i - 1].to.data) chains.push_back({i, i, true});
    ++chains.back().end;
    chains.back().wide &= is_wide(copies[i].from) && is_wide(copies[i].to);
  }
  CopyBatch batch{copy_memory.upload(copies), chain_memory.upload(chains),
                  static_cast<uint32_t>(chains.size())};
  for (const CopyChain& chain : chains) {
    batch.threads =
        std::max(batch.threads, threads_for(copies[chain.first].to, chain.wide ? 4 : 1));
  }
  return batch;
}

ShardBatch describe_shards(const std::vector<Shard>& shards, Scratch& shard_memory,
                           Scratch& key_memory) {
  ShardBatch batch;
  std::vector<BatchedShard> described;
  for (const Shard& shard : shards) {
    const auto per_load = static_cast<uint32_t>(16 / size_of(shard.type));
    const bool rows_are_wide = is_aligned(shard.weights) && shard.columns.count % 4 == 0;
    const BatchedShard work{
        shard, batch.rows, batch.keys,
        rows_are_wide && shard.columns.count % per_load == 0 && is_wide(shard.pooled),
        rows_are_wide && is_wide(shard.gradients) && is_aligned(shard.state) &&
            is_aligned(shard.dense_gradient) &&
            (shard.columns.first - shard.gradients.columns.first) % 4 == 0};
    if (uint64_t{batch.keys} + work.key_count() > most_keys_per_gpu) {
      throw std::runtime_error("a GPU takes fewer than 2^31 keys in a step; lower --batch");
    }
    described.push_back(work);
    batch.type = shard.type;
    batch.rows += shard.rows.count;
    batch.keys += work.key_count();
    batch.most_keys = std::max(batch.most_keys, work.key_count());
    batch.most_gradient_columns =
        std::max(batch.most_gradient_columns, shard.gradients.columns.count);
    batch.lookup_threads =
        std::max(batch.lookup_threads, threads_for(shard.pooled, work.wide_lookup ? per_load : 1));
    if (shard.dense_gradient != nullptr) {
      batch.most_replica_rows = std::max(batch.most_replica_rows, shard.rows.count);
    }
  }
  batch.count = static_cast<uint32_t>(described.size());
  batch.shards = shard_memory.upload(described);
  batch.places = key_memory.reserve<uint32_t>(size_t{batch.keys} + 1);
  return batch;
}

class CudaEmbeddingKernels final : public EmbeddingKernels {
 public:
  explicit CudaEmbeddingKernels(Gpu& gpu) : gpu_(gpu) {}

  [[nodiscard]] uint64_t sort_bytes(uint64_t most_keys, uint64_t all_keys) const override {
    // A step: places, two sort buffers, partial sums and CUB's own. A check: two sort buffers.
    return all_keys * (sizeof(uint32_t) + 2 * sizeof(Use) + 2 * sizeof(float) + 2) +
           most_keys * 2 * sizeof(Use);
  }

  ShardChecksum initialise(const Shard& shard, Range rows) override {
    return initialise_rows(gpu_, shard, rows);
  }
  void draw_keys(const Table& table, int step, const Block& keys) override {
    workload::draw_keys(gpu_, table, step, keys);
  }
  void draw_gradients(const Table& table, int step, const Block& gradients) override {
    workload::draw_gradients(gpu_, table, step, gradients);
  }

  void copy(const std::vector<BlockCopy>& copies) override {
    copy_blocks(gpu_, copy_lists_.of(gpu_, copies, describe_copies));
  }

  void select_keys(const std::vector<Shard>& shards) override {
    if (shards.empty()) return;
    const ShardBatch batch = batch_of(shards);
    workload::select_keys(gpu_, workspace_, batch);
    HPCLAUNCH_CUDA(cudaMemcpyAsync, use_count_.get(), batch.places + batch.keys, sizeof(uint32_t),
                   cudaMemcpyDeviceToHost, gpu_.stream());
    gpu_.record(counted_);
  }

  void lookup(const std::vector<Shard>& shards) override { look_up(gpu_, batch_of(shards)); }

  void update(const std::vector<Shard>& shards) override {
    if (shards.empty()) return;
    const ShardBatch batch = batch_of(shards);
    gpu_.wait_for(counted_);  // Returns at once: the forward pass has ended.
    const uint32_t count = *use_count_;
    const Use* sorted = sort_uses(gpu_, workspace_, batch.uses,
                                  spare_uses_.reserve<Use>(batch.keys), count, batch.rows - 1);
    update_rows(gpu_, partial_sums_, batch, sorted, count);
  }

  void update_replicas(const std::vector<Shard>& shards) override {
    step_replicas(gpu_, batch_of(shards));
  }

  ShardChecksum checksum(const Shard& shard, Range rows) override {
    return checksum_rows(gpu_, shard, rows);
  }
  Checksum checksum(const Table& table, int step, const Block& vectors) override {
    return checksum_block(gpu_, stream_seed(table, Stream::output_checksum, step), vectors);
  }
  Mismatch compare_keys(const Table& table, int step, const Block& keys) override {
    return workload::compare_keys(gpu_, table, step, keys);
  }
  Mismatch compare_gradients(const Table& table, int step, const Block& gradients) override {
    return workload::compare_gradients(gpu_, table, step, gradients);
  }

  Mismatch compare_lookup(const Shard& shard, int step) override {
    const uint32_t pooling = shard.table.pooling;
    const Range samples = shard.pooled.samples;
    const Block keys{for_checks_.reserve<uint32_t>(size_t{samples.count} * pooling),
                     pooling,
                     samples,
                     {0, pooling}};
    draw_keys(shard.table, step, keys);
    return workload::compare_lookup(gpu_, shard, keys);
  }

  Mismatch compare_output(const Table& table, const Block& output,
                          const std::vector<Block>& parts) override {
    return workload::compare_output(gpu_, table, output, for_checks_.upload(parts),
                                    static_cast<uint32_t>(parts.size()));
  }

  ShardChecksum predict_update(size_t slot, const Shard& shard, int step, uint32_t batch) override {
    const uint32_t keys = batch * shard.table.pooling;
    Use* uses = for_checks_.reserve<Use>(2 * size_t{keys});
    draw_uses(gpu_, shard, step, uses, keys);
    const Use* sorted = sort_uses(gpu_, workspace_, uses, uses + keys, keys, shard.rows.count);
    ExpectedRows& expected_rows = expected_rows_.try_emplace(slot, gpu_).first->second;
    expected_rows.rows =
        expected_rows.memory.reserve<ExpectedRow>(std::min(keys, shard.rows.count));
    const auto [count, change] = predict_rows(gpu_, shard, step, sorted, keys, expected_rows.rows);
    expected_rows.count = count;
    return change;
  }

  Mismatch compare_update(size_t slot, const Shard& shard) override {
    const ExpectedRows& expected_rows = expected_rows_.at(slot);
    const Mismatch missed =
        compare_expected_rows(gpu_, shard, expected_rows.rows, expected_rows.count);
    if (missed.count == 0) return {};
    ExpectedRow expected_row{};
    gpu_.read(&expected_row, expected_rows.rows + missed.index, sizeof expected_row);
    Mismatch mismatch = explain(shard, expected_row);
    mismatch.count = missed.count;
    return mismatch;
  }

 private:
  struct ExpectedRows {
    explicit ExpectedRows(Gpu& gpu) : memory(gpu) {}

    Scratch memory;
    ExpectedRow* rows = nullptr;
    uint32_t count = 0;
  };

  ShardBatch batch_of(const std::vector<Shard>& shards) {
    ShardBatch batch = shard_lists_.of(gpu_, shards, describe_shards);
    batch.uses = uses_.reserve<Use>(batch.keys);
    return batch;
  }

  Mismatch explain(const Shard& shard, const ExpectedRow& expected_row) {
    const size_t local_row = expected_row.row - shard.rows.first;
    const size_t row_bytes = shard.columns.count * size_of(shard.type);
    std::vector<std::byte> weights(row_bytes);
    std::vector<float> state(shard.state_columns());
    gpu_.read(weights.data(), static_cast<std::byte*>(shard.weights) + local_row * row_bytes,
              row_bytes);
    gpu_.read(state.data(), shard.state + local_row * state.size(), state.size() * sizeof(float));
    Shard on_host = shard;
    on_host.rows = {expected_row.row, 1};
    on_host.weights = weights.data();
    on_host.state = state.data();
    return explain_wrong_row(on_host, expected_row);
  }

  Gpu& gpu_;
  Descriptions<BlockCopy, CopyBatch> copy_lists_;
  Descriptions<Shard, ShardBatch> shard_lists_;
  Scratch workspace_{gpu_};
  /// Written in the forward pass, and sorted in the backward pass. The checks come between.
  Scratch uses_{gpu_};
  Scratch spare_uses_{gpu_};
  Scratch partial_sums_{gpu_};
  std::shared_ptr<uint32_t> use_count_ = gpu_.pinned_word();
  Gpu::Event counted_ = gpu_.create_event();
  Scratch for_checks_{gpu_};
  std::map<size_t, ExpectedRows> expected_rows_;
};

}  // namespace

std::unique_ptr<EmbeddingKernels> cuda_embedding_kernels(Gpu& gpu) {
  return std::make_unique<CudaEmbeddingKernels>(gpu);
}

}  // namespace hpclaunch::workload
