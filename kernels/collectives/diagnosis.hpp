// Works out whose fault a wrong result is, as far as the data can tell.
#pragma once

#include <optional>

#include "backend/device.hpp"
#include "collectives/layout.hpp"
#include "run/outcome.hpp"

namespace hpclaunch::workload {

enum class Flaw { missing, doubled, stale };

/// A rank whose contribution explains a wrong sum.
struct Contributor {
  int rank = -1;
  Flaw flaw = Flaw::missing;
};

/// What one rank found after an iteration in which some rank's result was wrong.
struct RankCheck {
  Mismatch output;
  int source = -1;  ///< Who sent the wrong element, in a collective that only moves data.
  Contributor contributor;
  /// Its own input, read again. The input is gone after a call in place.
  Mismatch input;
};

/// `sums` are results from element `first` on. Names a rank only when it alone explains all the
/// wrong ones, and they are too many for chance.
Contributor explain_sums(const Layout& layout, uint64_t round, uint64_t first,
                         const std::vector<long double>& sums);

/// `checks` has one entry per rank. `when` gives the size and iteration.
Outcome judge_rank_checks(const std::vector<RankCheck>& checks, const Hosts& hosts,
                          const std::string& when, Collective collective, DataType type);

}  // namespace hpclaunch::workload
