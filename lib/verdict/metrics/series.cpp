#include "verdict/metrics/series.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace hpclaunch::metrics {
namespace {

constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;

/// An integer that sorts as the value does.
std::uint64_t key_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
}

double value_of(std::uint64_t key) {
  return std::bit_cast<double>((key & sign_bit) != 0 ? key ^ sign_bit : ~key);
}

[[noreturn]] void fail_to_spill() {
  throw Error("a median over so many values needs a temporary file; free some space in /tmp");
}

}  // namespace

void Series::add(double value) {
  using enum Metric::Reduce;
  const bool is_first = count_++ == 0;
  if (reduce_ == mean) {
    kept_ += value;
  } else if (reduce_ != median) {
    if (is_first || reduce_ == last || (reduce_ == min && value < kept_) ||
        (reduce_ == max && value > kept_))
      kept_ = value;
  } else if (keys_.push_back(key_of(value)); keys_.size() >= most_in_memory_) {
    if (!spilled_) {
      std::FILE* file = std::tmpfile();
      if (file == nullptr) fail_to_spill();
      spilled_.reset(file, [](std::FILE* open) { std::fclose(open); });
    }
    if (std::fwrite(keys_.data(), sizeof(std::uint64_t), keys_.size(), spilled_.get()) !=
        keys_.size())
      fail_to_spill();
    keys_.clear();
  }
}

/// Finds the key sixteen bits at a time, by counting those that share the bits found so far.
double Series::value_at_rank(std::uint64_t rank) const {
  constexpr int digit_bits = 16;
  std::uint64_t found = 0;
  std::uint64_t found_mask = 0;
  for (int shift = 64 - digit_bits; shift >= 0; shift -= digit_bits) {
    std::vector<std::uint64_t> counts(1 << digit_bits);
    std::uint64_t seen = 0;
    const auto count = [&](std::uint64_t key) {
      ++seen;
      if ((key & found_mask) == found) ++counts[(key >> shift) & 0xFFFF];
    };
    std::for_each(keys_.begin(), keys_.end(), count);
    if (spilled_ && std::fseek(spilled_.get(), 0, SEEK_SET) == 0) {
      std::vector<std::uint64_t> block(8192);
      while (const auto read =
                 std::fread(block.data(), sizeof(std::uint64_t), block.size(), spilled_.get())) {
        std::for_each_n(block.begin(), read, count);
      }
    }
    if (seen != count_) fail_to_spill();
    std::uint64_t digit = 0;
    for (; rank >= counts[digit]; ++digit) rank -= counts[digit];
    found |= digit << shift;
    found_mask |= std::uint64_t{0xFFFF} << shift;
  }
  return value_of(found);
}

double Series::result() const {
  if (reduce_ == Metric::Reduce::median)
    return std::midpoint(value_at_rank((count_ - 1) / 2), value_at_rank(count_ / 2));
  return static_cast<double>(
      reduce_ == Metric::Reduce::mean ? kept_ / static_cast<long double>(count_) : kept_);
}

}  // namespace hpclaunch::metrics
