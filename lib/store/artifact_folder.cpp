#include "store/artifact_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>
#include <vector>

#include "base/strings.hpp"
#include "hpclaunch/error.hpp"
#include "model/check_job.hpp"

namespace hpclaunch::store {
namespace {

std::filesystem::path copy_lists_of(const std::string& suite) {
  return std::filesystem::path(".hpclaunch-copies") / text::file_name_for(suite);
}

std::string stamp_of_copy(const struct stat& status) {
  return fmt::format("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

ArtifactFolder::ArtifactFolder(std::filesystem::path root, const std::string& suite,
                               const std::string& job, std::string run_token)
    : ArtifactFolder(std::move(root), copy_lists_of(suite) / text::file_name_for(job),
                     std::move(run_token)) {}

ArtifactFolder::ArtifactFolder(std::filesystem::path root, std::filesystem::path list,
                               std::string run_token)
    : root_(std::move(root)), list_(std::move(list)), run_token_(std::move(run_token)) {
  // The run's token, and then each copy's name and stamp, each ended by a NUL.
  std::ifstream stream(root_ / list_, std::ios::binary);
  std::string token;
  if (!std::getline(stream, token, '\0')) return;
  for (std::string name, stamp; std::getline(std::getline(stream, name, '\0'), stamp, '\0');) {
    if (is_inner_path(name)) stamps_[name] = stamp;
  }
  if (token != run_token_) remove_unchanged_copies();
}

void ArtifactFolder::remove_copies(const std::filesystem::path& root, const std::string& suite) {
  std::error_code ignored;
  const auto folder = copy_lists_of(suite);
  const std::vector<std::filesystem::path> lists(
      std::filesystem::directory_iterator(root / folder, ignored), {});
  for (const auto& list : lists)
    static_cast<void>(ArtifactFolder(root, folder / list.filename(), ""));
}

int ArtifactFolder::open_folder(const std::filesystem::path& relative, bool creates) {
  if (open_.is_open() && relative.native() == open_path_.native()) return open_.get();
  open_.close();
  std::error_code ignored;
  if (creates) std::filesystem::create_directories(root_, ignored);
  int number = open(root_.c_str(), O_DIRECTORY | O_CLOEXEC);
  for (const auto& part : relative) {
    if (number < 0) break;
    const shell::Descriptor above(number);
    if (creates && mkdirat(above.get(), part.c_str(), 0777) != 0 && errno != EEXIST) return -1;
    number = openat(above.get(), part.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  }
  if (number >= 0) open_ = shell::Descriptor(number);
  open_path_ = relative;
  return open_.get();
}

std::string ArtifactFolder::replace(const std::filesystem::path& relative,
                                    const std::function<void(const Sink&)>& produce) {
  const auto check = [&](bool worked) {
    if (worked) return;
    const auto why = std::generic_category().message(errno);
    throw Error(fmt::format("cannot write {}: {}", (root_ / relative).string(), why));
  };
  const int folder = open_folder(relative.parent_path(), true);
  check(folder >= 0);
  const auto draft = fmt::format(".hpclaunch-draft-{}", getpid());
  const auto create = [&] {
    return openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  };
  int number = create();
  if (number < 0 && errno == EEXIST && unlinkat(folder, draft.c_str(), 0) == 0) number = create();
  check(number >= 0);
  try {
    shell::Descriptor file(number);
    produce([&](std::string_view bytes) {
      while (!bytes.empty()) {
        const auto written = ::write(file.get(), bytes.data(), bytes.size());
        check(written > 0);
        bytes.remove_prefix(written);
      }
    });
    // NFS reports a full disk, and settles the time of modification, only as the file is closed.
    struct stat status {};
    check(close(file.release()) == 0 && fstatat(folder, draft.c_str(), &status, 0) == 0 &&
          renameat(folder, draft.c_str(), folder, relative.filename().c_str()) == 0);
    return stamp_of_copy(status);
  } catch (...) {
    unlinkat(folder, draft.c_str(), 0);
    throw;
  }
}

void ArtifactFolder::write(const std::string& name,
                           const std::function<void(const Sink&)>& produce) {
  auto stamp = replace(list_.filename() / name, produce);
  stamps_[name] = std::move(stamp);
}

void ArtifactFolder::save_list() {
  if (stamps_.empty()) return;
  auto list = run_token_ + '\0';
  for (const auto& [name, stamp] : stamps_) list.append(name + '\0').append(stamp + '\0');
  replace(list_, [&](const Sink& sink) { sink(list); });
}

void ArtifactFolder::remove(std::filesystem::path relative) {
  if (unlinkat(open_folder(relative.parent_path(), false), relative.filename().c_str(), 0) != 0) {
    if (errno == ENOENT) return;
    const auto why = std::generic_category().message(errno);
    throw Error(fmt::format("cannot remove {}, which an earlier run left: {}",
                            (root_ / relative).string(), why));
  }
  do {
    relative = relative.parent_path();
  } while (!relative.empty() && unlinkat(open_folder(relative.parent_path(), false),
                                         relative.filename().c_str(), AT_REMOVEDIR) == 0);
}

void ArtifactFolder::remove_unchanged_copies() {
  for (const auto& [name, stamp] : std::exchange(stamps_, {})) {
    const auto path = list_.filename() / name;
    struct stat status {};
    if (fstatat(open_folder(path.parent_path(), false), path.filename().c_str(), &status,
                AT_SYMLINK_NOFOLLOW) == 0 &&
        stamp_of_copy(status) == stamp)
      remove(path);
  }
  remove(list_);
}

}  // namespace hpclaunch::store
