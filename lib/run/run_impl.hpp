// The inside of a `Run`: the loop around the driver's steps.
#pragma once

#include <functional>
#include <map>

#include "hpclaunch/run.hpp"
#include "run/driver.hpp"

namespace hpclaunch {

struct Run::Impl {
  Impl(run::Driver run_driver, bool existed) : driver(std::move(run_driver)), resumed(existed) {}

  /// The cluster's intervals and limits, for a launcher that neither submits nor cancels.
  [[nodiscard]] run::Policy read_only_policy() const;
  /// Steps until `done` says so, reconnecting as needed. False when stopped or out of time first.
  bool loop(const run::Policy& policy, const WaitOptions& options,
            const std::function<bool(const run::Actions&)>& done,
            std::optional<store::Time> limit = std::nullopt);
  /// `submit` and `wait`.
  void drive(const WaitOptions& options, bool chains,
             const std::function<bool(const run::Actions&)>& done);
  /// False when Slurm had not confirmed it by the time given.
  bool cancel(const std::vector<std::size_t>& jobs, const StopOrder& order,
              const WaitOptions& options, std::chrono::milliseconds time_to_confirm);
  /// Brings the state up to date, and says whether every job had already ended.
  bool turns_out_finished(const std::stop_token& stop);
  void announce_changes(const EventHandler& on_event);
  [[nodiscard]] bool is_finished() const;
  [[nodiscard]] std::size_t index_of(const std::string& job);

  run::Driver driver;
  bool resumed;
  /// Verdicts to show for jobs that have none in the run folder yet.
  std::map<std::size_t, Outcome> provisional;
  /// Each job's place in the plan, filled in when first needed.
  std::map<std::string, std::size_t> place_of;
  /// What the handler was last told of each job.
  std::vector<std::string> announced;
  /// Whether the handler was last told that squeue, or sacct, fails.
  bool queue_fails = false;
  bool accounting_fails = false;
};

}  // namespace hpclaunch
