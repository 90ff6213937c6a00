// Vectors of `lanes` elements, and the operations on them that need no intrinsic.

using Floats = float __attribute__((vector_size(4 * lanes)));
using Words = uint32_t __attribute__((vector_size(4 * lanes)));
using HalfWords = uint16_t __attribute__((vector_size(2 * lanes)));

constexpr size_t cache_line = 64;

Floats load(const float* from) {
  Floats values;
  memcpy(&values, from, sizeof values);
  return values;
}

void store(float* to, Floats values) { memcpy(to, &values, sizeof values); }

void store(BFloat* to, Floats values) {
  const auto bits = Words(values);
  const HalfWords halves =
      __builtin_convertvector((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16, HalfWords);
  memcpy(to, &halves, sizeof halves);
}

Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
Floats greater(Floats a, Floats b) { return a > b ? a : b; }

/// Inlined by force: the compiler drops a call to a function that only prefetches.
HPCLAUNCH_SHARED void prefetch(const void* start, size_t bytes) {
#pragma GCC unroll 8
  for (size_t offset = 0; offset < bytes; offset += cache_line) {
    __builtin_prefetch(static_cast<const char*>(start) + offset);
  }
}
