// What history needs of one run, and its cache: the run folder's `summary` file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hpclaunch/history.hpp"
#include "run/state.hpp"

namespace hpclaunch::history {

/// Node lists are in Slurm's short form.
struct Try {
  Verdict verdict = Verdict::pending;
  std::string nodes{};
  std::string suspects{};
};

struct JobDigest {
  std::string shape{};
  /// Never empty. The last decides.
  std::vector<Try> tries{};
  /// The folder of the last one.
  int attempt = 1;
  /// Neither a drill nor emulated.
  bool is_real = true;
  /// Those of one size only where they had a limit.
  std::map<std::string, double> metrics{};
  std::map<std::string, Baseline> baselines{};
  /// The metrics for which the run's plan holds a track.
  std::vector<std::string> tracked{};

  [[nodiscard]] Verdict verdict() const { return tries.back().verdict; }
  /// It has a place in the job's history.
  [[nodiscard]] bool counts() const { return is_real && is_final(verdict()); }
};

struct Digest {
  /// Its name in `run_dir`.
  std::string folder{};
  std::string token{};
  RunSummary summary{};
  /// When its last job ended.
  std::int64_t ended_ms = 0;
  /// By name. It may hold only those that were asked for.
  std::map<std::string, JobDigest> jobs{};

  /// Null unless it has the job on this cluster and in this shape.
  [[nodiscard]] const JobDigest* find(const std::string& job, const std::string& cluster,
                                      const std::string& shape) const;
};

/// Jobs that will never be submitted get their verdicts here.
Digest digest_of(run::RunState state, const store::RunFolder& folder);

std::string encode_digest(const Digest& digest);
/// From the file's first line, its last, and any of those between. No value when they are damaged
/// or of another release.
std::optional<Digest> decode_digest(const std::vector<std::string_view>& lines);
/// How the job's line begins.
std::string line_start_for(const std::string& job);

/// Figures that are the baseline from a time on.
struct Acceptance {
  struct Figures {
    std::string shape{};
    std::map<std::string, double> metrics{};
  };

  /// Of the run whose figures they are.
  std::string token{};
  std::string suite{};
  std::string cluster{};
  std::int64_t time_ms = 0;
  std::map<std::string, Figures> jobs{};
};

std::string encode_acceptance(const Acceptance& acceptance);
/// Throws `ClusterError` when the file is damaged.
Acceptance decode_acceptance(const std::string& text, const std::string& path);

}  // namespace hpclaunch::history
