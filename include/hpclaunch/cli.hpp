// All of hpclaunch's commands, for a site's own launcher. Link `hpclaunch::cli`.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "hpclaunch/run.hpp"

namespace hpclaunch::cli {

/// A site's changes to the command line. Help, messages, completion and the man page use the name
/// of the site's program.
struct Launcher {
  /// The first line of `--help`.
  std::string summary = "Runs suites of checked jobs on Slurm clusters";
  /// The site's own version, which `--version` prints before hpclaunch's.
  std::string version{};
  /// The clusters to use when `--cluster` is not given.
  std::vector<std::string> default_clusters{};
  /// Called on each cluster before it is used: the place to add rules, readers, templates or a
  /// `Host`. An `InputError` from it ends the command with exit code 2.
  std::function<void(Cluster&)> prepare_cluster{};
  /// Gets each event of a run that a command follows.
  EventHandler on_event{};
};

/// Does what `main` does, and returns the exit code. Unlike the rest of the library it prints,
/// ignores SIGPIPE and may block SIGINT and SIGTERM: call it once, before starting any thread.
int run(int argc, char** argv, const Launcher& launcher = {});

}  // namespace hpclaunch::cli
