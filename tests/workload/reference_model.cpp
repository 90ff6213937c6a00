#include "workload/reference_model.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

namespace hpclaunch::test {
namespace {

using Matrix = std::vector<std::vector<float>>;

uint64_t split_mix(uint64_t state, uint64_t index) {
  state += (index + 1) * 0x9e3779b97f4a7c15;
  state ^= state >> 30;
  state *= 0xbf58476d1ce4e5b9;
  state ^= state >> 27;
  state *= 0x94d049bb133111eb;
  return state ^ state >> 31;
}

uint32_t low_bias(uint32_t word) {
  word ^= word >> 16;
  word *= 0x7feb352d;
  word ^= word >> 15;
  word *= 0x846ca68b;
  return word ^ word >> 16;
}

float round_to_bits(float value, int bits) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

class ReferenceTable {
 public:
  ReferenceTable(const ReferenceModel& model, int index)
      : model_(model),
        index_(index),
        rows_(model.rows[index]),
        dim_(model.dims[index]),
        pooling_(model.pooling[index]),
        by_mean_(model.combiner == "mean"),
        weights_(rows_, std::vector<float>(dim_)),
        state_(rows_, std::vector<float>(model.optimizer == "sgd"       ? 0
                                         : model.optimizer == "adagrad" ? dim_
                                                                        : 1)) {
    for (int row = 0; row < rows_; ++row) {
      for (int column = 0; column < dim_; ++column) {
        weights_[row][column] =
            static_cast<float>(low_bias(cell(0, 0, row, column)) >> 24) / 128 - 1;
      }
    }
  }

  void train(int step) {
    Matrix outputs(model_.batch, std::vector<float>(dim_));
    std::map<int, std::vector<float>> gradients;
    const float unit = by_mean_ ? bag_bound() : 1;
    for (int sample = 0; sample < model_.batch; ++sample) {
      for (int slot = 0; slot < pooling_; ++slot) {
        const int row = key(step, sample * pooling_ + slot);
        gradients[row].resize(dim_);
        for (int column = 0; column < dim_; ++column) {
          outputs[sample][column] += weights_[row][column];
          gradients[row][column] +=
              low_bias(cell(2, step, sample, column)) >> 31 == 0 ? unit : -unit;
        }
      }
      for (float& value : outputs[sample]) value *= scale();
    }
    add_to_checksum(5, step, outputs);
    for (const auto& [row, gradient] : gradients) update(weights_[row], state_[row], gradient);
  }

  std::pair<uint32_t, uint32_t> finish() {
    add_to_checksum(3, 0, weights_);
    add_to_checksum(4, 0, state_);
    return checksum_;
  }

 private:
  [[nodiscard]] float bag_bound() const {
    return static_cast<float>(std::bit_ceil(static_cast<unsigned>(pooling_)));
  }
  [[nodiscard]] float scale() const { return by_mean_ ? 1 / static_cast<float>(pooling_) : 1; }

  [[nodiscard]] uint64_t draw(int stream, int step, int line) const {
    return split_mix(split_mix(split_mix(split_mix(model_.seed, index_), stream), step), line);
  }
  [[nodiscard]] uint32_t cell(int stream, int step, int line, uint32_t column) const {
    return static_cast<uint32_t>(draw(stream, step, line)) + column * 0x9e3779b9;
  }

  [[nodiscard]] int key(int step, int position) const {
    const uint64_t bits = draw(1, step, position);
    if (model_.zipf == 0) return static_cast<int>((bits >> 32) * rows_ >> 32);
    const double u = std::ldexp(static_cast<double>(bits >> 12), -52);
    const double power = 1 - model_.zipf;
    const double x = power == 0 ? std::pow(rows_ + 1, u)
                                : std::pow(1 + u * (std::pow(rows_ + 1, power) - 1), 1 / power);
    int stride = static_cast<int>(rows_ * 0.618);
    while (std::gcd(stride, rows_) != 1) ++stride;
    return ((static_cast<int>(x) - 1) * stride + index_) % rows_;
  }

  void update(std::vector<float>& weights, std::vector<float>& state,
              const std::vector<float>& summed) const {
    if (model_.optimizer == "rowwise-adagrad") {
      double squares = 0;
      for (const double value : summed) squares += value * value;
      state[0] += static_cast<float>(squares * std::pow(double{scale()}, 2) / dim_);
    }
    const float limit = std::min(16384 / bag_bound(), 256.0F);
    const int bits = model_.dtype == "f32" ? 24 : model_.dtype == "f16" ? 11 : 8;
    for (int column = 0; column < dim_; ++column) {
      const float gradient = summed[column] * scale();
      float rate = 1.0F / 32;
      if (model_.optimizer == "adagrad") state[column] += gradient * gradient;
      if (!state.empty()) rate /= std::sqrt(state[column % state.size()]) + std::ldexp(1.0F, -20);
      // Adding zero turns a negative zero positive.
      const float on_grid =
          std::nearbyint((weights[column] - rate * gradient) * 1024) / 1024 + 0.0F;
      weights[column] = round_to_bits(std::clamp(on_grid, -limit, limit), bits);
    }
  }

  void add_to_checksum(int stream, int step, const Matrix& matrix) {
    for (size_t line = 0; line < matrix.size(); ++line) {
      for (uint32_t column = 0; column < matrix[line].size(); ++column) {
        const auto bits = std::bit_cast<uint32_t>(matrix[line][column]);
        checksum_.first += low_bias(cell(stream, step, static_cast<int>(line), column) ^ bits);
        checksum_.second += bits;
      }
    }
  }

  const ReferenceModel& model_;
  int index_;
  int rows_;
  int dim_;
  int pooling_;
  bool by_mean_;
  Matrix weights_;
  Matrix state_;
  std::pair<uint32_t, uint32_t> checksum_;
};

}  // namespace

std::string ReferenceModel::arguments() const {
  return fmt::format(
      "embedding --tables {} --rows {} --dim {} --pooling {} --batch {} --warmup 1 --steps {} "
      "--seed {} "
      "--keys {} --combiner {} --optimizer {} --dtype {}",
      rows.size(), fmt::join(rows, ","), fmt::join(dims, ","), fmt::join(pooling, ","), batch,
      steps - 1, seed, zipf == 0 ? "uniform" : fmt::format("zipf:{}", zipf), combiner, optimizer,
      dtype);
}

std::string ReferenceModel::checksum() const {
  uint32_t hashes = 0;
  uint32_t bits = 0;
  for (int index = 0; index < static_cast<int>(rows.size()); ++index) {
    ReferenceTable table(*this, index);
    for (int step = 0; step < steps; ++step) table.train(step);
    const auto [table_hashes, table_bits] = table.finish();
    hashes += table_hashes;
    bits += table_bits;
  }
  return fmt::format("{:08x}{:08x}", hashes, bits);
}

}  // namespace hpclaunch::test
