// Helpers for a job's members: defaults, origins and size.
#pragma once

#include <string>
#include <string_view>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// The values of `Job::layers` for what does not come from the suite. All are weaker than the
/// suite's.
constexpr int built_in_layer = -3;
constexpr int cluster_layer = -2;
constexpr int script_layer = -1;

template <class T>
bool is_unset(const std::optional<T>& value) {
  return !value;
}
inline bool is_unset(const HostList& value) { return value.names.empty(); }
template <class T>
bool is_unset(const T& value) {
  return value.empty();
}

/// Fills in what `job` leaves unset. Maps merge, and so do secrets; other lists do not.
void apply_defaults(Job& job, const Job& defaults);

/// The place to report a mistake in `key`: where it was written, or else its parent key (`options`
/// for `options.sizes`), or else the job.
Location origin_of(const Job& job, const std::string& key);

/// The names that `reduce` takes, in the order of `Metric::Reduce`.
std::vector<std::string> reduce_names();

bool has_secret(const Job& job, std::string_view name);

/// Roughly how many bytes of memory the job takes.
std::size_t approximate_size(const Job& job);

}  // namespace hpclaunch
