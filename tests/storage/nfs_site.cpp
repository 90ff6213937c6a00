#include "storage/nfs_site.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <stdexcept>
#include <utility>

namespace hpclaunch::test {
namespace {

const std::string nfs_client_path = binary_dir() + "/tests/nfs_client";

std::string arguments_for(const NfsOptions& options) {
  if (access("/dev/fuse", R_OK | W_OK) != 0)
    throw std::runtime_error("the storage tests need to read and write /dev/fuse");
  return fmt::format("{} {} {} {}", options.cache_time.count(), options.write_delay.count(),
                     options.lost_replies, options.opening_refreshes_folder ? "fresh" : "stale");
}

Words with_network(Words arguments, const std::filesystem::path& boot_script) {
  arguments.insert(arguments.end(), {"--network", "--boot-script", boot_script});
  return arguments;
}

}  // namespace

std::string on_two_hosts(const NfsOptions& options, const std::string& script) {
  const TempDir folder;
  // The mounts and their processes end with the namespaces.
  Words argv{"unshare", "--mount", "--pid", "--kill-child", "--mount-proc"};
  if (geteuid() != 0) argv.emplace_back("--map-root-user");
  argv.insert(argv.end(), {"env", "-C", folder.path(), "LC_ALL=C", "bash", "-ec",
                           fmt::format("exec 2>&1; mkdir server a b\n"
                                       "for host in a b; do \"$0\" server $host {}; done\n{}",
                                       arguments_for(options), script),
                           nfs_client_path});
  const auto result = local_host()->run({.argv = argv, .timeout = std::chrono::minutes(2)});
  if (!result.succeeded())
    throw std::runtime_error("the script failed: " + result.out + result.err + result.problem);
  return result.out;
}

NfsBootFiles::NfsBootFiles(const NfsOptions& options) {
  // A host sees the boot script's folder, wherever the build is.
  std::filesystem::copy_file(nfs_client_path, boot_files / "nfs_client");
  write_program(boot_files / "boot",
                fmt::format("#!/bin/sh\nexec \"${{0%/*}}/nfs_client\" runs runs {}\n",
                            arguments_for(options)));
}

NfsSite::NfsSite(const NfsOptions& options, Words up_arguments)
    : NfsBootFiles(options), Site(with_network(std::move(up_arguments), boot_files / "boot")) {}

}  // namespace hpclaunch::test
