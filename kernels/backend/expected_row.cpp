#include "backend/expected_row.hpp"

namespace hpclaunch::workload {
namespace {

/// Finds the one element that, with other bits, would give the expected checksum.
Mismatch locate_in_row(uint32_t row, uint32_t key, Range columns, const float* values,
                       Checksum expected) {
  Checksum actual;
  for (uint32_t i = 0; i < columns.count; ++i)
    actual.add(key, columns.first + i, bits_of(values[i]));
  if (actual.word() == expected.word()) return {};
  for (uint32_t i = 0; i < columns.count; ++i) {
    const uint32_t meant = bits_of(values[i]) + expected.bits - actual.bits;
    Checksum mended = actual;
    Checksum element;
    element.add(key, columns.first + i, bits_of(values[i]));
    mended -= element;
    mended.add(key, columns.first + i, meant);
    if (mended.word() == expected.word()) {
      return {1, row, columns.first + i, false, float_of(meant), values[i]};
    }
  }
  return {1, row, Mismatch::unknown_column};
}

}  // namespace

Mismatch explain_wrong_row(const Shard& shard, const ExpectedRow& expected_row) {
  const uint32_t row = expected_row.row;
  const size_t local_row = row - shard.rows.first;
  std::vector<float> weights(shard.columns.count);
  for (uint32_t i = 0; i < weights.size(); ++i) weights[i] = shard.weight(local_row, i);
  const Mismatch in_weights =
      locate_in_row(row, line_key(stream_seed(shard.table, Stream::weight_checksum), row),
                    shard.columns, weights.data(), expected_row.checksum.weights);
  if (in_weights.count != 0) return in_weights;
  Mismatch in_state = locate_in_row(
      row, line_key(stream_seed(shard.table, Stream::state_checksum), row), shard.state_range(),
      shard.state + local_row * shard.state_columns(), expected_row.checksum.state);
  in_state.in_state = true;
  return in_state.count != 0 ? in_state : Mismatch{1, row, Mismatch::unknown_column};
}

}  // namespace hpclaunch::workload
