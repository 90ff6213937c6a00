// A FUSE file system that caches a folder as an NFS client does, by nfs(5). Each mount is one host,
// and the folder is the server. MOUNT may be SERVER itself.
//
//   nfs_client SERVER MOUNT CACHE_MS WRITE_MS LOST_REPLIES fresh|stale
//
// CACHE_MS      how long attributes, listings, missing names and link targets are trusted
// WRITE_MS      how long written data stays on the host, unless the file is closed or synced
// LOST_REPLIES  one in so many links that work is reported as "File exists"; 0 for none
// fresh|stale   whether opening a folder asks the server, as Linux does unless mounted with nocto
//
// It differs from a real client in two ways: it never loses contact with the server, and a cached
// name that another host has removed blocks mkdir and link until it expires.
#define FUSE_USE_VERSION 31
#include <fcntl.h>
#include <fuse.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Stat = struct stat;

struct Settings {
  int server = -1;
  std::chrono::milliseconds cache_time{};
  std::chrono::milliseconds write_delay{};
  long lost_replies = 0;
  bool opening_refreshes_folder = true;
};

/// A name that exists.
struct Entry {
  Stat attributes{};
  Clock::time_point fetched_at{};
  /// Empty unless it is a symbolic link.
  std::string target{};
};

/// What this host believes of a folder.
struct Folder {
  Clock::time_point checked_at = Clock::now();
  std::map<std::string, Entry> entries{};
  std::set<std::string> missing{};
  std::optional<std::vector<std::string>> listing{};
};

/// A file that is open on this host, however many times.
struct OpenFile {
  int handles = 0;
  /// Where this host believes the file ends, and so where an append goes.
  off_t size = 0;
  Clock::time_point sized_at{};
  struct Write {
    int descriptor;
    off_t offset;
    std::string bytes;
  };
  std::vector<Write> unsent{};
  Clock::time_point first_unsent_at{};
};

Settings settings;
/// FUSE calls from one thread; the other sends delayed writes.
std::mutex files_mutex;
std::map<ino_t, OpenFile> open_files;
std::map<fs::path, Folder> folders;
long links_made = 0;

/// The process works in the server's folder.
fs::path on_server(const fs::path& path) { return "." + path.string(); }
int status_of(long result) { return result < 0 ? -errno : 0; }
bool has_expired(Clock::time_point time) { return Clock::now() - time >= settings.cache_time; }

// ---- Names and attributes.

/// Asks the server whether the folder has changed. The attributes of its files stay cached.
void revalidate(const fs::path& path) {
  auto& folder = folders[path];
  folder.checked_at = Clock::now();
  folder.missing.clear();
  folder.listing.reset();
  std::erase_if(folder.entries, [&](const auto& known) {
    Stat now{};
    return lstat(on_server(path / known.first).c_str(), &now) != 0 || S_ISLNK(now.st_mode) ||
           now.st_ino != known.second.attributes.st_ino;
  });
}

Folder& folder_at(const fs::path& path) {
  if (has_expired(folders[path].checked_at)) revalidate(path);
  return folders[path];
}

void forget(const fs::path& path) {
  auto& folder = folders[path.parent_path()];
  folder.entries.erase(path.filename());
  folder.missing.erase(path.filename());
}

/// Null when the name is missing, or was when this host last asked.
const Entry* look_up(const fs::path& path) {
  auto& folder = folder_at(path.parent_path());
  const std::string name = path.filename();
  if (folder.missing.contains(name)) return nullptr;
  const auto known = folder.entries.find(name);
  if (known != folder.entries.end() && !has_expired(known->second.fetched_at))
    return &known->second;
  Entry entry{.fetched_at = Clock::now()};
  if (lstat(on_server(path).c_str(), &entry.attributes) != 0) {
    folder.entries.erase(name);
    folder.missing.insert(name);
    return nullptr;
  }
  std::error_code ignored;
  if (S_ISLNK(entry.attributes.st_mode)) entry.target = fs::read_symlink(on_server(path), ignored);
  return &(folder.entries[name] = std::move(entry));
}

/// Takes the result of a call that makes or removes a name. The server decides those, and its
/// reply to one that worked tells whether others have changed the folder too.
int after_naming(const fs::path& path, int result) {
  const int status = status_of(result);
  forget(path);
  if (status == 0) revalidate(path.parent_path());
  return status;
}

/// Takes the result of a call that sets an attribute, whose reply holds all of them.
int after_setting(const fs::path& path, int result) {
  const int status = status_of(result);
  forget(path);
  if (status == 0 && folders.contains(path)) revalidate(path);
  return status;
}

// ---- Data. The callers hold files_mutex.

int descriptor_of(const fuse_file_info* info) { return static_cast<int>(info->fh); }

Stat attributes_of(const fuse_file_info* info) {
  Stat attributes{};
  fstat(descriptor_of(info), &attributes);
  return attributes;
}

int send_writes(OpenFile& file) {
  int status = 0;
  for (const auto& [descriptor, offset, bytes] : std::exchange(file.unsent, {})) {
    if (pwrite(descriptor, bytes.data(), bytes.size(), offset) < 0) status = -errno;
  }
  return status;
}

OpenFile& file_of(const fuse_file_info* info, bool asks_server = false) {
  const auto attributes = attributes_of(info);
  auto& file = open_files[attributes.st_ino];
  if (asks_server || has_expired(file.sized_at)) {
    file.size = std::max(attributes.st_size, file.unsent.empty() ? 0 : file.size);
    file.sized_at = Clock::now();
  }
  return file;
}

[[noreturn]] void send_delayed_writes() {
  for (;;) {
    std::this_thread::sleep_for(settings.write_delay / 4 + std::chrono::milliseconds(10));
    const std::lock_guard lock(files_mutex);
    for (auto& [inode, file] : open_files) {
      if (Clock::now() - file.first_unsent_at >= settings.write_delay) send_writes(file);
    }
  }
}

// ---- FUSE's operations.

void* start(fuse_conn_info* /*connection*/, fuse_config* config) {
  // The kernel must cache nothing, so that every call comes here.
  config->entry_timeout = config->negative_timeout = config->attr_timeout = 0;
  config->direct_io = config->use_ino = 1;
  if (fchdir(settings.server) != 0) std::abort();
  umask(0);
  std::thread(send_delayed_writes).detach();
  return nullptr;
}

int get_attributes(const char* path, Stat* attributes, fuse_file_info* info) {
  if (info != nullptr) {
    *attributes = attributes_of(info);
  } else if (const auto* entry = look_up(path)) {
    *attributes = entry->attributes;
  } else {
    return -ENOENT;
  }
  const std::lock_guard lock(files_mutex);
  const auto file = open_files.find(attributes->st_ino);
  if (file != open_files.end() &&
      (!file->second.unsent.empty() || !has_expired(file->second.sized_at)))
    attributes->st_size = file->second.size;
  return 0;
}

int read_link(const char* path, char* buffer, std::size_t size) {
  const auto* entry = look_up(path);
  if (entry == nullptr) return -ENOENT;
  buffer[entry->target.copy(buffer, size - 1)] = '\0';
  return 0;
}

int open_folder(const char* path, fuse_file_info* /*info*/) {
  if (settings.opening_refreshes_folder) revalidate(path);
  return 0;
}

int list_folder(const char* path, void* buffer, fuse_fill_dir_t add, off_t /*offset*/,
                fuse_file_info* /*info*/, fuse_readdir_flags /*flags*/) {
  auto& listing = folder_at(path).listing;
  if (!listing) {
    std::error_code error;
    std::vector<std::string> names{".", ".."};
    for (const auto& entry : fs::directory_iterator(on_server(path), error))
      names.push_back(entry.path().filename());
    if (error) return -error.value();
    listing = std::move(names);
  }
  for (const auto& name : *listing) add(buffer, name.c_str(), nullptr, 0, {});
  return 0;
}

/// Opening always asks the server: that is one half of close-to-open consistency.
int create_file(const char* path, mode_t mode, fuse_file_info* info) {
  // The protocol has no append: a client writes at the offset where it believes the end to be.
  const int flags = info->flags & (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC);
  const int descriptor = open(on_server(path).c_str(), flags, mode);
  const int status =
      (flags & O_CREAT) != 0 ? after_naming(path, descriptor) : after_setting(path, descriptor);
  if (status != 0) return status;
  info->fh = descriptor;
  const std::lock_guard lock(files_mutex);
  if ((flags & O_TRUNC) != 0) file_of(info).unsent.clear();
  ++file_of(info, true).handles;
  return 0;
}

int open_file(const char* path, fuse_file_info* info) { return create_file(path, 0, info); }

int read_file(const char* /*path*/, char* buffer, std::size_t size, off_t offset,
              fuse_file_info* info) {
  const std::lock_guard lock(files_mutex);
  auto& file = file_of(info);
  send_writes(file);
  const auto known = static_cast<std::size_t>(std::max<off_t>(file.size - offset, 0));
  const auto count = pread(descriptor_of(info), buffer, std::min(size, known), offset);
  return count < 0 ? -errno : static_cast<int>(count);
}

int write_file(const char* /*path*/, const char* buffer, std::size_t size, off_t offset,
               fuse_file_info* info) {
  const std::lock_guard lock(files_mutex);
  auto& file = file_of(info);
  if ((info->flags & O_APPEND) != 0) offset = file.size;
  if (file.unsent.empty()) file.first_unsent_at = Clock::now();
  file.unsent.push_back({descriptor_of(info), offset, {buffer, size}});
  file.size = std::max(file.size, offset + static_cast<off_t>(size));
  return static_cast<int>(size);
}

/// For each close and fsync: the other half of close-to-open consistency.
int flush_file(const char* path, fuse_file_info* info) {
  if ((fcntl(descriptor_of(info), F_GETFL) & O_ACCMODE) == O_RDONLY) return 0;
  if (path != nullptr) forget(path);
  const std::lock_guard lock(files_mutex);
  return send_writes(file_of(info));
}

int release_file(const char* path, fuse_file_info* info) {
  flush_file(path, info);
  const std::lock_guard lock(files_mutex);
  if (--file_of(info).handles == 0) open_files.erase(attributes_of(info).st_ino);
  return status_of(close(descriptor_of(info)));
}

int truncate_file(const char* path, off_t size, fuse_file_info* /*info*/) {
  Stat attributes{};
  if (stat(on_server(path).c_str(), &attributes) != 0) return -errno;
  const std::lock_guard lock(files_mutex);
  if (const auto file = open_files.find(attributes.st_ino); file != open_files.end()) {
    send_writes(file->second);
    file->second.size = size;
  }
  return after_setting(path, truncate(on_server(path).c_str(), size));
}

/// When a reply is lost, the client asks again, and the server finds the name taken.
int make_link(const char* from, const char* to) {
  const int status = after_naming(to, link(on_server(from).c_str(), on_server(to).c_str()));
  forget(from);
  const bool is_lost =
      status == 0 && settings.lost_replies > 0 && ++links_made % settings.lost_replies == 0;
  return is_lost ? -EEXIST : status;
}

int rename_file(const char* from, const char* to, unsigned flags) {
  if (flags != 0) return -EINVAL;
  const int status = after_naming(to, rename(on_server(from).c_str(), on_server(to).c_str()));
  if (status != 0) return status;
  folders.erase(from);
  folders.erase(to);
  return after_naming(from, 0);
}

fuse_operations operations() {
  fuse_operations table{};
  table.init = start;
  table.getattr = get_attributes;
  table.readlink = read_link;
  table.opendir = open_folder;
  table.readdir = list_folder;
  table.create = create_file;
  table.open = open_file;
  table.read = read_file;
  table.write = write_file;
  table.flush = flush_file;
  table.fsync = [](const char* path, int, fuse_file_info* info) { return flush_file(path, info); };
  table.release = release_file;
  table.truncate = truncate_file;
  table.link = make_link;
  table.rename = rename_file;
  table.symlink = [](const char* target, const char* path) {
    return after_naming(path, symlink(target, on_server(path).c_str()));
  };
  table.mkdir = [](const char* path, mode_t mode) {
    folders.erase(path);
    return after_naming(path, mkdir(on_server(path).c_str(), mode));
  };
  table.unlink = [](const char* path) {
    return after_naming(path, unlink(on_server(path).c_str()));
  };
  table.rmdir = [](const char* path) { return after_naming(path, rmdir(on_server(path).c_str())); };
  table.chmod = [](const char* path, mode_t mode, fuse_file_info*) {
    return after_setting(path, chmod(on_server(path).c_str(), mode));
  };
  table.chown = [](const char* path, uid_t user, gid_t group, fuse_file_info*) {
    return after_setting(path, lchown(on_server(path).c_str(), user, group));
  };
  table.utimens = [](const char* path, const timespec* times, fuse_file_info*) {
    return after_setting(path,
                         utimensat(AT_FDCWD, on_server(path).c_str(), times, AT_SYMLINK_NOFOLLOW));
  };
  table.statfs = [](const char*, struct statvfs* space) { return status_of(statvfs(".", space)); };
  return table;
}

}  // namespace

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments, arguments + count);
  if (words.size() != 7) {
    std::fputs("usage: nfs_client SERVER MOUNT CACHE_MS WRITE_MS LOST_REPLIES fresh|stale\n",
               stderr);
    return 2;
  }
  const auto number = [&](std::size_t at) { return std::strtol(words[at].c_str(), nullptr, 10); };
  settings = {.server = open(words[1].c_str(), O_RDONLY | O_DIRECTORY),
              .cache_time = std::chrono::milliseconds(number(3)),
              .write_delay = std::chrono::milliseconds(number(4)),
              .lost_replies = number(5),
              .opening_refreshes_folder = words[6] == "fresh"};
  if (settings.server < 0) {
    std::perror(words[1].c_str());
    return 1;
  }
  std::string one_thread = "-s";
  std::string options = "-oallow_other";
  std::vector<char*> for_fuse{arguments[0], one_thread.data(), options.data(), arguments[2]};
  const auto table = operations();
  // The thread that sends delayed writes never ends, so no destructor may run.
  std::_Exit(fuse_main(static_cast<int>(for_fuse.size()), for_fuse.data(), &table, nullptr));
}
