#include "embedding/layer.hpp"

#include <algorithm>

#include "backend/expected_row.hpp"

namespace hpclaunch::workload {
namespace {

/// Hands out aligned parts of one allocation. With no base it only counts.
class Arena {
 public:
  explicit Arena(std::byte* base) : base_(base) {}

  template <typename Element>
  Element* take(uint64_t count) {
    constexpr uint64_t alignment = 256;
    std::byte* start = base_ == nullptr ? nullptr : base_ + used_;
    used_ += (count * sizeof(Element) + alignment - 1) / alignment * alignment;
    return reinterpret_cast<Element*>(start);
  }

  [[nodiscard]] uint64_t used() const { return used_; }

 private:
  std::byte* base_;
  uint64_t used_ = 0;
};

Route route_for(const Session& session, const Plan& plan,
                const std::function<Range(const Piece&)>& columns_of) {
  return {plan, static_cast<uint32_t>(session.options.embedding.batch), session.rank, session.ranks,
          columns_of};
}

/// One matrix with the tables side by side.
std::vector<Block> table_blocks(const Plan& plan, uint32_t Table::*width, Range samples,
                                Arena& arena) {
  size_t stride = 0;
  for (const Table& table : plan.tables) stride += table.*width;
  auto* next = arena.take<float>(stride * samples.count);
  std::vector<Block> blocks;
  for (const Table& table : plan.tables) {
    blocks.push_back({next, stride, samples, {0, table.*width}});
    if (next != nullptr) next += table.*width;
  }
  return blocks;
}

}  // namespace

Layer::Layer(const Session& session, const Plan& plan)
    : session_(session),
      plan_(plan),
      batch_{0, static_cast<uint32_t>(session.options.embedding.batch)},
      samples_(batch_.part(session.rank, session.ranks)),
      // A piece of rows gets all keys and picks its own, so no message varies in length.
      key_route_(route_for(session, plan,
                           [&](const Piece& piece) {
                             return Range{0, plan.tables[piece.table].pooling};
                           })),
      vector_route_(route_for(session, plan, [](const Piece& piece) { return piece.columns; })),
      gradient_route_(route_for(session, plan, [&](const Piece& piece) {
        const bool whole_rows = session.options.embedding.optimizer == Optimizer::rowwise_adagrad;
        return whole_rows ? Range{0, plan.tables[piece.table].dim} : piece.columns;
      })) {
  for (size_t piece = 0; piece < plan.pieces.size(); ++piece) {
    if (plan.pieces[piece].is_replica() || plan.pieces[piece].rank == session.rank) {
      own_pieces_.push_back(piece);
    }
  }
  arena_bytes_ = lay_out(nullptr);
}

uint64_t Layer::bytes_needed() const {
  uint64_t most_keys = 0;
  uint64_t all_keys = 0;
  uint64_t touched_rows = 0;
  for (const Shard& shard : shards_) {
    const uint64_t keys = uint64_t{batch_.count} * shard.table.pooling;
    most_keys = std::max(most_keys, keys);
    all_keys += keys;
    touched_rows += std::min<uint64_t>(keys, shard.rows.count);
  }
  return arena_bytes_ + session_.device.embedding().sort_bytes(most_keys, all_keys) +
         touched_rows * sizeof(ExpectedRow) +
         session_.communicator.scratch_bytes(Collective::allreduce, true,
                                             dense_count_ * sizeof(float));
}

uint64_t Layer::lay_out(std::byte* base) {
  const Options& options = session_.options;
  Arena arena(base);
  inputs_ = table_blocks(plan_, &Table::pooling, samples_, arena);
  outputs_ = table_blocks(plan_, &Table::dim, samples_, arena);
  holder_keys_ = arena.take<uint32_t>(key_route_.holder_words());
  owner_keys_ = arena.take<uint32_t>(key_route_.owner_words());
  holder_floats_ = arena.take<float>(gradient_route_.holder_words());
  owner_floats_ = arena.take<float>(gradient_route_.owner_words());

  shards_.clear();
  dense_count_ = 0;
  for (const size_t index : own_pieces_) {
    const Piece& piece = plan_.pieces[index];
    Shard& shard = shards_.emplace_back();
    shard.table = plan_.tables[piece.table];
    shard.type = options.type;
    shard.optimizer = options.embedding.optimizer;
    shard.rows = piece.rows;
    shard.columns = piece.columns;
    const uint64_t weights = uint64_t{piece.rows.count} * piece.columns.count;
    shard.weights = arena.take<std::byte>(weights * size_of(shard.type));
    shard.state = arena.take<float>(uint64_t{piece.rows.count} * shard.state_columns());
    const uint64_t bags = piece.is_replica() ? samples_.count : batch_.count;
    shard.bag_rows = arena.take<uint32_t>(bags * shard.table.pooling + bag_padding);
    shard.bag_starts = arena.take<uint32_t>(bags + 1);
    if (piece.is_replica()) dense_count_ += weights;
  }
  dense_gradients_ = arena.take<float>(dense_count_);
  return arena.used();
}

void Layer::allocate() {
  memory_ = session_.device.allocate(arena_bytes_);
  lay_out(memory_.get());
  float* dense_gradient = dense_gradients_;
  for (size_t i = 0; i < shards_.size(); ++i) {
    const size_t piece = own_pieces_[i];
    Shard& shard = shards_[i];
    shard.keys = key_route_.owner_block(piece, owner_keys_, holder_keys_);
    shard.pooled = vector_route_.owner_block(piece, owner_floats_, holder_floats_);
    shard.gradients = gradient_route_.owner_block(piece, owner_floats_, holder_floats_);
    if (!plan_.pieces[piece].is_replica()) continue;
    shard.dense_gradient = dense_gradient;
    dense_gradient += uint64_t{shard.rows.count} * shard.columns.count;
  }
  for (size_t index = 0; index < plan_.pieces.size(); ++index) {
    const Piece& piece = plan_.pieces[index];
    const Table& table = plan_.tables[piece.table];
    const Block& output = outputs_[piece.table];
    key_copies_.push_back({inputs_[piece.table], key_route_.holder_block(index, holder_keys_)});
    // Pieces of rows add up, and the last of them divides for the mean.
    vector_copies_.push_back({received(index), output.of_columns(piece.columns),
                              piece.rows.first != 0,
                              piece.rows.end() == table.rows ? table.combiner_scale : 1});
    const Block sent = gradient_route_.holder_block(index, holder_floats_);
    gradient_copies_.push_back({output.of_columns(sent.columns), sent});
  }
}

Block Layer::received(size_t piece) const {
  return vector_route_.holder_block(piece, holder_floats_);
}

void Layer::draw_keys(int step) {
  for (const Table& table : plan_.tables) {
    session_.device.embedding().draw_keys(table, step, inputs_[table.index]);
  }
}

void Layer::draw_gradients(int step) {
  for (const Table& table : plan_.tables) {
    session_.device.embedding().draw_gradients(table, step, outputs_[table.index]);
  }
}

void Layer::send_to_owners(const char* name, const Route& route, void* holder_side,
                           void* owner_side) {
  const Waiting waiting(session_.progress, name);
  session_.communicator.exchange(holder_side, route.holder_counts(), owner_side,
                                 route.owner_counts(), route.most_words());
}

void Layer::forward(bool timed, PhaseTimes& times) {
  Device& device = session_.device;
  EmbeddingKernels& kernels = device.embedding();
  session_.line_up("the forward pass");
  device.mark(0);
  if (timed) session_.drill.slow_down();
  kernels.copy(key_copies_);
  send_to_owners("the key exchange", key_route_, holder_keys_, owner_keys_);
  kernels.select_keys(shards_);
  device.mark(1);
  kernels.lookup(shards_);
  device.mark(2);
  {
    const Waiting waiting(session_.progress, "the vector exchange");
    session_.communicator.exchange(owner_floats_, vector_route_.owner_counts(), holder_floats_,
                                   vector_route_.holder_counts(), vector_route_.most_words());
  }
  kernels.copy(vector_copies_);
  device.mark(3);
  times[static_cast<size_t>(Phase::key_exchange)] = seconds_in("the key exchange", 0);
  times[static_cast<size_t>(Phase::lookup)] = device.seconds_between(1, 2);
  times[static_cast<size_t>(Phase::vector_exchange)] = seconds_in("the vector exchange", 2);
}

void Layer::backward(PhaseTimes& times) {
  Device& device = session_.device;
  EmbeddingKernels& kernels = device.embedding();
  session_.line_up("the backward pass");
  device.mark(0);
  kernels.copy(gradient_copies_);
  send_to_owners("the gradient exchange", gradient_route_, holder_floats_, owner_floats_);
  device.mark(1);
  kernels.update(shards_);
  device.mark(2);
  if (dense_count_ != 0) {
    const Waiting waiting(session_.progress, "the replicas' allreduce");
    session_.communicator.run({Collective::allreduce, DataType::f32, ReduceOp::sum, 0, dense_count_,
                               dense_gradients_, dense_gradients_, true});
  }
  device.mark(3);
  if (dense_count_ != 0) kernels.update_replicas(shards_);
  device.mark(4);
  times[static_cast<size_t>(Phase::gradient_exchange)] = seconds_in("the gradient exchange", 0);
  times[static_cast<size_t>(Phase::update)] = device.seconds_between(1, 2);
  times[static_cast<size_t>(Phase::allreduce)] = seconds_in("the replicas' allreduce", 2);
  times[static_cast<size_t>(Phase::update)] += device.seconds_between(3, 4);
}

double Layer::seconds_in(const char* exchange, int mark) const {
  const Waiting waiting(session_.progress, exchange);
  return session_.device.seconds_between(mark, mark + 1);
}

uint64_t Layer::lookup_bytes() const {
  uint64_t bytes = 0;
  for (const Shard& shard : shards_) {
    const uint64_t bags = shard.keys.samples.count;
    uint32_t rows_read = 0;
    session_.device.read(&rows_read, shard.bag_starts + bags, sizeof rows_read);
    bytes += shard.columns.count * (rows_read * size_of(shard.type) + bags * sizeof(float));
  }
  return bytes;
}

uint64_t Layer::exchange_bytes() const {
  const uint64_t words =
      key_route_.remote_words() + vector_route_.remote_words() + gradient_route_.remote_words();
  return words * sizeof(float) / 2;
}

}  // namespace hpclaunch::workload
