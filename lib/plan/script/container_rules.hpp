// What each container runtime cannot do, found before anything is submitted.
#pragma once

#include "hpclaunch/cluster.hpp"
#include "plan/script/image.hpp"

namespace hpclaunch::script {

/// The image of a job that has a container. Throws `InputError` at the key's place.
Image image_of(const Job& job);

/// Whether the mounts can be written in pyxis's syntax. Throws `InputError`.
void check_pyxis_mounts(const Job& job);

/// Whether the cluster's runtime can run a job that has a container. Throws `InputError`.
void check_runtime_fits(const Job& job, const Image& image, const Cluster& cluster);

bool is_read_only(const Mount& mount);

/// Whether the job's program is told to start in a certain folder of its container.
bool has_start_folder(const Job& job);

}  // namespace hpclaunch::script
