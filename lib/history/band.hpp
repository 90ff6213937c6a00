// Computes the baseline and its limit for `baseline: history` (docs/history.md). Does no I/O.
#pragma once

#include <optional>

#include "model/records.hpp"

namespace hpclaunch::history {

/// The baseline is the mean of this many runs, and then stays, so that no drift can move it.
constexpr std::size_t runs_in_basis = 20;

/// Adds the value of a run that passed.
void add_value(BaselineState& state, double value, const HistoryLimit& limit);

/// Looks for a lasting drop among the first runs, which pass unjudged. Returns the index in
/// `state.basis` of the first value after the drop.
std::optional<std::size_t> start_of_early_drop(const BaselineState& state,
                                               const HistoryLimit& limit);

/// Restarts the baseline from an accepted value, and keeps the estimate of the noise.
void accept_value(BaselineState& state, double value, std::int64_t time_ms);

Baseline baseline_of(const BaselineState& state, const HistoryLimit& limit);

}  // namespace hpclaunch::history
