// A run's history, and accepting its values as new baselines.
#include "base/layout.hpp"
#include "history/baselines.hpp"
#include "history/queries.hpp"
#include "run/run_impl.hpp"
#include "shell/reconnect.hpp"

namespace hpclaunch {
namespace {

history::RunRecord current_record(run::Driver& driver, const std::stop_token& stop) {
  driver.bound(stop);
  shell::retry_on_disconnect(driver.remote(), shell::brief_timeout, stop,
                             [&] { driver.read_files(); });
  return history::record_of(driver.state(), driver.folder());
}

history::Archive archive_of(run::Driver& driver, const std::stop_token& stop) {
  return {driver.remote(), driver.cluster(), {stop, history::ignore_unreadable}};
}

}  // namespace

History Run::history(const std::stop_token& stop) {
  auto archive = archive_of(impl_->driver, stop);
  return history::history_until(current_record(impl_->driver, stop), archive);
}

std::vector<std::string> Run::accept(const std::vector<std::string>& jobs,
                                     const std::stop_token& stop) {
  for (const auto& job : jobs) static_cast<void>(impl_->index_of(job));
  const auto record = current_record(impl_->driver, stop);
  const auto acceptance = history::acceptance_of(record, impl_->driver.folder().plan(), jobs);
  archive_of(impl_->driver, stop).publish(record.folder, acceptance);
  std::vector<std::string> accepted;
  accepted.reserve(acceptance.jobs.size());
  for (const auto& job : text::in_natural_order(acceptance.jobs)) accepted.push_back(job.first);
  return accepted;
}

}  // namespace hpclaunch
