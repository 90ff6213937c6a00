// The choices that flags make, and their names, in the order of the enumerators.
#pragma once

#include <array>
#include <cstddef>

namespace hpclaunch::workload {

enum class Collective { allreduce, alltoall, allgather, reduce_scatter, broadcast, sendrecv };
enum class DataType { f64, f32, f16, bf16, i32, i64 };
enum class ReduceOp { sum, min, max };
enum class Placement { out_of_place, in_place, both };
enum class TimingMode { automatic, single, batch };
enum class Grouping { all, rail, node };
enum class Registration { none, local, symmetric };
enum class Requirement { rdma, gpudirect, nvls, p2p };
enum class Check { all, last, none };
enum class Backend { automatic, mpi, nccl };
enum class Simd { automatic, avx512, avx2, portable };
enum class Combiner { sum, mean };
enum class Sharding { automatic, table, row, column, replicated };
enum class Optimizer { sgd, adagrad, rowwise_adagrad };
enum class Fault { corrupt, slow, hang, crash };
enum class Stage { startup, run, shutdown };

template <size_t Count>
using Names = std::array<const char*, Count>;

constexpr Names<6> names_of(Collective /*kind*/) {
  return {"allreduce", "alltoall", "allgather", "reduce-scatter", "broadcast", "sendrecv"};
}
constexpr Names<6> names_of(DataType /*kind*/) {
  return {"f64", "f32", "f16", "bf16", "i32", "i64"};
}
constexpr Names<3> names_of(ReduceOp /*kind*/) { return {"sum", "min", "max"}; }
constexpr Names<3> names_of(Placement /*kind*/) { return {"out-of-place", "in-place", "both"}; }
constexpr Names<3> names_of(TimingMode /*kind*/) { return {"auto", "single", "batch"}; }
constexpr Names<3> names_of(Grouping /*kind*/) { return {"all", "rail", "node"}; }
constexpr Names<3> names_of(Registration /*kind*/) { return {"none", "local", "symmetric"}; }
constexpr Names<4> names_of(Requirement /*kind*/) { return {"rdma", "gpudirect", "nvls", "p2p"}; }
constexpr Names<3> names_of(Check /*kind*/) { return {"all", "last", "none"}; }
constexpr Names<3> names_of(Backend /*kind*/) { return {"auto", "mpi", "nccl"}; }
constexpr Names<4> names_of(Simd /*kind*/) { return {"auto", "avx512", "avx2", "portable"}; }
constexpr Names<2> names_of(Combiner /*kind*/) { return {"sum", "mean"}; }
constexpr Names<5> names_of(Sharding /*kind*/) {
  return {"auto", "table", "row", "column", "replicated"};
}
constexpr Names<3> names_of(Optimizer /*kind*/) { return {"sgd", "adagrad", "rowwise-adagrad"}; }
constexpr Names<4> names_of(Fault /*kind*/) { return {"corrupt", "slow", "hang", "crash"}; }
constexpr Names<3> names_of(Stage /*kind*/) { return {"startup", "run", "shutdown"}; }

template <typename Kind>
constexpr const char* name_of(Kind kind) {
  return names_of(kind)[static_cast<size_t>(kind)];
}

constexpr size_t size_of(DataType type) {
  constexpr std::array<size_t, 6> sizes{8, 4, 2, 2, 4, 8};
  return sizes[static_cast<size_t>(type)];
}

constexpr bool reduces(Collective collective) {
  return collective == Collective::allreduce || collective == Collective::reduce_scatter;
}

}  // namespace hpclaunch::workload
