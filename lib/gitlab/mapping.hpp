// Which of the pipeline's variables holds which job key.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace hpclaunch::gitlab {

/// Maps a job key to the variable that holds its value. Two entries are not job keys: `output`
/// names the job's log folder, and `scheduler` holds the options with which a runner calls sbatch.
using Mapping = std::map<std::string, std::string>;

/// The default mapping with the changes. Throws `InputError` for a key that cannot be mapped.
Mapping mapping_with(const Mapping& changes);

/// The keys that can be mapped, in the order in which a job lists them.
const std::vector<std::string>& mapped_keys();

/// Whether the key is a count, such as `nodes`. A count's variable is always kept, because the
/// job's programs read it too.
bool is_count_key(const std::string& key);

/// Whether a job can be imported when shell code computes this key, by leaving the value to
/// `--var`. False for what the job runs and for its size, which belong in the suite.
bool can_stay_unresolved(const std::string& key);

}  // namespace hpclaunch::gitlab
