// The 16-bit float formats. Conversions round to nearest even, and have no branches so that loops
// over them vectorise.
#pragma once

#include <cstring>

#include "exact/hash.hpp"

namespace hpclaunch::workload {

struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};

HPCLAUNCH_SHARED uint32_t bits_of(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

HPCLAUNCH_SHARED float float_of(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

HPCLAUNCH_SHARED float widen(float value) { return value; }
HPCLAUNCH_SHARED float widen(BFloat value) { return float_of(uint32_t{value.bits} << 16); }

HPCLAUNCH_SHARED float widen(Half value) {
  const uint32_t magnitude = value.bits & 0x7fffU;
  const uint32_t finite = bits_of(float_of(magnitude << 13) * 0x1p112F);
  const uint32_t infinite = magnitude >= 0x7c00U ? 0x7f800000U : 0;
  return float_of(finite | infinite | ((value.bits & 0x8000U) << 16));
}

template <typename Stored>
HPCLAUNCH_SHARED Stored narrow(float value) {
  return value;
}

template <>
HPCLAUNCH_SHARED BFloat narrow<BFloat>(float value) {
  const uint32_t bits = bits_of(value);
  return {static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1)) >> 16)};
}

template <>
HPCLAUNCH_SHARED Half narrow<Half>(float value) {
  const uint32_t magnitude = bits_of(value) & 0x7fffffffU;
  // Adding a half shifts a subnormal result into the low bits, and the addition rounds it.
  const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  const uint32_t normal = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1)) >> 13;
  const uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  const uint32_t finite = magnitude < 0x38800000U ? subnormal : normal;
  const uint32_t sign = (bits_of(value) >> 16) & 0x8000U;
  return {static_cast<uint16_t>(sign | (magnitude >= 0x47800000U ? beyond : finite))};
}

}  // namespace hpclaunch::workload
