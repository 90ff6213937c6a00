#include "flags/table.hpp"

#include <limits>

#include "flags/values.hpp"

namespace hpclaunch::workload {
namespace {

constexpr unsigned bit_of(Collective collective) { return 1U << static_cast<unsigned>(collective); }

constexpr unsigned for_embedding = 1U << names_of(Collective{}).size();
constexpr unsigned for_collectives = for_embedding - 1;
constexpr unsigned for_all = for_collectives | for_embedding;
constexpr unsigned for_reductions =
    bit_of(Collective::allreduce) | bit_of(Collective::reduce_scatter);

constexpr int most_ranks = 1 << 24;
constexpr int most_repeats = 10'000'000;

int read_int(std::string_view text, int least, int most) {
  return static_cast<int>(read_count(text, least, most));
}

std::string read_path(std::string_view text) {
  if (text.empty()) throw BadValue("the path is empty; give one, or leave the flag out");
  return std::string(text);
}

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

/// nccl-tests numbers these from zero, in the same order.
Registration read_registration(std::string_view text) {
  if (text == "0" || text == "1" || text == "2") return static_cast<Registration>(text[0] - '0');
  return read_kind<Registration>(text);
}

std::vector<Requirement> read_requirements(std::string_view text) {
  std::vector<Requirement> required;
  if (text == "auto") return required;
  for (const std::string_view name : split(text, ',')) {
    if (name == "auto") {
      throw BadValue(
          "auto cannot be in a list; leave it out, since a fallback to sockets fails with a list "
          "too");
    }
    try {
      required.push_back(read_kind<Requirement>(name));
    } catch (const BadValue& error) {
      throw BadValue(error.what() +
                     std::string(", or auto alone, which fails only a fallback to sockets"));
    }
  }
  return required;
}

using Text = std::string_view;

// Flags are read in this order: --sizes needs --step-factor.
constexpr Flag flag_table[] = {
    {"step-factor", 'f', for_collectives, "N", "2", "growth from one size of a range to the next",
     [](Text v, Options& o) { o.collective.step_factor = read_count(v, 2, 1024); }},
    {"sizes", 0, for_collectives, "LIST", "8..16MiB",
     "sizes and ranges, such as 8,64KiB; on GPUs the default is 8..1GiB",
     [](Text v, Options& o) { o.collective.sizes = read_sizes(v, o.collective.step_factor); }},
    {"min-bytes", 'b', for_collectives, "SIZE", nullptr, "first size, in place of --sizes",
     [](Text v, Options& o) { o.collective.min_bytes = read_bytes(v); }},
    {"max-bytes", 'e', for_collectives, "SIZE", nullptr, "last size, in place of --sizes",
     [](Text v, Options& o) { o.collective.max_bytes = read_bytes(v); }},
    {"dtype", 'd', for_collectives, "TYPE", "f32", "f64, f32, f16, bf16, i32 or i64",
     [](Text v, Options& o) { o.type = read_type(v); }},
    {"op", 'o', for_reductions, "OP", "sum", "sum, min or max",
     [](Text v, Options& o) { o.collective.op = read_kind<ReduceOp>(v); }},
    {"root", 'r', bit_of(Collective::broadcast), "RANK", "0", "the rank that sends",
     [](Text v, Options& o) { o.collective.root = read_int(v, 0, most_ranks); }},
    {"placement", 0, for_collectives, "WHERE", "both", "out-of-place, in-place or both",
     [](Text v, Options& o) { o.collective.placement = read_kind<Placement>(v); }},
    {"graph-up-to", 0, for_collectives, "SIZE", nullptr,
     "on GPUs, times sizes up to this one as a batch in a CUDA graph",
     [](Text v, Options& o) { o.collective.graph_up_to = read_bytes(v); }},
    {"timing", 0, for_collectives, "HOW", "auto",
     "batch (as nccl-tests) or single calls; auto is batch on GPUs",
     [](Text v, Options& o) { o.collective.timing = read_kind<TimingMode>(v); }},
    {"groups", 0, for_collectives, "HOW", "all",
     "all ranks together, or a group for each rail or node",
     [](Text v, Options& o) { o.collective.grouping = read_kind<Grouping>(v); }},
    {"register", 'R', for_collectives, "HOW", "none",
     "on GPUs, registers the buffers: none, local or symmetric",
     [](Text v, Options& o) { o.collective.registration = read_registration(v); }},
    {"duration", 0, for_collectives, "TIME", nullptr, "a soak: repeats all sizes for this long",
     [](Text v, Options& o) { o.collective.soak_seconds = read_seconds(v); }},
    {"iterations", 'n', for_collectives, "N", "20", "timed iterations of each size",
     [](Text v, Options& o) { o.collective.iterations = read_int(v, 1, most_repeats); }},
    {"min-time", 0, for_collectives, "TIME", nullptr,
     "adds timed iterations until each size has taken this long",
     [](Text v, Options& o) { o.collective.min_seconds = read_seconds(v); }},
    {"warmup", 'w', for_collectives, "N", "5", "untimed iterations before them",
     [](Text v, Options& o) { o.warmup = read_int(v, 0, most_repeats); }},

    {"model", 0, for_embedding, "NAME", nullptr, "dlrm-dcnv2: its 26 tables, with adagrad",
     [](Text v, Options& o) { o.embedding.model = read_model(v); }},
    {"scale", 0, for_embedding, "X", "1", "multiplies the rows of every table",
     [](Text v, Options& o) { o.embedding.scale = read_positive(v, 1000); }},
    {"tables", 0, for_embedding, "N", "8", "number of tables",
     [](Text v, Options& o) { o.embedding.tables = read_count(v, 1, 10'000); }},
    {"rows", 0, for_embedding, "N[,N...]", "100000", "rows, for all tables or for each",
     [](Text v, Options& o) { o.embedding.rows = read_counts(v, 1, 4'000'000'000); }},
    {"dim", 0, for_embedding, "N[,N...]", "128", "columns, for all tables or for each",
     [](Text v, Options& o) { o.embedding.dims = read_counts(v, 1, 4096); }},
    {"pooling", 0, for_embedding, "N[,N...]", "10", "keys per sample, for all tables or for each",
     [](Text v, Options& o) { o.embedding.pooling = read_counts(v, 1, 4096); }},
    {"batch", 0, for_embedding, "N", "2048", "samples per step, over all ranks",
     [](Text v, Options& o) { o.embedding.batch = read_count(v, 1, 1 << 24); }},
    {"steps", 'n', for_embedding, "N", "10", "timed training steps",
     [](Text v, Options& o) { o.embedding.steps = read_int(v, 1, most_repeats); }},
    {"warmup", 'w', for_embedding, "N", "2", "untimed steps before them",
     [](Text v, Options& o) { o.warmup = read_int(v, 0, most_repeats); }},
    {"keys", 0, for_embedding, "LAW", "uniform", "uniform, or zipf:EXPONENT",
     [](Text v, Options& o) { o.embedding.zipf_exponent = read_keys(v); }},
    {"combiner", 0, for_embedding, "HOW", "sum", "pools a sample's rows by sum or mean",
     [](Text v, Options& o) { o.embedding.combiner = read_kind<Combiner>(v); }},
    {"sharding", 0, for_embedding, "HOW", "auto", "auto, table, row, column or replicated",
     [](Text v, Options& o) { o.embedding.sharding = read_kind<Sharding>(v); }},
    {"replicate-below", 0, for_embedding, "SIZE", nullptr,
     "copies smaller tables to every rank; without it, only auto does",
     [](Text v, Options& o) { o.embedding.replicate_below = read_bytes(v); }},
    {"optimizer", 0, for_embedding, "NAME", "sgd", "sgd, adagrad or rowwise-adagrad",
     [](Text v, Options& o) { o.embedding.optimizer = read_kind<Optimizer>(v); }},
    {"dtype", 'd', for_embedding, "TYPE", "f32", "type of the tables: f32, f16 or bf16",
     [](Text v, Options& o) { o.type = read_table_type(v); }},
    {"threads", 0, for_embedding, "N", "1", "threads in each rank",
     [](Text v, Options& o) { o.embedding.threads = read_int(v, 1, 1024); }},

    {"check", 0, for_all, "WHICH", "all", "iterations to check: all, last or none",
     [](Text v, Options& o) { o.check = read_kind<Check>(v); }},
    {"backend", 0, for_all, "NAME", "auto",
     "mpi for CPUs or nccl for GPUs; auto is nccl if Slurm gave GPUs",
     [](Text v, Options& o) { o.backend = read_kind<Backend>(v); }},
    {"require", 0, for_all, "LIST", "auto",
     "fails unless NCCL uses these: rdma, gpudirect, nvls, p2p",
     [](Text v, Options& o) { o.required = read_requirements(v); }},
    {"simd", 0, for_all, "NAME", "auto", "CPU code path: auto, avx512, avx2 or portable",
     [](Text v, Options& o) { o.simd = read_kind<Simd>(v); }},
    {"max-count", 0, for_all, "N", "2147483647", "splits MPI calls of more elements than this",
     [](Text v, Options& o) { o.max_count = read_count(v, 1, std::numeric_limits<int>::max()); }},
    {"ranks", 0, for_all, "N", nullptr, "fails unless this many ranks take part",
     [](Text v, Options& o) { o.ranks = read_int(v, 1, most_ranks); }},
    {"timeout", 0, for_all, "TIME", "60s", "longest wait for any one operation",
     [](Text v, Options& o) { o.timeout_seconds = read_seconds(v); }},
    {"seed", 0, for_all, "N", "1", "selects the data",
     [](Text v, Options& o) { o.seed = read_count(v, 0, std::numeric_limits<uint64_t>::max()); }},
    {"json", 0, for_all, "FILE", nullptr, "writes the result document; - is standard output",
     [](Text v, Options& o) { o.json = read_path(v); }},
    {"shared-dir", 0, for_all, "DIR", nullptr,
     "where ranks report a hang (default: beside --json, else .)",
     [](Text v, Options& o) { o.shared_dir = read_path(v); }},
    {"inject", 0, for_all, "DRILL", nullptr, "corrupt|slow|hang|crash, then :rank=N or :node=NAME",
     [](Text v, Options& o) { o.injection = read_injection(v); }},
};

}  // namespace

std::vector<std::string> workload_names() {
  constexpr auto collectives = names_of(Collective{});
  std::vector<std::string> names(collectives.begin(), collectives.end());
  names.emplace_back("embedding");
  return names;
}

std::vector<Flag> flags_of(std::string_view workload) {
  const std::vector<std::string> names = workload_names();
  std::vector<Flag> flags;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != workload) continue;
    for (const Flag& flag : flag_table) {
      if ((flag.workloads & (1U << i)) != 0) flags.push_back(flag);
    }
  }
  return flags;
}

}  // namespace hpclaunch::workload
