#include "flags/specs/embedding.hpp"

#include <algorithm>
#include <cmath>

#include "flags/values.hpp"

namespace hpclaunch::workload {
namespace {

DataType read_table_type(std::string_view text) {
  const DataType type = read_type(text);
  if (type != DataType::f32 && size_of(type) != 2) {
    throw BadValue("tables cannot be " + std::string(text) + "; write f32, f16 or bf16");
  }
  return type;
}

std::string read_model(std::string_view text) {
  constexpr Names<1> models{"dlrm-dcnv2"};
  return models[read_choice(text, models.data(), models.size())];
}

constexpr Flag embedding_flags[] = {
    {"model", 0, "NAME", nullptr, "dlrm-dcnv2: its 26 tables, with adagrad",
     [](auto v, Options& o) { o.embedding.model = read_model(v); }},
    {"scale", 0, "X", "1", "multiplies the rows of every table",
     [](auto v, Options& o) { o.embedding.scale = read_positive(v, 1000); }},
    {"tables", 0, "N", "8", "number of tables",
     [](auto v, Options& o) { o.embedding.tables = read_count(v, 1, 10'000); }},
    {"rows", 0, "N[,N...]", "100000", "rows, for all tables or for each",
     [](auto v, Options& o) { o.embedding.rows = read_counts(v, 1, 4'000'000'000); }},
    {"dim", 0, "N[,N...]", "128", "columns, for all tables or for each",
     [](auto v, Options& o) { o.embedding.dims = read_counts(v, 1, 4096); }},
    {"pooling", 0, "N[,N...]", "10", "keys per sample, for all tables or for each",
     [](auto v, Options& o) { o.embedding.pooling = read_counts(v, 1, 4096); }},
    {"batch", 0, "N", "2048", "samples per step, over all ranks",
     [](auto v, Options& o) { o.embedding.batch = read_count(v, 1, 1 << 24); }},
    {"steps", 'n', "N", "10", "timed training steps",
     [](auto v, Options& o) { o.embedding.steps = read_int(v, 1, most_repeats); }},
    {"warmup", 'w', "N", "2", "untimed steps before them",
     [](auto v, Options& o) { o.warmup = read_int(v, 0, most_repeats); }},
    {"keys", 0, "LAW", "uniform", "uniform, or zipf:EXPONENT",
     [](auto v, Options& o) { o.embedding.zipf_exponent = read_keys(v); }},
    {"combiner", 0, "HOW", "sum", "pools a sample's rows by sum or mean",
     [](auto v, Options& o) { o.embedding.combiner = read_kind<Combiner>(v); }},
    {"sharding", 0, "HOW", "auto", "auto, table, row, column or replicated",
     [](auto v, Options& o) { o.embedding.sharding = read_kind<Sharding>(v); }},
    {"replicate-below", 0, "SIZE", nullptr,
     "copies tables under this size to every rank; else only --sharding auto copies any",
     [](auto v, Options& o) { o.embedding.replicate_below = read_bytes(v); }},
    {"optimizer", 0, "NAME", "sgd", "sgd, adagrad or rowwise-adagrad",
     [](auto v, Options& o) { o.embedding.optimizer = read_kind<Optimizer>(v); }},
    {"dtype", 'd', "TYPE", "f32", "type of the tables: f32, f16 or bf16",
     [](auto v, Options& o) { o.type = read_table_type(v); }},
    {"threads", 0, "N", "1", "threads in each rank",
     [](auto v, Options& o) { o.threads = read_int(v, 1, 1024); }},
};

constexpr MetricSpec embedding_metrics[] = {
    {"samples_per_second", "samples/s", Better::higher, Reported::always, 1},
    {"step_ms", "ms", Better::lower},
    {"forward_ms", "ms", Better::lower},
    {"backward_ms", "ms", Better::lower},
    {"key_exchange_ms", "ms", Better::lower},
    {"lookup_ms", "ms", Better::lower},
    {"vector_exchange_ms", "ms", Better::lower},
    {"gradient_exchange_ms", "ms", Better::lower},
    {"update_ms", "ms", Better::lower},
    {"allreduce_ms", "ms", Better::lower},
    {"lookup_bw", "GB/s", Better::higher, Reported::always, 2, "lookup "},
    {"exchange_bw", "GB/s", Better::higher},
    {"imbalance", "max/mean", Better::lower},
    {"memory_imbalance", "max/mean", Better::lower},
};

/// MLPerf's DLRM-DCNv2 on the multi-hot Criteo data.
void use_dlrm_dcnv2(EmbeddingOptions& options, const FlagValues& given, FlagProblems& problems) {
  for (const char* flag : {"tables", "rows", "pooling"}) {
    if (given.count(flag) != 0) {
      problems.push_back({flag, "the model sets this; leave one out, or shrink it with scale"});
    }
  }
  options.rows = {40000000, 39060,    17295,    7424,     20265,  3,     7122, 1543, 63,
                  40000000, 3067956,  405282,   10,       2209,   11938, 155,  4,    976,
                  14,       40000000, 40000000, 40000000, 590152, 12973, 108,  36};
  options.pooling = {3, 2, 1, 2, 6, 1, 1,  1,   1,  7,  3, 8, 1,
                     6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1};
  options.tables = options.rows.size();
  if (given.count("optimizer") == 0) options.optimizer = Optimizer::adagrad;
}

void one_per_table(const char* flag, std::vector<uint64_t>& values, uint64_t tables,
                   FlagProblems& problems) {
  if (values.size() != 1 && values.size() != tables) {
    problems.push_back({flag, std::to_string(values.size()) + " values for " +
                                  std::to_string(tables) +
                                  " tables; give one value, or one for each table"});
  }
  values.resize(tables, values.front());
}

void finish_embedding_options(Options& all, const FlagValues& given, FlagProblems& problems) {
  EmbeddingOptions& options = all.embedding;
  const size_t longest_list =
      std::max({options.rows.size(), options.dims.size(), options.pooling.size()});
  if (!options.model.empty()) {
    use_dlrm_dcnv2(options, given, problems);
  } else if (given.count("tables") == 0 && longest_list > 1) {
    options.tables = longest_list;
  }
  one_per_table("rows", options.rows, options.tables, problems);
  one_per_table("dim", options.dims, options.tables, problems);
  one_per_table("pooling", options.pooling, options.tables, problems);

  for (uint64_t& rows : options.rows) {
    rows = std::max<uint64_t>(1, std::llround(static_cast<double>(rows) * options.scale));
  }
  if (*std::max_element(options.rows.begin(), options.rows.end()) > 4'000'000'000) {
    problems.push_back({"scale", "a table would pass 4000000000 rows; lower it"});
  }
  // Beyond this, the gradient of a row that every key hits would no longer be exact in fp32.
  constexpr uint64_t most_keys = uint64_t{1} << 24;
  const uint64_t pooling = *std::max_element(options.pooling.begin(), options.pooling.end());
  if (options.batch * pooling > most_keys) {
    problems.push_back({"batch", "batch times pooling must be at most " +
                                     std::to_string(most_keys) + "; lower the batch to " +
                                     std::to_string(most_keys / pooling)});
  }
}

}  // namespace

WorkloadSpec embedding_spec() {
  return {"embedding",
          {std::begin(embedding_flags), std::end(embedding_flags)},
          {std::begin(embedding_metrics), std::end(embedding_metrics)},
          finish_embedding_options};
}

}  // namespace hpclaunch::workload
