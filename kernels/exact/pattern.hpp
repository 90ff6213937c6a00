// The data of the collectives. Every element is a small integer times a factor, chosen so that a
// reduction gives the same bits in any order, at any rank count, in any type.
//
// Sums: rank j gives `step + jitter(j + 1) - jitter(j)`, with jitters below `step`. All parts have
// one sign and the total fits the significand, so every partial sum is exact; the jitters cancel,
// so the total costs two hashes. Where a type has too few bits for all ranks, each element picks a
// different window of them.
//
// No result is zero, and its sign flips from each round to the next, so a stale one never passes.
#pragma once

#include <type_traits>

#include "exact/floats.hpp"
#include "flags/kinds.hpp"

namespace hpclaunch::workload {

enum class Formula {
  message,  ///< Data that is only moved.
  addend,
  sparse_addend,  ///< An addend where only a window of the ranks takes part.
  sum,
  candidate,  ///< An input of min or max.
  extreme,
};

struct Pattern {
  Formula formula;
  DataType type;
  uint64_t key;
  uint32_t round;
  uint32_t rank;
  uint32_t ranks;
  uint32_t window;    ///< How many ranks add to each element.
  uint32_t step;      ///< A power of two.
  int32_t direction;  ///< Which way the candidates that lose lie from the one that wins.
  double factor;
};

/// Hashes take 32-bit indices, so each page of 2^32 elements has its own key.
HPCLAUNCH_SHARED uint32_t page_key(const Pattern& pattern, uint64_t index) {
  return static_cast<uint32_t>(derive(pattern.key, index >> 32));
}

HPCLAUNCH_SHARED uint32_t jitter(const Pattern& pattern, uint32_t key, uint32_t offset,
                                 uint32_t slot) {
  return hash_at(key + slot * 0x632be5abU, offset) & (pattern.step - 1);
}

/// `offset` is the low half of the element's index.
template <Formula Which>
HPCLAUNCH_SHARED int32_t integer_at(const Pattern& pattern, uint32_t key, uint32_t offset) {
  uint32_t magnitude = 0;
  if constexpr (Which == Formula::message) {
    magnitude = 1 + jitter(pattern, key, offset, pattern.rank);
  } else if constexpr (Which == Formula::sum) {
    magnitude = pattern.window * pattern.step + jitter(pattern, key, offset, pattern.window) -
                jitter(pattern, key, offset, 0);
  } else if constexpr (Which == Formula::addend || Which == Formula::sparse_addend) {
    uint32_t slot = pattern.rank;
    if constexpr (Which == Formula::sparse_addend) {
      slot += below(hash_at(~key, offset), pattern.ranks);
      slot -= slot >= pattern.ranks ? pattern.ranks : 0;
    }
    magnitude =
        pattern.step + jitter(pattern, key, offset, slot + 1) - jitter(pattern, key, offset, slot);
    if constexpr (Which == Formula::sparse_addend) magnitude *= slot < pattern.window ? 1 : 0;
  } else {
    magnitude = pattern.step + 1 + jitter(pattern, key, offset, 0);
  }
  const uint32_t negative = 0 - ((offset ^ pattern.round) & 1);
  auto value = static_cast<int32_t>((magnitude ^ negative) - negative);
  if constexpr (Which == Formula::candidate) {
    const bool wins = below(hash_at(~key, offset), pattern.ranks) == pattern.rank;
    const auto gap = static_cast<int32_t>(1 + jitter(pattern, key, offset, pattern.rank + 1));
    value += gap * (wins ? 0 : pattern.direction);
  }
  return value;
}

template <typename Stored>
HPCLAUNCH_SHARED Stored encode(int32_t integer, double factor) {
  if constexpr (std::is_integral_v<Stored> || std::is_same_v<Stored, double>) {
    return static_cast<Stored>(integer) * static_cast<Stored>(factor);
  } else {
    return narrow<Stored>(static_cast<float>(integer) * static_cast<float>(factor));
  }
}

/// The bits that the integers may use.
constexpr int integer_bits(DataType type) {
  if (type == DataType::bf16) return 8;
  if (type == DataType::f16) return 11;
  return type == DataType::f32 ? 24 : 30;
}

/// What `rank` sends in a collective that only moves data.
inline Pattern message_pattern(DataType type, uint64_t seed, uint64_t round, int rank) {
  Pattern pattern{};
  pattern.formula = Formula::message;
  pattern.type = type;
  pattern.key = derive(seed, round);
  pattern.round = static_cast<uint32_t>(round);
  pattern.rank = rank;
  pattern.step = 1U << (integer_bits(type) - 1);
  // An odd factor spreads the integers over the rest of a 64-bit type.
  const uint64_t hash = derive(~seed, round);
  const double scale = 1.0 / static_cast<double>(1U << (hash & 7));
  if (type == DataType::i64) {
    pattern.factor = static_cast<double>((hash >> 32) | 1);
  } else if (type == DataType::f64) {
    pattern.factor = static_cast<double>((hash >> 41) | 1) * scale * 0x1p-40;
  } else {
    pattern.factor = type == DataType::i32 ? 1 : scale;
  }
  return pattern;
}

/// What `rank` gives to a reduction.
inline Pattern operand_pattern(DataType type, ReduceOp op, uint64_t seed, uint64_t round, int rank,
                               int ranks) {
  Pattern pattern = message_pattern(type, seed, round, rank);
  const uint32_t range = 1U << integer_bits(type);
  pattern.ranks = ranks;
  pattern.step = range / 4;
  if (op != ReduceOp::sum) {
    pattern.formula = Formula::candidate;
    pattern.direction = op == ReduceOp::min ? 1 : -1;
    return pattern;
  }
  pattern.window = pattern.ranks < range / 4 ? pattern.ranks : range / 4 - 1;
  pattern.formula = pattern.window == pattern.ranks ? Formula::addend : Formula::sparse_addend;
  while (uint64_t{pattern.window + 1} * pattern.step > range) pattern.step /= 2;
  return pattern;
}

/// What the reduction of all ranks' operands gives.
inline Pattern result_pattern(Pattern operand) {
  operand.formula = operand.formula == Formula::candidate ? Formula::extreme : Formula::sum;
  return operand;
}

}  // namespace hpclaunch::workload
