// The arithmetic of `baseline: history` (docs/history.md). Pure.
#pragma once

#include <optional>

#include "model/records.hpp"

namespace hpclaunch::history {

/// The baseline is the mean of this many runs, and then stays, so that no drift can move it.
constexpr std::size_t runs_in_basis = 20;

/// Takes in the figure of a run that passed.
void add_figure(BaselineState& track, double figure, const HistoryLimit& limit);

/// Before there is a baseline: the place of the first figure of a lasting drop, if there is one.
std::optional<std::size_t> start_of_early_drop(const BaselineState& track,
                                               const HistoryLimit& limit);

/// Begins the baseline anew from this figure. What is known of the noise is kept.
void accept_figure(BaselineState& track, double figure, std::int64_t time_ms);

Baseline baseline_of(const BaselineState& track, const HistoryLimit& limit);

}  // namespace hpclaunch::history
