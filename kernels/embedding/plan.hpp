// The tables, and which rank holds which part of each. Every rank works out the same plan.
#pragma once

#include <vector>

#include "backend/shard.hpp"
#include "flags/options.hpp"

namespace hpclaunch::workload {

struct Piece {
  static constexpr int every_rank = -1;

  uint32_t table;
  int rank;
  Range rows;
  Range columns;

  [[nodiscard]] bool is_replica() const { return rank == every_rank; }
};

/// The largest rank's share over the mean. One is even.
struct Imbalance {
  double lookups;
  double memory;
};

struct Plan {
  std::vector<Table> tables;
  /// By table, and then by first row and column. No rank has two of one table.
  std::vector<Piece> pieces;
  /// Lookups are as expected with uniform keys.
  Imbalance imbalance{1, 1};
};

Plan plan_embedding(const Options& options, int ranks);

/// With the optimizer's state.
uint64_t piece_bytes(const Options& options, const Piece& piece);

/// How the table came out: `table`, `row`, `column` or `replicated`.
Sharding sharding_of(const Table& table, const Piece& piece);

}  // namespace hpclaunch::workload
