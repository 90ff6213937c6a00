#include "run/test_files.hpp"

#include <filesystem>

#include "base/strings.hpp"
#include "embedded/store_test_files.hpp"

namespace hpclaunch::run {

void read_test_files(
    Driver& driver, std::size_t job, const std::stop_token& stop,
    const std::function<void(const std::string& name, const std::string& xml)>& sink) {
  const auto& state = driver.state().jobs[job];
  const auto attempt =
      std::filesystem::path(driver.folder().log_path({job, state.attempt})).parent_path();
  const auto folder =
      attempt.string() +
      store::restart_suffix(state.outcome ? state.outcome->requeues : state.restarts()) +
      "/results";
  for (std::size_t read = 0;;) {
    auto program = driver.folder().program();
    program.use(embedded::store_test_files);
    program.call({"send_test_files", folder, std::to_string(read)});
    const auto reply = driver.remote().run(program, stop, std::chrono::minutes(5));
    for (const auto& record : reply.records()) {
      if (record.front() != "test-file") continue;
      sink(record.at(2), record.at(1));
      ++read;
    }
    if (reply.find("more") == nullptr) return;
  }
}

bool was_screened(const Driver& driver, std::size_t job, std::string_view name) {
  const auto& end = driver.state().jobs[job].files.end;
  return end && end->kept_test_files && text::lower(name).ends_with(".xml");
}

}  // namespace hpclaunch::run
