// Writes and compares the collectives' data, a tile at a time: integers first and then the type,
// which takes a loop for each formula and each type, not for each pair.

constexpr uint32_t tile_elements = 256;

template <Formula Which>
void integers_of(const Pattern& pattern, uint64_t first, uint32_t count, int32_t* __restrict out) {
  const uint32_t key = page_key(pattern, first);
  const auto offset = static_cast<uint32_t>(first);
  for (uint32_t i = 0; i < count; ++i) out[i] = integer_at<Which>(pattern, key, offset + i);
}

template <typename Stored>
void encode_all(const int32_t* integers, uint32_t count, double factor, void* data) {
  auto* out = static_cast<Stored*>(data);
  uint32_t i = 0;
  if constexpr (sizeof(Stored) == 2) {
    using Integers = int32_t __attribute__((vector_size(sizeof(Floats))));
    for (; i + lanes <= count; i += lanes) {
      Integers some;
      memcpy(&some, integers + i, sizeof some);
      store(out + i, __builtin_convertvector(some, Floats) * static_cast<float>(factor));
    }
  }
  for (; i < count; ++i) out[i] = encode<Stored>(integers[i], factor);
}

/// Writes up to a tile, never across a page of the pattern, and returns how many elements.
uint32_t fill_tile(const Pattern& pattern, uint64_t first, uint64_t most, void* data) {
  // In the order of the enumerators.
  static constexpr std::array formulas{
      integers_of<Formula::message>,       integers_of<Formula::addend>,
      integers_of<Formula::sparse_addend>, integers_of<Formula::sum>,
      integers_of<Formula::candidate>,     integers_of<Formula::extreme>};
  static constexpr std::array encoders{encode_all<double>,  encode_all<float>,
                                       encode_all<Half>,    encode_all<BFloat>,
                                       encode_all<int32_t>, encode_all<int64_t>};
  const uint64_t left_in_page = (first | 0xffffffffU) + 1 - first;
  most = most < left_in_page ? most : left_in_page;
  const uint32_t count = most < tile_elements ? static_cast<uint32_t>(most) : tile_elements;
  alignas(cache_line) int32_t integers[tile_elements];
  formulas[static_cast<size_t>(pattern.formula)](pattern, first, count, integers);
  encoders[static_cast<size_t>(pattern.type)](integers, count, pattern.factor, data);
  return count;
}

/// Fetches a later tile, so that memory is busy while the hashes are computed.
HPCLAUNCH_SHARED void prefetch_tile(const void* data, size_t size, uint64_t done, uint64_t count) {
  const uint64_t ahead = done + uint64_t{4} * tile_elements;
  if (ahead + tile_elements > count) return;
  prefetch(static_cast<const char*>(data) + ahead * size, tile_elements * size);
}

void fill(const Pattern& pattern, uint64_t first, uint64_t count, void* data) {
  const size_t size = size_of(pattern.type);
  for (uint64_t done = 0; done < count;) {
    prefetch_tile(data, size, done, count);
    done += fill_tile(pattern, first + done, count - done, static_cast<char*>(data) + done * size);
  }
}

uint64_t first_difference(const Pattern& pattern, uint64_t first, uint64_t count,
                          const void* data) {
  const size_t size = size_of(pattern.type);
  alignas(cache_line) char expected[tile_elements * sizeof(double)];
  for (uint64_t done = 0; done < count;) {
    prefetch_tile(data, size, done, count);
    const char* actual = static_cast<const char*>(data) + done * size;
    const uint32_t length = fill_tile(pattern, first + done, count - done, expected);
    if (memcmp(expected, actual, length * size) != 0) {
      size_t byte = 0;
      while (byte + 1 < length * size && expected[byte] == actual[byte]) ++byte;
      return done + byte / size;
    }
    done += length;
  }
  return count;
}

template <typename Stored>
void reduce_vector(ReduceOp op, const Stored* input, Stored* output) {
  const Floats a = load(input);
  const Floats b = load(output);
  store(output, op == ReduceOp::sum ? a + b : op == ReduceOp::min ? lesser(a, b) : greater(a, b));
}

template <typename Stored>
void reduce_all(ReduceOp op, const Stored* input, Stored* output, size_t count) {
  const size_t whole = count - count % lanes;
  for (size_t i = 0; i < whole; i += lanes) reduce_vector(op, input + i, output + i);
  if (whole == count) return;
  Stored last_input[lanes] = {};
  Stored last_output[lanes] = {};
  const size_t bytes = (count - whole) * sizeof(Stored);
  memcpy(last_input, input + whole, bytes);
  memcpy(last_output, output + whole, bytes);
  reduce_vector(op, last_input, last_output);
  memcpy(output + whole, last_output, bytes);
}

void reduce_halves(DataType type, ReduceOp op, const void* input, void* output, size_t count) {
  if (type == DataType::f16) {
    reduce_all(op, static_cast<const Half*>(input), static_cast<Half*>(output), count);
  } else {
    reduce_all(op, static_cast<const BFloat*>(input), static_cast<BFloat*>(output), count);
  }
}
