// The run directory's JSON files (docs/stored-formats.md).
#pragma once

#include <optional>
#include <string>

#include "store/stored_plan.hpp"

namespace hpclaunch::store {

constexpr int schema_version = 1;

/// Throws `ClusterError` when a later release wrote the file.
void check_schema(std::int64_t schema, std::string_view path);

std::string encode_plan(const StoredPlan& plan);
/// Throws `ClusterError` when the file is damaged.
StoredPlan decode_plan(const std::string& text, const std::string& path);
/// The same for two plans that would submit and judge the same jobs.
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
