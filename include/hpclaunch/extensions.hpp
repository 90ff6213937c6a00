// Extensions that a site can add to a `Cluster` from C++: rules for jobs, and readers of metrics.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "hpclaunch/job.hpp"

namespace hpclaunch {

/// Checks or rewrites a job. `make_plan` calls it once for each job, after the cluster's `defaults`
/// and before the built-in defaults and checks. To refuse the job, throw `InputError` with the
/// reason and the fix: it is reported at the job's place in its file, along with all other
/// mistakes.
using Rule = std::function<void(Job& job)>;

/// Reads metrics from the log of a job whose `reader` names it. It is called on the thread that
/// follows the run. An exception from it fails the job, with its message as the reason. Its metrics
/// count as speeds: a missed `expect` on one gives `slow`.
class MetricReader {
 public:
  virtual ~MetricReader() = default;

  /// Gets each line that is not empty, in order, without its line break, NULs and colour codes. The
  /// line is valid UTF-8: any other byte is read as Latin-1.
  virtual void read_line(std::string_view line) = 0;
  /// Called once, after the last line. A value that is not finite fails the job.
  virtual std::map<std::string, double> finish() = 0;
};

/// Factories by the name that a job's `reader` gives. Each call makes a new reader.
using MetricReaders = std::map<std::string, std::function<std::unique_ptr<MetricReader>()>>;

}  // namespace hpclaunch
