// The run directory's JSON files (docs/stored-formats.md).
#pragma once

#include <optional>
#include <string>

#include "model/stored_plan.hpp"

namespace hpclaunch::store {

/// The schema of every stored record but the plan, which has `plan_schema`.
constexpr int schema_version = 1;
/// The system clock overflows in the year 2262.
constexpr std::int64_t latest_time_ms = 8'000'000'000'000;

inline std::int64_t ms_of(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
}
inline std::chrono::system_clock::time_point time_of_ms(std::int64_t ms) {
  return std::chrono::system_clock::time_point(std::chrono::milliseconds(ms));
}

/// Throws `ClusterError` when a later release wrote the file.
void check_schema(std::int64_t schema, std::string_view path, int latest = schema_version);

std::string encode_plan(const StoredPlan& plan);
/// Throws `ClusterError` when the file is damaged.
StoredPlan decode_plan(const std::string& text, const std::string& path);
/// A hash that is the same for two plans that would submit and judge the same jobs.
std::string plan_hash(const StoredPlan& plan);

struct StoredOutcome {
  Outcome outcome{};
  /// How often Slurm requeued the job before this.
  int requeues = 0;
};

std::string encode_outcome(const StoredOutcome& stored);
/// No value when the file is damaged.
std::optional<StoredOutcome> decode_outcome(const std::string& text, std::string_view path);

}  // namespace hpclaunch::store
