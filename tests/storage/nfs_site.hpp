// Hosts that share a folder through nfs_client.
#pragma once

#include <chrono>
#include <string>

#include "e2e/harness.hpp"

namespace hpclaunch::test {

/// As nfs_client takes them. By default nothing expires while a test runs.
struct NfsOptions {
  std::chrono::milliseconds cache_time = std::chrono::hours(1);
  std::chrono::milliseconds write_delay = std::chrono::hours(1);
  int lost_replies = 0;
  bool opening_refreshes_folder = true;
};

/// Runs `bash -e` in a folder where `a` and `b` are two hosts' mounts of `server`. Returns all that
/// it printed, and throws when it fails.
std::string on_two_hosts(const NfsOptions& options, const std::string& script);

/// A base of `NfsSite`, so that its files exist before the sandbox boots.
struct NfsBootFiles {
  explicit NfsBootFiles(const NfsOptions& options);
  TempDir boot_files;
};

/// A sandbox of separate hosts, each with its own mount of `run_dir`. A test sees the server's
/// folder, and the rest of the sandbox's folder is shared without delay.
class NfsSite : private NfsBootFiles, public Site {
 public:
  NfsSite(const NfsOptions& options, Words up_arguments);
};

}  // namespace hpclaunch::test
