#include "embedding/plan.hpp"

#include <algorithm>
#include <numeric>

namespace hpclaunch::workload {
namespace {

/// Narrower rows would waste most of each memory access.
constexpr uint32_t narrowest_automatic_piece = 32;

Table describe_table(const Options& options, uint32_t index) {
  const EmbeddingOptions& model = options.embedding;
  Table table{};
  table.seed = derive(options.seed, index);
  table.index = index;
  table.rows = static_cast<uint32_t>(model.rows[index]);
  table.dim = static_cast<uint32_t>(model.dims[index]);
  table.pooling = static_cast<uint32_t>(model.pooling[index]);

  table.zipf_exponent = model.zipf_exponent;
  const double log_rows = portable_log(table.rows + 1.0);
  const double rise = 1 - model.zipf_exponent;
  table.zipf_span = rise == 0 ? log_rows : portable_exp(rise * log_rows) - 1;
  table.scatter = static_cast<uint32_t>(table.rows * 0.618);
  while (std::gcd(table.scatter, table.rows) != 1) ++table.scatter;

  float bag_bound = 1;
  while (bag_bound < static_cast<float>(table.pooling)) bag_bound *= 2;
  const bool by_mean = model.combiner == Combiner::mean;
  table.combiner_scale = by_mean ? 1 / static_cast<float>(table.pooling) : 1;
  table.gradient_unit = by_mean ? bag_bound : 1;
  // A bag's sum then has at most 24 bits above 2^-10.
  table.weight_limit = std::min(0x1p14F / bag_bound, 256.0F);
  return table;
}

Piece whole_table(const Table& table, int rank) {
  return {table.index, rank, {0, table.rows}, {0, table.dim}};
}

/// Shares of the whole model.
struct Load {
  double lookups = 0;
  double memory = 0;

  [[nodiscard]] double larger() const { return std::max(lookups, memory); }
  Load operator+(const Load& other) const {
    return {lookups + other.lookups, memory + other.memory};
  }
};

class Planner {
 public:
  Planner(const Options& options, int ranks) : options_(options), ranks_(ranks) {
    for (uint32_t i = 0; i < options.embedding.tables; ++i) {
      tables_.push_back(describe_table(options, i));
    }
    Load whole;
    for (const Table& table : tables_) whole = whole + load_of(whole_table(table, 0));
    whole_ = whole;
  }

  /// `auto` cuts the heavy tables finer and finer, until the ranks are even or it stops helping.
  [[nodiscard]] Plan plan() const {
    Plan best = place(1.0 / ranks_);
    if (options_.embedding.sharding != Sharding::automatic) return best;
    const auto worst = [](const Plan& plan) {
      return std::max(plan.imbalance.lookups, plan.imbalance.memory);
    };
    for (int fineness = 2; fineness <= 32 && worst(best) > 1.05; fineness *= 2) {
      Plan finer = place(1.0 / ranks_ / fineness);
      if (worst(finer) < 0.98 * worst(best)) best = std::move(finer);
    }
    return best;
  }

 private:
  [[nodiscard]] Load load_of(const Piece& piece) const {
    const Table& table = tables_[piece.table];
    const double lookups = 1.0 * table.pooling * piece.columns.count * piece.rows.count /
                           table.rows / (piece.is_replica() ? ranks_ : 1);
    return {lookups / whole_.lookups,
            static_cast<double>(piece_bytes(options_, piece)) / whole_.memory};
  }

  [[nodiscard]] bool replicates(const Table& table) const {
    const EmbeddingOptions& model = options_.embedding;
    if (model.sharding == Sharding::replicated) return true;
    if (model.replicate_below != 0) {
      return uint64_t{table.rows} * table.dim * size_of(options_.type) < model.replicate_below;
    }
    // Then summing its gradient moves less data than exchanging its vectors would.
    return model.sharding == Sharding::automatic && ranks_ > 1 &&
           uint64_t{table.rows} * ranks_ <= model.batch;
  }

  [[nodiscard]] std::vector<Piece> cut(const Table& table, double largest_share) const {
    const Sharding sharding = options_.embedding.sharding;
    auto parts = static_cast<uint32_t>(sharding == Sharding::table ? 1 : ranks_);
    bool by_column = sharding == Sharding::column;
    if (sharding == Sharding::automatic) {
      const double share = load_of(whole_table(table, 0)).larger();
      uint32_t needed = 1;
      while (needed < parts && share / needed > largest_share * 1.001) needed *= 2;
      parts = std::min(parts, needed);
      // Columns add no traffic, but row-wise Adagrad needs each row's whole gradient anyway.
      by_column = table.dim % (parts * narrowest_automatic_piece) == 0 &&
                  options_.embedding.optimizer != Optimizer::rowwise_adagrad;
    }
    parts = std::min(parts, by_column ? table.dim : table.rows);
    std::vector<Piece> pieces(parts, whole_table(table, 0));
    for (uint32_t i = 0; i < parts; ++i) {
      Range& range = by_column ? pieces[i].columns : pieces[i].rows;
      range = range.part(i, parts);
    }
    return pieces;
  }

  /// The heaviest table first, each onto the ranks that it leaves least loaded.
  [[nodiscard]] Plan place(double largest_share) const {
    std::vector<std::vector<Piece>> by_table(tables_.size());
    std::vector<std::pair<double, size_t>> order;
    Load on_every_rank;
    for (const Table& table : tables_) {
      std::vector<Piece>& pieces = by_table[table.index];
      if (replicates(table)) {
        pieces = {whole_table(table, Piece::every_rank)};
        on_every_rank = on_every_rank + load_of(pieces.front());
      } else {
        pieces = cut(table, largest_share);
        order.emplace_back(-load_of(pieces.front()).larger(), table.index);
      }
    }
    std::sort(order.begin(), order.end());

    std::vector<Load> loads(ranks_, on_every_rank);
    std::vector<std::pair<double, size_t>> choices(ranks_);
    for (const auto& entry : order) {
      std::vector<Piece>& pieces = by_table[entry.second];
      const Load added = load_of(pieces.front());
      for (size_t rank = 0; rank < loads.size(); ++rank) {
        // This orders the ranks by how much the sum of squared loads would grow.
        choices[rank] = {loads[rank].lookups * added.lookups + loads[rank].memory * added.memory,
                         rank};
      }
      std::sort(choices.begin(), choices.end());
      for (size_t i = 0; i < pieces.size(); ++i) {
        const size_t rank = choices[i].second;
        pieces[i].rank = static_cast<int>(rank);
        loads[rank] = loads[rank] + load_of(pieces[i]);
      }
    }

    Plan plan{tables_, {}, imbalance_of(loads)};
    for (const std::vector<Piece>& pieces : by_table) {
      plan.pieces.insert(plan.pieces.end(), pieces.begin(), pieces.end());
    }
    return plan;
  }

  [[nodiscard]] Imbalance imbalance_of(const std::vector<Load>& loads) const {
    Load total;
    Load most;
    for (const Load& load : loads) {
      total = total + load;
      most = {std::max(most.lookups, load.lookups), std::max(most.memory, load.memory)};
    }
    return {most.lookups * ranks_ / total.lookups, most.memory * ranks_ / total.memory};
  }

  const Options& options_;
  int ranks_;
  std::vector<Table> tables_;
  Load whole_{1, 1};
};

}  // namespace

Plan plan_embedding(const Options& options, int ranks) { return Planner(options, ranks).plan(); }

uint64_t piece_bytes(const Options& options, const Piece& piece) {
  Shard shard;
  shard.optimizer = options.embedding.optimizer;
  shard.columns = piece.columns;
  return uint64_t{piece.rows.count} *
         (piece.columns.count * size_of(options.type) + shard.state_columns() * sizeof(float));
}

Sharding sharding_of(const Table& table, const Piece& piece) {
  if (piece.is_replica()) return Sharding::replicated;
  if (piece.rows.count < table.rows) return Sharding::row;
  return piece.columns.count < table.dim ? Sharding::column : Sharding::table;
}

}  // namespace hpclaunch::workload
