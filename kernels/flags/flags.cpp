// Turns flag values into options, and applies the rules that span several flags.
#include "flags/flags.hpp"

#include <algorithm>
#include <cmath>

#include "flags/table.hpp"
#include "flags/values.hpp"

namespace hpclaunch::workload {
namespace {

using FlagProblems = std::vector<FlagProblem>;

void settle_sizes(CollectiveOptions& options, const FlagValues& given, FlagProblems& problems) {
  if (options.min_bytes == 0 && options.max_bytes == 0) return;
  if (given.count("sizes") != 0) {
    problems.push_back({"sizes", "min-bytes and max-bytes also set the sizes; keep one way"});
    return;
  }
  const uint64_t first = options.min_bytes != 0
                             ? options.min_bytes
                             : std::min(options.sizes.front(), options.max_bytes);
  const uint64_t last =
      options.max_bytes != 0 ? options.max_bytes : std::max(options.sizes.back(), first);
  if (last < first) {
    problems.push_back({"max-bytes", "it is below min-bytes; swap the two"});
    return;
  }
  options.sizes = read_sizes(size_label(first) + ".." + size_label(last), options.step_factor);
}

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

void settle_tables(EmbeddingOptions& options, const FlagValues& given, FlagProblems& problems) {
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

void check_drill(const Options& options, FlagProblems& problems) {
  if (options.injection && options.injection->fault == Fault::corrupt &&
      options.check == Check::none) {
    problems.push_back({"inject", "nothing would notice corruption; set check to all or last"});
  }
}

void use_gpu_defaults(CollectiveOptions& options, const FlagValues& given) {
  // GPUs reach their full bandwidth only at far larger sizes than CPUs.
  if (given.count("sizes") == 0) options.sizes = read_sizes("8..1GiB", options.step_factor);
  if (options.timing == TimingMode::automatic) options.timing = TimingMode::batch;
}

void check_requirements(const Options& options, FlagProblems& problems) {
  if (options.backend == Backend::mpi && !options.required.empty()) {
    problems.push_back(
        {"require", "only NCCL's path can be required; ask for GPUs, or leave it out"});
  }
}

}  // namespace

Options read_options(std::string_view workload, const FlagValues& given, FlagProblems& problems) {
  Options options;
  options.workload = workload;
  const std::vector<Flag> flags = flags_of(workload);
  if (flags.empty()) return options;
  for (const Flag& flag : flags) {
    if (flag.default_value != nullptr) flag.read(flag.default_value, options);
    const auto value = given.find(flag.name);
    if (value == given.end()) continue;
    try {
      flag.read(value->second, options);
    } catch (const BadValue& error) {
      problems.push_back({flag.name, error.what()});
    }
  }
  if (options.is_embedding()) {
    settle_tables(options.embedding, given, problems);
  } else {
    options.collective.collective = read_kind<Collective>(workload);
    if (options.backend == Backend::nccl) use_gpu_defaults(options.collective, given);
    settle_sizes(options.collective, given, problems);
  }
  check_drill(options, problems);
  check_requirements(options, problems);
  return options;
}

std::vector<std::string> flag_names(std::string_view workload) {
  std::vector<std::string> names;
  for (const Flag& flag : flags_of(workload)) names.emplace_back(flag.name);
  return names;
}

std::vector<std::string> metric_names(std::string_view workload) {
  if (flags_of(workload).empty()) return {};
  if (workload != "embedding") return {"busbw", "algbw", "latency_us", "median_us", "p99_us"};
  return {"samples_per_second", "step_ms",         "forward_ms",         "backward_ms",
          "key_exchange_ms",    "lookup_ms",       "vector_exchange_ms", "gradient_exchange_ms",
          "update_ms",          "allreduce_ms",    "lookup_bw",          "exchange_bw",
          "imbalance",          "memory_imbalance"};
}

std::optional<std::string> canonical_metric_name(std::string_view metric) {
  const size_t at = metric.find('@');
  if (at == std::string_view::npos) return std::string(metric);
  try {
    return std::string(metric.substr(0, at + 1)) + size_label(read_bytes(metric.substr(at + 1)));
  } catch (const BadValue&) {
    return std::nullopt;
  }
}

std::vector<std::string> reported_metrics(std::string_view workload, const FlagValues& flags) {
  FlagProblems ignored;
  std::vector<std::string> names = metric_names(workload);
  const CollectiveOptions options = read_options(workload, flags, ignored).collective;
  if (options.soak_seconds > 0) names.emplace_back(soak_metric);
  for (const uint64_t size : options.sizes) {
    for (std::string& name : metric_names(workload)) {
      names.push_back(name.append("@").append(size_label(size)));
    }
  }
  return names;
}

FlagProblems check_flags(std::string_view workload, const FlagValues& flags) {
  FlagProblems problems;
  read_options(workload, flags, problems);
  return problems;
}

}  // namespace hpclaunch::workload
