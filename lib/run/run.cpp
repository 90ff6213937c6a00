#include <fmt/format.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/diagnostics.hpp"
#include "run/full_disk.hpp"
#include "run/run_impl.hpp"
#include "shell/reconnect.hpp"
#include "store/view.hpp"

namespace hpclaunch {
namespace {

using namespace std::chrono_literals;
using shell::brief_timeout;
using std::chrono::steady_clock;

/// Follows another user's run, and throws when going on would need its owner.
class OwnerCheck {
 public:
  OwnerCheck(const run::Driver& driver, bool must_act) : driver_(driver), must_act_(must_act) {}

  void after_step(const run::Actions& actions) {
    const auto owner = driver_.state().other_owner();
    if (owner.empty() || driver_.state().open == 0) return;
    if (actions.held_back == 0 || actions.in_flight > 0) moved_at_ = steady_clock::now();
    // The owner's launcher, if one is running, submits a ready job within `timeout`.
    const auto& cluster = driver_.cluster();
    const auto timeout = std::max(cluster.poll_interval, cluster.min_poll_interval) + 5s;
    if (!must_act_ && steady_clock::now() < moved_at_ + timeout) return;
    throw ClusterError(fmt::format(
        "run {0} belongs to {1}, and only {1} can submit or cancel its jobs; {2}",
        in_quotes(driver_.folder().plan().run), owner,
        must_act_ ? "follow it with wait, and no --fail-fast, --deadline or --max-pending"
                  : fmt::format("run wait as {} to submit the rest", owner)));
  }

 private:
  const run::Driver& driver_;
  bool must_act_;
  store::Time moved_at_ = steady_clock::now();
};

void notify(const WaitOptions& options, std::string message) {
  if (options.on_event) options.on_event({.message = std::move(message)});
}

/// Says once that a query has begun to fail, and once that it works again.
void announce_failure(const WaitOptions& options, const char* what, const store::Query& query,
                      bool& known) {
  if (!options.on_event || known == !query.failure.empty()) return;
  known = !known;
  notify(options, known ? fmt::format("{} does not answer ({}); asking again", what, query.failure)
                        : fmt::format("{} answers again", what));
}

}  // namespace

run::Policy Run::Impl::read_only_policy() const {
  const auto& cluster = driver.cluster();
  return {.submits = false,
          .cancels = false,
          .poll_interval = cluster.poll_interval,
          .min_poll_interval = cluster.min_poll_interval,
          .file_delay = cluster.file_delay,
          .max_jobs = cluster.max_jobs};
}

bool Run::Impl::is_finished() const { return driver.state().open == 0; }

bool Run::Impl::turns_out_finished(const std::stop_token& stop) {
  const auto& state = driver.state();
  loop(read_only_policy(), {.stop = stop}, [&](const run::Actions& actions) {
    const auto goes_on = [&](const store::JobState& job) {
      return job.row() != nullptr && job.row()->is_active() && job.end() == nullptr;
    };
    return is_finished() || (!actions.changes_anything() &&
                             (actions.in_doubt > 0 || actions.held_back > 0 ||
                              std::any_of(state.jobs.begin(), state.jobs.end(), goes_on)));
  });
  return is_finished();
}

std::size_t Run::Impl::index_of(const std::string& job) {
  const auto& jobs = driver.folder().plan().jobs;
  if (place_of.empty()) {
    for (std::size_t i = 0; i < jobs.size(); ++i) place_of.emplace(jobs[i].name, i);
  }
  if (const auto found = place_of.find(job); found != place_of.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(jobs.size());
  for (const auto& planned : jobs) names.push_back(planned.name);
  throw InputError(fmt::format("run {} has no job {}; {}", in_quotes(driver.folder().plan().run),
                               in_quotes(job), text::suggest(job, names)));
}

void Run::Impl::announce_changes(const EventHandler& on_event) {
  if (!on_event) return;
  static const std::string final_mark = "final";
  announced.resize(driver.state().jobs.size());
  for (const auto i : driver.take_changed()) {
    if (announced[i] == final_mark) continue;
    auto job = store::job_report(driver.state(), driver.folder(), i);
    const auto& now = job.outcome();
    auto summary = is_final(now.verdict)
                       ? final_mark
                       : fmt::format("{} {} {} {} {}", job.attempts.size(), to_string(now.verdict),
                                     now.job_id, now.nodes.size(), now.reason);
    if (summary == announced[i]) continue;
    announced[i] = std::move(summary);
    on_event({Event::Kind::job, i, std::move(job)});
  }
}

bool Run::Impl::loop(const run::Policy& policy, const WaitOptions& options,
                     const std::function<bool(const run::Actions&)>& done,
                     std::optional<store::Time> limit) {
  const auto& cluster = driver.cluster();
  const auto& state = driver.state();
  const auto is_over = [&] {
    return options.stop.stop_requested() || (limit && steady_clock::now() >= *limit);
  };
  driver.bound(options.stop, limit);
  provisional.clear();
  // Past the deadline, stop waiting for the cluster, even though the jobs cannot be cancelled.
  const auto is_too_late = [&] {
    return policy.deadline && steady_clock::now() > *policy.deadline + 10s;
  };
  shell::BackOff back_off;
  run::SpaceWait space(cluster.reconnect_for, options.stop, options.on_event);
  while (!is_over()) {
    try {
      const auto actions = driver.step(policy);
      if (back_off.is_failing()) notify(options, "contact is back");
      back_off.reset();
      space.end();
      announce_changes(options.on_event);
      announce_failure(options, "Slurm's controller", state.queue, queue_fails);
      announce_failure(options, "Slurm's accounting", state.accounting, accounting_fails);
      if (done(actions)) return true;
      if (!state.queue.failure.empty() &&
          steady_clock::now() > state.queue.failing_since + cluster.reconnect_for) {
        throw ClusterError(fmt::format("cluster {}: {}", cluster.name, state.queue.failure));
      }
      if (!actions.changes_anything() && !actions.ask_queue && actions.ask_accounting.empty())
        driver.await(actions);
    } catch (const shell::RunDirFull& full) {
      driver.rescan_all_files();
      if (is_over()) break;
      if (limit || is_too_late() || !space.pause(full)) throw;
    } catch (const shell::LostContact& lost) {
      driver.rescan_all_files();
      if (is_over()) break;
      if (!back_off.is_failing())
        notify(options, fmt::format("lost contact with {}; trying again", lost.what()));
      auto timeout = cluster.reconnect_for;
      if (limit)
        timeout = std::min(
            timeout, std::chrono::ceil<std::chrono::milliseconds>(*limit - steady_clock::now()));
      if (is_too_late() || !back_off.pause(timeout, options.stop)) {
        if (limit) break;
        throw;
      }
    }
  }
  return false;
}

bool Run::Impl::cancel(const std::vector<std::size_t>& jobs, const StopOrder& order,
                       const WaitOptions& options, std::chrono::milliseconds time_to_confirm) {
  const auto start = steady_clock::now();
  const auto time_to_order = std::max<std::chrono::milliseconds>(time_to_confirm, 5s);
  driver.bound(options.stop, start + time_to_order);
  shell::retry_on_disconnect(driver.remote(), time_to_order, options.stop,
                             [&] { driver.stop_jobs(jobs, order); });

  auto cancelling = read_only_policy();
  cancelling.cancels = true;
  cancelling.min_poll_interval = 0s;
  const auto confirmed = [&](const run::Actions& actions) {
    const auto is_over = [&](std::size_t job) {
      return driver.state().jobs[job].outcome.has_value();
    };
    return !actions.changes_anything() &&
           (jobs.empty() ? is_finished() : std::all_of(jobs.begin(), jobs.end(), is_over));
  };
  return loop(cancelling, options, confirmed, start + time_to_confirm);
}

void Run::Impl::drive(const WaitOptions& options, bool chains,
                      const std::function<bool(const run::Actions&)>& done) {
  auto driving = read_only_policy();
  driving.submits = driving.cancels = true;
  driving.chains = chains;
  driving.fail_fast = options.fail_fast;
  driving.max_pending = options.max_pending;
  if (options.deadline) {
    driving.deadline = steady_clock::now() + (driver.folder().plan().created + *options.deadline -
                                              std::chrono::system_clock::now());
  }
  const auto show_open_jobs_as = [&](Verdict verdict, const std::string& reason) {
    for (std::size_t i = 0; i < driver.state().jobs.size(); ++i) {
      if (driver.state().jobs[i].outcome) continue;
      auto& outcome = provisional[i] =
          store::job_report(driver.state(), driver.folder(), i).outcome();
      outcome.verdict = verdict;
      outcome.reason = reason;
    }
  };
  OwnerCheck owner_check(driver,
                         chains || options.fail_fast || options.deadline || options.max_pending);
  const auto checked_done = [&](const run::Actions& actions) {
    owner_check.after_step(actions);
    return done(actions);
  };
  try {
    if (loop(driving, options, checked_done)) {
      const auto timeout = driver.cluster().reconnect_for;
      run::SpaceWait(timeout, options.stop, options.on_event).retry([&] {
        shell::retry_on_disconnect(driver.remote(), timeout, options.stop,
                                   [&] { driver.release(); });
      });
    } else if (options.cancel_on_stop && driver.state().other_owner().empty()) {
      // CI systems kill soon after they signal, and the caller still has reports to write.
      const StopOrder order{Verdict::cancelled, "the launcher was interrupted"};
      if (!cancel({}, order, {.on_event = options.on_event}, 1500ms)) {
        show_open_jobs_as(order.verdict,
                          order.reason + "; Slurm has not yet confirmed the cancellation");
      }
    }
  } catch (const ClusterError& error) {
    show_open_jobs_as(Verdict::error,
                      "no verdict: " + text::one_line(text::split(error.what(), '\n').front()));
    if (dynamic_cast<const shell::RunDirFull*>(&error) != nullptr) {
      for (auto& [index, outcome] : provisional) {
        outcome.cause = "run-dir-full";
        outcome.owner = Owner::site;
      }
    }
    throw;
  }
}

Run::Run(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() = default;

const std::string& Run::name() const { return impl_->driver.folder().plan().run; }
bool Run::resumed() const { return impl_->resumed; }

Report Run::report() const {
  auto report = store::run_report(impl_->driver.state(), impl_->driver.folder());
  for (const auto& [index, outcome] : impl_->provisional) {
    auto& last = report.jobs[index].attempts.back();
    const auto log = last.log;
    last = outcome;
    last.log = log;
  }
  return report;
}

Report Run::submit(const WaitOptions& options) {
  std::size_t held_back = 0;
  std::size_t unmet = 0;
  impl_->drive(options, true, [&](const run::Actions& actions) {
    held_back = actions.held_back;
    unmet = actions.unmet;
    const bool knows_queue = held_back == 0 || impl_->driver.state().queue.answered_at;
    return !actions.changes_anything() && actions.in_doubt == 0 && knows_queue &&
           (held_back == 0 || !actions.ask_queue);
  });
  if (held_back > 0) {
    notify(options,
           fmt::format("{} must wait for room in the queue, and only a later wait submits them",
                       text::count_of(static_cast<std::int64_t>(held_back), "job")));
  }
  if (unmet > 0) {
    notify(
        options,
        fmt::format(
            "{} must wait for a verdict that Slurm cannot give, and only a later wait submits them",
            text::count_of(static_cast<std::int64_t>(unmet), "job")));
  }
  return report();
}

Report Run::wait(const WaitOptions& options) {
  bool swept = false;
  impl_->drive(options, false, [&](const run::Actions& actions) {
    if (!impl_->is_finished() || actions.changes_anything()) return false;
    // A repeated submission may have left a duplicate job in the queue, so look once more.
    const auto& jobs = impl_->driver.state().jobs;
    const auto repeated = [](const store::JobState& job) {
      return job.files.intents > 1 || job.attempt > 1;
    };
    if (swept || impl_->driver.cluster().min_poll_interval > 0s ||
        std::none_of(jobs.begin(), jobs.end(), repeated))
      return true;
    impl_->driver.ask_queue();
    swept = true;
    return false;
  });
  return report();
}

Report Run::status(const std::stop_token& stop) {
  auto& driver = impl_->driver;
  auto looking = impl_->read_only_policy();
  driver.bound(stop);
  impl_->provisional.clear();
  shell::retry_on_disconnect(driver.remote(), shell::brief_timeout, stop, [&] {
    driver.rescan_all_files();
    auto actions = driver.step(looking);
    if (!actions.ask_queue && !impl_->is_finished()) driver.ask_queue();
    if (!driver.state().queue.failure.empty()) {
      throw ClusterError(
          fmt::format("cluster {}: {}", driver.cluster().name, driver.state().queue.failure));
    }
    looking.min_poll_interval = 1h;
    do {
      actions = driver.step(looking);
    } while (actions.changes_anything() || !actions.ask_accounting.empty());
    // `wait` would give late files time to arrive. `status` judges a job that Slurm has forgotten
    // by what is there now.
    const bool may_be_hidden = !driver.state().other_owner().empty();
    std::erase_if(actions.late, [&](std::size_t index) {
      const auto& job = driver.state().jobs[index];
      return job.row() != nullptr ||
             (driver.state().has_accounting && job.lacks_accounted_steps()) ||
             (may_be_hidden && !job.has_known_end());
    });
    if (actions.late.empty()) return;
    for (auto& [index, stored] : driver.judge(actions.late))
      impl_->provisional[index] = std::move(stored.outcome);
  });
  return report();
}

Report Run::cancel(const std::vector<std::string>& jobs, const std::stop_token& stop) {
  std::vector<std::size_t> indices;
  indices.reserve(jobs.size());
  for (const auto& job : jobs) indices.push_back(impl_->index_of(job));
  if (!impl_->cancel(indices, {Verdict::cancelled, "cancelled on request"}, {.stop = stop}, 60s) &&
      !stop.stop_requested()) {
    throw ClusterError(
        fmt::format("Slurm did not confirm the cancellation within a minute. No job of it will "
                    "start; cancel again to stop those that run. {}",
                    impl_->driver.state().queue.failure));
  }
  return report();
}

void Run::read_log(const std::string& job, const std::function<void(std::string_view)>& sink,
                   const LogOptions& options) {
  auto& driver = impl_->driver;
  const auto index = impl_->index_of(job);
  const auto attempts = [&] {
    return store::job_report(driver.state(), driver.folder(), index).attempts;
  };
  std::string path;
  std::uint64_t offset = 0;
  const auto drain = [&] {
    if (path.empty()) return;
    driver.read_file(path, offset, [&](std::string_view piece) {
      offset += piece.size();
      sink(piece);
    });
  };
  // True when the log is complete. A retry's log follows the one before it.
  const auto catch_up = [&] {
    const auto known = attempts();
    const auto number = options.attempt.value_or(static_cast<int>(known.size()));
    if (number < 1 || number > std::ssize(known)) {
      throw InputError(fmt::format("job {} has had {}; choose one from 1", in_quotes(job),
                                   text::count_of(std::ssize(known), "attempt")));
    }
    const auto& attempt = known[number - 1];
    if (attempt.log != path) {
      drain();
      path = attempt.log;
      offset = 0;
    }
    drain();
    return is_final(attempt.verdict);
  };

  driver.bound(options.stop);
  shell::retry_on_disconnect(driver.remote(), shell::brief_timeout, options.stop,
                             [&] { driver.read_files(); });
  if (driver.state().pruned) {
    throw InputError(fmt::format(
        "run {} was pruned, so its logs are gone; its report keeps the end of each failed log",
        in_quotes(name())));
  }
  if (!options.follow) {
    shell::retry_on_disconnect(driver.remote(), shell::brief_timeout, options.stop, catch_up);
    return;
  }
  auto following = impl_->read_only_policy();
  following.longest_sleep = 500ms;
  impl_->loop(following, {.stop = options.stop},
              [&](const run::Actions& /*actions*/) { return catch_up(); });
}

}  // namespace hpclaunch
