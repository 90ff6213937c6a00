// Small helpers over libc: text, files, the environment and time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hpclaunch::workload {

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...);

/// For people: `1.5 GiB`.
std::string rounded_size(uint64_t bytes);

bool contains(const std::string& text, const std::string& part);
std::string lower_case(std::string text);

/// The rest of the line after the first `label`, or nothing.
std::string line_after(const std::string& text, const std::string& label);

/// The number that follows the first `label` and any blanks.
std::optional<uint64_t> number_after(const std::string& text, const std::string& label);

/// Joins texts of any bytes into one, and splits it again. A damaged text unpacks to an empty list.
std::string pack_texts(const std::vector<std::string>& texts);
std::vector<std::string> unpack_texts(const std::string& packed);

/// Empty when the file cannot be read.
std::string read_text(const std::string& path);

/// A reader sees the old file or all of the new one. A path that is no plain file, such as
/// /dev/stdout, is written through instead. On failure, `last_error` says why.
bool write_whole(const std::string& path, const std::string& text);

/// Whether the path exists as something other than a plain file.
bool is_special_file(const std::string& path);

/// Opens the folder afresh, which makes NFS ask the server.
std::vector<std::string> list_folder(const std::string& path);

std::string folder_of(const std::string& path);

/// errno, in words.
std::string last_error();

/// Empty when unset.
std::string environment(const char* name);

std::string host_name();
double monotonic_seconds();
void sleep_seconds(double seconds);

/// Tests the condition ten times a second, for no longer than `seconds`.
template <typename Condition>
void wait_until(const Condition& condition, double seconds) {
  const double deadline = monotonic_seconds() + seconds;
  while (!condition() && monotonic_seconds() < deadline) sleep_seconds(0.1);
}

}  // namespace hpclaunch::workload
