// The embedding workload as docs/workloads.md defines it: one process, whole tables, plain loops.
// It shares no code with the program.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hpclaunch::test {

struct ReferenceModel {
  std::vector<int> rows;
  std::vector<int> dims;
  std::vector<int> pooling;
  int batch = 0;
  int steps = 0;
  uint64_t seed = 1;
  double zipf = 0;
  std::string combiner = "sum";
  std::string optimizer = "sgd";
  std::string dtype = "f32";

  /// The program's arguments for the same model.
  [[nodiscard]] std::string arguments() const;
  /// Trains the model.
  [[nodiscard]] std::string checksum() const;
};

}  // namespace hpclaunch::test
