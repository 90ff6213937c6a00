// A suite, checked against a cluster and turned into batch scripts.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "hpclaunch/suite.hpp"

namespace hpclaunch {

struct PlanData;

/// Immutable, and cheap to copy.
class Plan {
 public:
  [[nodiscard]] const std::string& name() const;
  /// The jobs, with all defaults filled in. The counts, `walltime`, `account` and `partition` are
  /// what Slurm is asked for, even where an `sbatch` entry or a `#SBATCH` line sets them.
  [[nodiscard]] const std::vector<Job>& jobs() const;
  /// The warnings from the cluster file, the suite file and planning.
  [[nodiscard]] const std::vector<Diagnostic>& warnings() const;
  /// As `Suite::secret_names`.
  [[nodiscard]] const std::set<std::string>& secret_names() const;

 private:
  friend struct PlanData;
  explicit Plan(std::shared_ptr<const PlanData> data) : data_(std::move(data)) {}

  std::shared_ptr<const PlanData> data_;
};

/// Checks every job, whether it came from a file or from C++. Needs no connection. Throws
/// `InputError` with all the mistakes.
Plan make_plan(const Suite& suite, const Cluster& cluster);

/// A plan with the suite's name and warnings, and no job: for a selection that left nothing to run.
Plan empty_plan(const Suite& suite);

/// A script that plain `sbatch` takes, any number of times.
struct RenderedScript {
  std::string job{};
  /// Safe as a file name, and different for each job.
  std::string file_name{};
  std::string text{};
};

/// Throws `InputError` when an sbatch option holds a line break, which `#SBATCH` cannot carry.
std::vector<RenderedScript> render(const Plan& plan);

/// For people: each job's values with where they came from, and the node-hours asked for.
std::string explain(const Plan& plan);

/// The `render` document of docs/cli.md.
std::string to_json(const Plan& plan);

}  // namespace hpclaunch
