// Which of the pipeline's variables holds which job key.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace hpclaunch::gitlab {

/// From a key to its variable. `output` is no job key: its variable names the job's log folder.
/// Nor is `scheduler`, whose variable holds the options with which a runner calls sbatch.
using Mapping = std::map<std::string, std::string>;

/// The default mapping with the changes. Throws `InputError` for a key that cannot be mapped.
Mapping mapping_with(const Mapping& changes);

/// The keys that can be mapped, in the order in which a job lists them.
const std::vector<std::string>& mapped_keys();

/// Programs inside a container read these too, so their variables are always kept.
bool is_count_key(const std::string& key);

/// Whether a job is carried over when shell code computes this key. What it runs, and its size, are
/// better written out.
bool can_stay_open(const std::string& key);

}  // namespace hpclaunch::gitlab
