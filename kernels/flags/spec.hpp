// The types of the workload table (flags/workloads.cpp). The launcher compiles this folder too, to
// check a job's options before it submits, so the folder uses only the standard library.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "flags/options.hpp"

namespace hpclaunch::workload {

/// By long name, without dashes.
using FlagValues = std::map<std::string, std::string>;

struct FlagProblem {
  std::string flag;
  std::string message;  ///< Says what to write instead.
};
using FlagProblems = std::vector<FlagProblem>;

struct Flag {
  const char* name;
  char letter;  ///< nccl-tests' short flag, or 0.
  const char* value_name;
  const char* default_value;  ///< Null when there is none.
  const char* help;
  /// Throws `BadValue`.
  void (*read)(std::string_view text, Options& options);
};

enum class Better { higher, lower };

/// Which runs report a metric. `by_size` is every run, and also each size, as `busbw@64KiB`.
enum class Reported { always, by_size, in_soaks };

/// A name means the same in every workload that has it.
struct MetricSpec {
  const char* name;
  const char* unit;
  Better better;
  Reported reported = Reported::always;
  /// 1 for the workload's main metric, and 2 for others that a one-line summary shows. Else 0.
  int headline_rank = 0;
  /// What that summary writes before the value.
  const char* headline_label = "";
};

struct WorkloadSpec {
  const char* name;
  /// In the order in which they are read and listed. The table adds those of every workload.
  std::vector<Flag> flags;
  std::vector<MetricSpec> metrics;
  /// Runs after all flags are read, to apply the defaults and rules that span several of them.
  void (*finish_options)(Options& options, const FlagValues& given, FlagProblems& problems);
  /// What to write in place of another program's flag, by that flag: `-g`.
  std::map<std::string, std::string> advice_for_flag{};
  /// Whether a run with these options can report the metric. Null when flags make no difference.
  bool (*can_report)(const MetricSpec& metric, const Options& options) = nullptr;
  /// False when NCCL carries only the program's own messages.
  bool measures_nccl = true;
  bool uses_cublas = false;
};

}  // namespace hpclaunch::workload
