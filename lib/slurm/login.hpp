// What the login node's settings mean for jobs.
#pragma once

#include "remote/remote.hpp"

namespace hpclaunch::slurm {

/// Makes the jobs that the program starts from here on inherit what a login would give them, such
/// as `module`. Login files are slow, so it is only for a program that starts jobs. Comes after
/// `prepare`, and before any secret is exported or withheld.
inline void use_login_environment(remote::Program& program, const Cluster& cluster) {
  program.call({"use_login_environment", cluster.ssh.destination.empty() ? "local" : "remote"});
}

}  // namespace hpclaunch::slurm
