#include "flags/specs/gemm.hpp"

#include <algorithm>

#include "flags/values.hpp"

namespace hpclaunch::workload {
namespace {

DataType read_gemm_type(std::string_view text) {
  for (const GemmType& known : gemm_types) {
    if (text == known.name || text == name_of(known.type)) return known.type;
  }
  throw BadValue("gemm has no type '" + std::string(text) +
                 "'; write a list of bf16, fp32 and fp64, or auto alone");
}

std::vector<DataType> read_gemm_types(std::string_view text) {
  std::vector<DataType> types;
  if (text == "auto") return types;
  for (const std::string_view name : split(text, ',')) types.push_back(read_gemm_type(name));
  return types;
}

uint32_t read_side(std::string_view text) {
  const auto side = static_cast<uint32_t>(read_count(text, 8, 65536));
  if (side % 8 == 0) return side;
  throw BadValue("the side must be a multiple of 8; write " + std::to_string(side / 8 * 8));
}

constexpr Flag gemm_flags[] = {
    {"types", 0, "LIST", "auto", "of bf16, fp32 and fp64; auto is all that the library has",
     [](auto v, Options& o) { o.gemm.types = read_gemm_types(v); }},
    {"size", 0, "N", nullptr, "the side of the matrices (default: by the device)",
     [](auto v, Options& o) { o.gemm.size = read_side(v); }},
    {"duration", 0, "TIME", "10s", "how long the timed products go on, for all types together",
     [](auto v, Options& o) { o.soak_seconds = read_seconds(v); }},
    {"threads", 0, "N", nullptr, "threads in each rank (default: its share of the CPUs)",
     [](auto v, Options& o) { o.gemm.threads = read_int(v, 1, 1024); }},
};

constexpr MetricSpec gemm_metrics[] = {
    {"bf16_tflops", "TFLOP/s", Better::higher, Reported::always, 2, "bf16 "},
    {"fp32_tflops", "TFLOP/s", Better::higher, Reported::always, 1, "fp32 "},
    {"fp64_tflops", "TFLOP/s", Better::higher, Reported::always, 2, "fp64 "},
};

bool gemm_can_report(const MetricSpec& metric, const Options& options) {
  return std::any_of(std::begin(gemm_types), std::end(gemm_types), [&](const GemmType& known) {
    return std::string_view(metric.name) == known.metric && may_test(options.gemm, known.type);
  });
}

}  // namespace

bool may_test(const GemmOptions& options, DataType type) {
  return options.types.empty() || std::count(options.types.begin(), options.types.end(), type) > 0;
}

WorkloadSpec gemm_spec() {
  WorkloadSpec spec{"gemm",
                    {std::begin(gemm_flags), std::end(gemm_flags)},
                    {std::begin(gemm_metrics), std::end(gemm_metrics)},
                    [](Options&, const FlagValues&, FlagProblems&) {}};
  spec.can_report = gemm_can_report;
  spec.measures_nccl = false;
  spec.uses_cublas = true;
  return spec;
}

}  // namespace hpclaunch::workload
