// A job's `matrix` as the list of its cells.
#pragma once

#include <string>
#include <vector>

#include "suite/tree.hpp"

namespace hpclaunch::suite {

struct Cell {
  /// What follows the job's name: `/n=2,dtype=f32`.
  std::string suffix{};
  /// The variables that it sets.
  std::vector<Entry> values{};
};

/// With no matrix, one empty cell. Throws `InputError`, also when there would be more than `most`.
std::vector<Cell> cells_of(const NodePtr& matrix, std::size_t most);

}  // namespace hpclaunch::suite
