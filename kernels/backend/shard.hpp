// Plain views of the embedding workload's memory. All pointers are device pointers.
#pragma once

#include <cstddef>

#include "exact/model.hpp"
#include "flags/kinds.hpp"

namespace hpclaunch::workload {

struct Range {
  uint32_t first = 0;
  uint32_t count = 0;

  [[nodiscard]] HPCLAUNCH_SHARED uint32_t end() const { return first + count; }
  /// One of `parts` near-equal pieces.
  [[nodiscard]] HPCLAUNCH_SHARED Range part(uint64_t index, uint64_t parts) const {
    const auto begin = static_cast<uint32_t>(count * index / parts);
    return {first + begin, static_cast<uint32_t>(count * (index + 1) / parts) - begin};
  }
};

/// Some columns of one table's keys, vectors or gradients, for some samples of the global batch.
struct Block {
  void* data = nullptr;
  size_t stride = 0;  ///< In elements, which take four bytes.
  Range samples;
  Range columns;

  template <typename Element = float>
  [[nodiscard]] HPCLAUNCH_SHARED Element* line(uint32_t sample) const {
    return static_cast<Element*>(data) + (sample - samples.first) * stride;
  }
  [[nodiscard]] HPCLAUNCH_SHARED Block of_samples(Range some) const {
    return {line(some.first), stride, some, columns};
  }
  [[nodiscard]] HPCLAUNCH_SHARED Block of_columns(Range some) const {
    return {line(samples.first) + (some.first - columns.first), stride, samples, some};
  }
};

/// to = (from + (add ? to : 0)) * scale. With neither `add` nor a scale it copies bits.
struct BlockCopy {
  Block from;
  Block to;
  bool add = false;
  float scale = 1;
};

/// The part of a table that one rank holds, and the buffers that a step uses for it.
struct Shard {
  Table table{};
  DataType type = DataType::f32;
  Optimizer optimizer = Optimizer::sgd;
  Range rows;
  Range columns;
  void* weights = nullptr;
  float* state = nullptr;

  Block keys;
  /// The keys that fall in `rows`, less `rows.first`, with room for `bag_padding` more.
  uint32_t* bag_rows = nullptr;
  /// Where each sample's keys start in `bag_rows`, and where the last ends.
  uint32_t* bag_starts = nullptr;
  Block pooled;
  /// For row-wise Adagrad these are whole rows, even where the shard has only some columns.
  Block gradients;
  /// Only in a replica: the merged gradient of every row, which the ranks sum.
  float* dense_gradient = nullptr;

  /// The row and column count from the shard's first.
  [[nodiscard]] HPCLAUNCH_SHARED float weight(size_t row, uint32_t column) const {
    const size_t element = row * columns.count + column;
    if (type == DataType::f32) return static_cast<const float*>(weights)[element];
    const uint16_t bits = static_cast<const uint16_t*>(weights)[element];
    return type == DataType::f16 ? widen(Half{bits}) : widen(BFloat{bits});
  }
  [[nodiscard]] HPCLAUNCH_SHARED uint32_t state_columns() const {
    if (optimizer == Optimizer::sgd) return 0;
    return optimizer == Optimizer::adagrad ? columns.count : 1;
  }
  [[nodiscard]] HPCLAUNCH_SHARED Range state_range() const {
    return {optimizer == Optimizer::adagrad ? columns.first : 0, state_columns()};
  }
};

/// Spare entries after the last bag, so that a kernel can prefetch with no test for the end.
constexpr uint32_t bag_padding = 64;

struct ShardChecksum {
  Checksum weights;
  Checksum state;

  HPCLAUNCH_SHARED void operator+=(const ShardChecksum& other) {
    weights += other.weights;
    state += other.state;
  }
  HPCLAUNCH_SHARED bool operator!=(const ShardChecksum& other) const {
    return weights.word() != other.weights.word() || state.word() != other.state.word();
  }
};

}  // namespace hpclaunch::workload
