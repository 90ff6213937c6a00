#include "embedding/plan.hpp"

#include <algorithm>
#include <numeric>

namespace hpclaunch::workload {
namespace {

/// Narrower rows would waste most of each memory access.
constexpr uint32_t narrowest_automatic_piece = 32;
constexpr double tolerated_overload = 1.05;
constexpr double tolerated_imbalance = 1.1;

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

/// A piece's or a rank's share of the whole model's lookups and memory.
struct Load {
  double lookups = 0;
  double memory = 0;

  Load operator+(const Load& other) const {
    return {lookups + other.lookups, memory + other.memory};
  }
};

class Planner {
 public:
  /// With `auto`, no piece is above `largest_piece` of the model, if the ranks allow.
  Planner(const Options& options, int ranks, double largest_piece)
      : options_(options), ranks_(ranks), largest_piece_(largest_piece), loads_(ranks) {
    for (uint32_t i = 0; i < options.embedding.tables; ++i) {
      tables_.push_back(describe_table(options, i));
    }
    Load whole;
    for (const Table& table : tables_) whole = whole + load_of(whole_table(table, 0));
    whole_ = whole;
  }

  /// The heaviest table first, each onto the ranks that it leaves least loaded.
  Plan plan() {
    std::vector<std::vector<Piece>> by_table(tables_.size());
    std::vector<std::pair<double, size_t>> order;
    for (const Table& table : tables_) {
      const Load load = load_of(whole_table(table, replicates(table) ? Piece::every_rank : 0));
      if (replicates(table)) {
        by_table[table.index] = {whole_table(table, Piece::every_rank)};
        for (Load& rank : loads_) rank = rank + load;
        even_ = even_ + load;
      } else {
        order.emplace_back(-std::max(load.lookups, load.memory), table.index);
        even_ = even_ + Load{load.lookups / ranks_, load.memory / ranks_};
      }
    }
    std::sort(order.begin(), order.end());
    for (const auto& entry : order) {
      by_table[entry.second] = place(tables_[entry.second]);
      for (const Piece& piece : by_table[entry.second]) {
        loads_[piece.rank] = loads_[piece.rank] + load_of(piece);
      }
    }

    Plan plan{tables_, {}};
    for (const std::vector<Piece>& pieces : by_table) {
      plan.pieces.insert(plan.pieces.end(), pieces.begin(), pieces.end());
    }
    for (const Load& load : loads_) {
      plan.imbalance.lookups = std::max(plan.imbalance.lookups, load.lookups / even_.lookups);
      plan.imbalance.memory = std::max(plan.imbalance.memory, load.memory / even_.memory);
    }
    return plan;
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
    // With so few rows, summing the gradient moves less data than exchanging vectors would.
    return model.sharding == Sharding::automatic && ranks_ > 1 &&
           uint64_t{table.rows} * ranks_ <= model.batch;
  }

  /// Lightest first, by how much the table would add to the sum of squared loads.
  [[nodiscard]] std::vector<int> ranks_by_room(const Table& table) const {
    const Load added = load_of(whole_table(table, 0));
    std::vector<std::pair<double, size_t>> costs(ranks_);
    for (size_t rank = 0; rank < costs.size(); ++rank) {
      const Load& load = loads_[rank];
      costs[rank] = {load.lookups * added.lookups + load.memory * added.memory, rank};
    }
    std::sort(costs.begin(), costs.end());
    std::vector<int> ranks(ranks_);
    for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = static_cast<int>(costs[i].second);
    return ranks;
  }

  static std::vector<Piece> cut(const Table& table, uint32_t parts, bool by_column,
                                const std::vector<int>& ranks) {
    std::vector<Piece> pieces(std::min(parts, by_column ? table.dim : table.rows));
    for (size_t i = 0; i < pieces.size(); ++i) {
      pieces[i] = whole_table(table, ranks[i]);
      Range& range = by_column ? pieces[i].columns : pieces[i].rows;
      range = range.part(i, pieces.size());
    }
    return pieces;
  }

  /// The most that any of these pieces' ranks would hold, over an even share.
  [[nodiscard]] double overload(const std::vector<Piece>& pieces) const {
    double most = 0;
    for (const Piece& piece : pieces) {
      const Load load = loads_[piece.rank] + load_of(piece);
      most = std::max({most, load.lookups / even_.lookups, load.memory / even_.memory});
    }
    return most;
  }

  /// Cuts cost traffic or locality, so `auto` makes the fewest that keep the ranks nearly even.
  [[nodiscard]] std::vector<Piece> place(const Table& table) const {
    const EmbeddingOptions& model = options_.embedding;
    const std::vector<int> ranks = ranks_by_room(table);
    if (model.sharding != Sharding::automatic) {
      return cut(table, model.sharding == Sharding::table ? 1 : ranks_,
                 model.sharding == Sharding::column, ranks);
    }
    const Load load = load_of(whole_table(table, 0));
    const double least_parts = std::max(load.lookups, load.memory) / largest_piece_;
    std::vector<Piece> best = cut(table, 1, false, ranks);
    for (uint32_t parts = 1; parts < ranks.size();) {
      const bool too_large = parts < least_parts;
      if (!too_large && overload(best) <= tolerated_overload) break;
      parts = std::min<uint32_t>(2 * parts, ranks_);
      // Columns add no traffic, but row-wise Adagrad needs each row's whole gradient anyway.
      const bool by_column = table.dim % (parts * narrowest_automatic_piece) == 0 &&
                             model.optimizer != Optimizer::rowwise_adagrad;
      std::vector<Piece> finer = cut(table, parts, by_column, ranks);
      if (too_large || overload(finer) < 0.99 * overload(best)) best = std::move(finer);
    }
    return best;
  }

  const Options& options_;
  int ranks_;
  double largest_piece_;
  std::vector<Table> tables_;
  Load whole_{1, 1};
  /// What each rank would have in a perfect plan.
  Load even_;
  std::vector<Load> loads_;
};

}  // namespace

Plan plan_embedding(const Options& options, int ranks) {
  Plan best = Planner(options, ranks, 1).plan();
  if (options.embedding.sharding != Sharding::automatic) return best;
  // A large piece can fill a rank's memory and leave it few lookups, or the reverse. Smaller ones
  // mix better.
  const auto worst = [](const Plan& plan) {
    return std::max(plan.imbalance.lookups, plan.imbalance.memory);
  };
  for (int fineness = 2; fineness <= 32 && worst(best) >= tolerated_imbalance; fineness *= 2) {
    Plan finer = Planner(options, ranks, 1.0 / ranks / fineness).plan();
    if (worst(finer) < worst(best)) best = std::move(finer);
  }
  return best;
}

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
