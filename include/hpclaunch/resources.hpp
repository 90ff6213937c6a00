// The value types that a job is made of. Each `parse` takes what a suite file takes, and throws
// `InputError` with the accepted forms.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpclaunch {

/// A time limit. Never zero, which Slurm would read as no limit.
class Walltime {
 public:
  /// Throws `InputError` unless the limit is between a second and a year.
  explicit Walltime(std::chrono::seconds limit);
  static Walltime unlimited() { return {}; }
  /// Slurm's six forms with Slurm's meaning, `90s`, `15m`, `1h30m`, `2d`, or `unlimited`.
  static Walltime parse(std::string_view text);

  /// No value when unlimited.
  [[nodiscard]] std::optional<std::chrono::seconds> limit() const;
  /// As sbatch takes it: `[D-]HH:MM:SS` or `UNLIMITED`.
  [[nodiscard]] std::string to_string() const;

  /// An unlimited walltime is greater than any other.
  friend std::strong_ordering operator<=>(const Walltime& a, const Walltime& b) {
    return a.limit_ <=> b.limit_;
  }
  friend bool operator==(const Walltime&, const Walltime&) = default;

 private:
  Walltime() = default;

  std::chrono::seconds limit_ = std::chrono::seconds::max();
};

/// Memory on each node.
struct Memory {
  /// 0 asks for all that the node has.
  std::int64_t mebibytes = 0;

  /// `512M`, `64G`, `1.5TiB`, a bare number of mebibytes, or `all`.
  static Memory parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Memory&, const Memory&) = default;
};

/// Node names, in the order given.
struct HostList {
  std::vector<std::string> names{};

  /// Slurm's syntax: `gpu[01-04,07],login1`. At most 100,000 names.
  static HostList parse(std::string_view text);
  /// Slurm's syntax, with runs of numbers folded.
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const HostList&, const HostList&) = default;
};

/// A folder of the node that is visible inside the job's container.
struct Mount {
  std::string source{};
  /// Empty means the same path as `source`.
  std::string target{};
  /// Such as `ro`.
  std::vector<std::string> flags{};

  /// `SOURCE[:TARGET[:FLAG+FLAG]]`.
  static Mount parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Mount&, const Mount&) = default;
};

struct Container {
  /// `registry/name:tag`, `registry#name:tag`, or a file that starts with `/` or `.`.
  std::string image{};

  friend bool operator==(const Container&, const Container&) = default;
};

}  // namespace hpclaunch
