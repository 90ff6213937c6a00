// Artifacts in memory, for the reports that take them in.
#include <map>

#include "base/strings.hpp"
#include "run/run_impl.hpp"
#include "run/test_files.hpp"
#include "shell/reconnect.hpp"
#include "verdict/junit_reader.hpp"

namespace hpclaunch {
namespace {

std::string read_start(run::Driver& driver, const std::string& path) {
  constexpr std::size_t largest = 64 << 20;
  struct Enough {};
  std::string content;
  try {
    driver.read_file(path, 0, [&](std::string_view piece) {
      if (content.append(piece).size() >= largest) throw Enough{};
    });
  } catch (const Enough&) {
    content.resize(largest);
  }
  return content;
}

}  // namespace

std::vector<Artifact> Run::read_artifacts(const std::string& glob, const std::stop_token& stop) {
  auto& driver = impl_->driver;
  driver.bound(stop);
  const auto retry = [&](auto attempt) {
    return shell::retry_on_disconnect(driver.remote(), driver.cluster().reconnect_for, stop,
                                      attempt);
  };
  retry([&] { driver.read_files(); });
  std::vector<Artifact> artifacts;
  for (std::size_t i = 0; i < driver.state().jobs.size(); ++i) {
    const auto& planned = driver.folder().plan().jobs[i];
    const auto& done = driver.state().jobs[i].outcome;
    if (planned.keys.artifacts.empty() || !done || done->outcome.nodes.empty()) continue;
    std::map<std::string, std::string> contents;
    retry([&] {
      run::read_test_files(driver, i, stop, [&](const std::string& name, const std::string& xml) {
        if (text::matches_glob(glob, name)) contents[name] = xml;
      });
    });
    const auto listing = retry([&] { return driver.list_artifacts(i); });
    for (const auto& name : listing.files) {
      if (!text::matches_glob(glob, name) || contents.contains(name)) continue;
      auto content = retry([&] { return read_start(driver, listing.folder + "/" + name); });
      // A result file that the guard kept no copy of is from an earlier run, or may show a secret.
      const auto& end = driver.state().jobs[i].files.end;
      if ((end && !end->kept_test_files) || verdict::read_test_cases(content).empty())
        contents[name] = std::move(content);
    }
    for (auto& [name, content] : contents)
      artifacts.push_back({planned.name, name, std::move(content)});
  }
  return artifacts;
}

}  // namespace hpclaunch
