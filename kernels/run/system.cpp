#include "run/system.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace hpclaunch::workload {
namespace {

bool write_through(const std::string& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return false;
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* buffer = nullptr;
  const int length = vasprintf(&buffer, pattern, arguments);
  va_end(arguments);
  if (length < 0) throw std::bad_alloc();
  std::string text(buffer, length);
  std::free(buffer);
  return text;
}

std::string rounded_size(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return format("%.*f %s", unit == 0 ? 0 : 1, amount, units[unit]);
}

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

std::string line_after(const std::string& text, const std::string& label) {
  const size_t found = text.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

std::optional<uint64_t> number_after(const std::string& text, const std::string& label) {
  const std::string rest = line_after(text, label);
  const size_t start = rest.find_first_not_of(" \t");
  uint64_t number = 0;
  if (start == std::string::npos ||
      std::from_chars(rest.data() + start, rest.data() + rest.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::string pack_texts(const std::vector<std::string>& texts) {
  std::string packed;
  for (const std::string& text : texts) packed.append(format("%zu:", text.size())).append(text);
  return packed;
}

std::vector<std::string> unpack_texts(const std::string& packed) {
  std::vector<std::string> texts;
  const char* const end = packed.data() + packed.size();
  for (const char* next = packed.data(); next != end; next += texts.back().size()) {
    size_t length = 0;
    const auto [colon, error] = std::from_chars(next, end, length);
    if (error != std::errc() || length >= static_cast<size_t>(end - colon) || *colon != ':')
      return {};
    next = colon + 1;
    texts.emplace_back(next, length);
  }
  return texts;
}

std::string read_text(const std::string& path) {
  std::string text;
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return text;
  std::array<char, 4096> piece{};
  while (const size_t length = std::fread(piece.data(), 1, piece.size(), file)) {
    text.append(piece.data(), length);
  }
  std::fclose(file);
  return text;
}

bool is_special_file(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

bool write_whole(const std::string& path, const std::string& text) {
  if (is_special_file(path)) return write_through(path, text);
  // Ranks in containers with their own PID namespaces can have the same host name and process id,
  // so the draft is named for its file too.
  const std::string draft =
      format("%s/.draft-%s-%d-%.64s", folder_of(path).c_str(), host_name().c_str(), getpid(),
             path.substr(path.rfind('/') + 1).c_str());
  if (write_through(draft, text) && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  return false;
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder)) names.emplace_back(entry->d_name);
  closedir(folder);
  return names;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

std::string last_error() { return std::strerror(errno); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

double monotonic_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

void sleep_seconds(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  timespec left{whole, static_cast<long>((seconds - static_cast<double>(whole)) * 1e9)};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) {
  }
}

}  // namespace hpclaunch::workload
