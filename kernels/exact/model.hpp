// The arithmetic of the embedding workload, one element at a time.
//
// Nothing here depends on a rank. Weights stay multiples of 2^-10 within a limit, and gradients are
// plus or minus one unit, so pooling and merging are exact in fp32 in any order.
#pragma once

#include <cmath>

#include "exact/floats.hpp"

namespace hpclaunch::workload {

constexpr float learning_rate = 0x1p-5F;
constexpr float adagrad_epsilon = 0x1p-20F;
/// Adding and subtracting this rounds to a multiple of 2^-10.
constexpr float grid_rounder = 12288.0F;

struct Table {
  uint64_t seed;
  uint32_t index;
  uint32_t rows;
  uint32_t dim;
  uint32_t pooling;
  double zipf_exponent;  ///< Zero draws keys uniformly.
  double zipf_span;      ///< The power law's mass from 1 to rows + 1, up to a constant.
  uint32_t scatter;      ///< Coprime to `rows`: spreads the popular keys over the table.
  float combiner_scale;  ///< 1, or 1 / pooling for the mean.
  float gradient_unit;   ///< Makes up for `combiner_scale`, so that no update rounds to nothing.
  float weight_limit;
};

enum class Stream { weights, keys, gradients, weight_checksum, state_checksum, output_checksum };

HPCLAUNCH_SHARED uint64_t stream_seed(const Table& table, Stream stream, uint64_t step = 0) {
  return derive(derive(table.seed, static_cast<uint64_t>(stream)), step);
}

/// The key of one row or sample, under which its columns are hashed.
HPCLAUNCH_SHARED uint32_t line_key(uint64_t seed, uint32_t line) {
  return static_cast<uint32_t>(derive(seed, line));
}

/// In [-1, 1), and exact in every table type.
HPCLAUNCH_SHARED float initial_weight(uint32_t row_key, uint32_t column) {
  return static_cast<float>(static_cast<int32_t>(hash_at(row_key, column) >> 24) - 128) * 0x1p-7F;
}

HPCLAUNCH_SHARED float gradient_at(uint32_t sample_key, uint32_t column, float unit) {
  return float_of(bits_of(unit) | (hash_at(sample_key, column) & 0x80000000U));
}

// libm's results differ between machines, and every rank must draw the same keys.
HPCLAUNCH_SHARED double portable_log(double x) {
  uint64_t bits = 0;
  memcpy(&bits, &x, sizeof bits);
  const int exponent = static_cast<int>(bits >> 52) - 1023;
  bits = (bits & 0xfffffffffffffULL) | (1023ULL << 52);
  memcpy(&x, &bits, sizeof x);
  const double z = (x - 1) / (x + 1);
  double series = 0;
  HPCLAUNCH_UNROLL
  for (int odd = 25; odd > 0; odd -= 2) series = series * (z * z) + 1.0 / odd;
  return exponent * 0.6931471805599453 + 2 * z * series;
}

HPCLAUNCH_SHARED double portable_exp(double x) {
  const int exponent = static_cast<int>(x * 1.4426950408889634);
  const double rest = x - exponent * 0.6931471805599453;
  double series = 1;
  HPCLAUNCH_UNROLL
  for (int term = 14; term > 0; --term) series = 1 + series * (rest * (1.0 / term));
  const uint64_t bits = static_cast<uint64_t>(exponent + 1023) << 52;
  double power = 0;
  memcpy(&power, &bits, sizeof power);
  return series * power;
}

/// Inverts the distribution of x^-exponent on [1, rows + 1). Zero is the most popular.
HPCLAUNCH_SHARED double popularity_at(const Table& table, uint64_t hash) {
  const double mass = static_cast<double>(static_cast<int32_t>(hash >> 33)) * 0x1p-31 +
                      static_cast<double>(static_cast<int32_t>((hash >> 12) & 0x1fffff)) * 0x1p-52;
  const double rise = 1 - table.zipf_exponent;
  const double reach = mass * table.zipf_span;
  return portable_exp(rise == 0 ? reach : portable_log(1 + reach) / rise) - 1;
}

HPCLAUNCH_SHARED uint32_t row_of_popularity(const Table& table, double popularity) {
  const auto place = static_cast<uint64_t>(popularity < table.rows ? popularity : table.rows - 1);
  return static_cast<uint32_t>((place * table.scatter + table.index) % table.rows);
}

/// `position` is sample * pooling + slot.
HPCLAUNCH_SHARED uint32_t key_at(const Table& table, uint64_t keys_seed, uint64_t position) {
  const uint64_t hash = derive(keys_seed, position);
  if (table.zipf_exponent == 0) return below(static_cast<uint32_t>(hash >> 32), table.rows);
  return row_of_popularity(table, popularity_at(table, hash));
}

HPCLAUNCH_SHARED float stepped_weight(float weight, float change, float limit) {
  const float rounded = ((weight - change) + grid_rounder) - grid_rounder;
  const float capped = rounded < limit ? rounded : limit;
  return capped > -limit ? capped : -limit;
}

HPCLAUNCH_SHARED float adagrad_rate(float state) {
  return learning_rate / (sqrtf(state) + adagrad_epsilon);
}

/// `squares` sums the squares of the row's merged gradient: integers, so exact in any order.
HPCLAUNCH_SHARED float rowwise_state(const Table& table, float state, double squares) {
  const double scale = table.combiner_scale;
  return state + static_cast<float>(squares * (scale * scale) / table.dim);
}

/// A sum over elements, so equal however they are split up. One changed element always changes it,
/// and the two halves together tell which element that was and what it should have been.
struct Checksum {
  uint32_t hashes = 0;
  uint32_t bits = 0;

  HPCLAUNCH_SHARED void add(uint32_t key, uint32_t column, uint32_t value_bits) {
    hashes += mix32((key + column * 0x9e3779b9U) ^ value_bits);
    bits += value_bits;
  }
  HPCLAUNCH_SHARED void operator+=(Checksum other) {
    hashes += other.hashes;
    bits += other.bits;
  }
  HPCLAUNCH_SHARED void operator-=(Checksum other) {
    hashes -= other.hashes;
    bits -= other.bits;
  }
  [[nodiscard]] HPCLAUNCH_SHARED uint64_t word() const { return uint64_t{hashes} << 32 | bits; }
};

}  // namespace hpclaunch::workload
