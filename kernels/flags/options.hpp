// The flags as typed values. Their defaults are in the workload table.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "flags/kinds.hpp"

namespace hpclaunch::workload {

/// A fault to inject, as a drill.
struct Injection {
  Fault fault = Fault::corrupt;
  Stage stage = Stage::run;
  std::optional<int> rank;
  std::string node;  ///< Used when there is no rank: every rank of this node.
  double delay_seconds = 0.02;
  std::string text;  ///< As the user wrote it.
};

struct CollectiveOptions {
  Collective collective = Collective::allreduce;
  std::vector<uint64_t> sizes;  ///< Ascending, with no repeats.
  uint64_t min_bytes = 0;
  uint64_t max_bytes = 0;
  uint64_t step_factor = 0;
  uint64_t graph_up_to = 0;
  ReduceOp op = ReduceOp::sum;
  Placement placement = Placement::both;
  int root = 0;
  int iterations = 0;
  double min_seconds = 0;
  TimingMode timing = TimingMode::automatic;
  Grouping grouping = Grouping::all;
  Registration registration = Registration::none;
  /// Empty leaves the choice to NCCL or MPI.
  std::string nic;
  /// By node: its pair, as `n1+n5`. Empty unless the groups are pairs of nodes.
  std::map<std::string, std::string> pairs;
};

struct EmbeddingOptions {
  std::string model;
  double scale = 1;
  uint64_t tables = 0;
  /// One entry per table.
  std::vector<uint64_t> rows;
  std::vector<uint64_t> dims;
  std::vector<uint64_t> pooling;
  uint64_t batch = 0;
  int steps = 0;
  double zipf_exponent = 0;  ///< Zero draws keys uniformly.
  Combiner combiner = Combiner::sum;
  Sharding sharding = Sharding::automatic;
  uint64_t replicate_below = 0;
  Optimizer optimizer = Optimizer::sgd;
};

struct GemmOptions {
  /// Empty for every type that the library has.
  std::vector<DataType> types;
  uint32_t size = 0;  ///< The side of the matrices. Zero leaves it to the device.
  int threads = 0;    ///< Zero is the rank's share of the CPUs.
};

/// The options of the memory and copy workloads.
struct MemoryOptions {
  /// With both zero, the workload chooses.
  uint64_t bytes = 0;
  double share = 0;
  int iterations = 0;
  int threads = 0;  ///< Zero is the rank's share of the CPUs.
};

struct Options {
  std::string workload;
  Backend backend = Backend::automatic;
  Simd simd = Simd::automatic;
  Check check = Check::all;
  DataType type = DataType::f32;
  int warmup = 0;
  int threads = 1;  ///< In each rank, on CPUs.
  int ranks = 0;    ///< Zero leaves the expected count to the launcher's variables.
  double timeout_seconds = 0;
  /// `--duration`, of any workload. The launcher checks it against the walltime and `max_silence`.
  double soak_seconds = 0;
  uint64_t seed = 0;
  uint64_t max_count = 0;
  std::string json;
  std::string shared_dir;
  std::vector<Requirement> required;
  std::optional<Injection> injection;
  CollectiveOptions collective;
  EmbeddingOptions embedding;
  GemmOptions gemm;
  MemoryOptions memory;
};

}  // namespace hpclaunch::workload
