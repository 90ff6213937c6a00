// run_remotely libssh|openssh SSH_CONFIG DESTINATION COUNT PROGRAM [ARGUMENT...]
// Runs a command COUNT times and prints how long that took. Tests use it as a launcher to kill.
#include <algorithm>

#include <fmt/format.h>

#include "hpclaunch/host.hpp"

int main(int argc, char** argv) {
  using namespace hpclaunch;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 5) {
    fmt::print(stderr, "usage: run_remotely TRANSPORT SSH_CONFIG DESTINATION COUNT PROGRAM...\n");
    return 2;
  }
  const auto host =
      ssh_host({.destination = words[2],
                .config = words[1],
                .transport = words[0] == "libssh" ? Transport::libssh : Transport::openssh});
  const Command command{.argv = {words.begin() + 4, words.end()}};
  std::vector<std::chrono::duration<double, std::milli>> times(std::max(1, std::stoi(words[3])));
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    const CommandResult result = host->run(command);
    time = std::chrono::steady_clock::now() - start;
    if (!result.succeeded()) {
      fmt::print(stderr, "{}{}\n", result.err, result.problem);
      return 1;
    }
  }
  const double first = times[0].count();
  std::sort(times.begin(), times.end());
  fmt::print("first {:.1f} ms, median {:.1f} ms\n", first, times[times.size() / 2].count());
}
