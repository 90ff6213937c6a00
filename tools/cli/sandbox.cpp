#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/terminal.hpp"
#include "embedded/sandbox_config.hpp"
#include "embedded/sandbox_daemons.hpp"
#include "embedded/sandbox_faults.hpp"
#include "embedded/sandbox_hosts.hpp"
#include "embedded/sandbox_main.hpp"
#include "embedded/sandbox_network.hpp"

namespace hpclaunch::cli {
namespace {

/// The folder of hpclaunch-workload: this program's own, or else where PATH finds it.
std::filesystem::path folder_of_workload() {
  auto beside = own_path().parent_path();
  if (std::filesystem::exists(beside / "hpclaunch-workload")) return beside;
  const auto found = local_host()->run({.argv = {"sh", "-c", "command -v hpclaunch-workload"}});
  return found.succeeded() ? std::filesystem::absolute(text::trim(found.out)).parent_path()
                           : beside;
}

/// A sandbox needs MPI, which a package's prebuilt program lacks. `deploy` then builds inside the
/// sandbox, and leaves the package as it is.
std::filesystem::path default_workload_dir(const std::filesystem::path& sandbox) {
  const auto folder = folder_of_workload();
  const auto said = local_host()->run({.argv = {folder / "hpclaunch-workload", "--version"}}).out;
  return text::contains(said, "\nprebuilt: ") ? sandbox / "workload" : folder;
}

/// The script reads what follows `exec DIR` or `fault DIR`, options and all.
std::size_t count_sandbox_words(const std::vector<std::string>& words) {
  const auto action = std::find_if(words.begin(), words.end(),
                                   [](const std::string& word) { return !word.starts_with('-'); });
  if (action == words.end() || (*action != "exec" && *action != "fault")) return words.size();
  return std::min(static_cast<std::size_t>(action - words.begin()) + 2, words.size());
}

/// Replaces this process with the command, which so gets the terminal, the signals and the exit
/// status.
[[noreturn]] void become(std::vector<std::string> argv) {
  std::vector<char*> pointers(argv.size() + 1);
  std::transform(argv.begin(), argv.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });
  std::signal(SIGPIPE, SIG_DFL);
  execvp(pointers.front(), pointers.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + argv.front());
}

int run_sandbox(const Arguments& arguments, Session& session) {
  const auto action = arguments.word(0);
  const bool takes_words = action == "exec" || action == "fault";
  const bool takes_only_dir = action == "up" || action == "down";
  auto words = arguments.positional;
  words.insert(words.end(), arguments.trailing.begin(), arguments.trailing.end());
  if (!(takes_words && words.size() >= 2) && !(takes_only_dir && words.size() == 2)) {
    throw InputError(
        "write sandbox up DIR, sandbox down DIR, sandbox exec DIR HOST COMMAND..., or sandbox "
        "fault DIR [FAULT]");
  }
  if (action != "up" && !arguments.options.empty())
    throw InputError("--" + arguments.options.front().first + " is an option of sandbox up only");
  const auto folder = std::filesystem::absolute(words[1]).lexically_normal();
  const auto script = std::string(embedded::sandbox_config)
                          .append(embedded::sandbox_daemons)
                          .append(embedded::sandbox_hosts)
                          .append(embedded::sandbox_network)
                          .append(embedded::sandbox_faults)
                          .append(embedded::sandbox_main);
  std::vector<std::string> argv{"bash", "-c", script, "hpclaunch-sandbox", action, folder};
  argv.insert(argv.end(), words.begin() + 2, words.end());
  if (action == "exec") become(argv);
  for (const auto& [name, value] : arguments.options) {
    argv.push_back("--" + name);
    if (!value.empty()) argv.push_back(value);
  }
  if (action == "up" && !arguments.has("workload-dir"))
    argv.insert(argv.end(), {"--workload-dir", default_workload_dir(folder)});

  // Signals are caught and ignored here, so that the script can take down what it has started.
  session.catch_signals();
  const auto result = local_host()->run({.argv = argv, .timeout = std::chrono::minutes(5)});
  write_to(stdout, text::printable(result.out));
  write_to(stderr, text::printable(result.err));
  if (result.ending != Ending::exited)
    throw Error("the sandbox script did not finish: " + result.problem);
  if (result.code != 0) return result.code == 2 ? 2 : 3;
  if (action == "up") {
    const auto cluster = text::shell_quote((folder / "cluster.yaml").string());
    print_message("the sandbox is up; use it with --cluster " + cluster);
    if (!arguments.has("workload-dir") &&
        !std::filesystem::exists(default_workload_dir(folder) / "hpclaunch-workload"))
      print_message("workloads need a build for MPI there: run deploy --cluster " + cluster);
  }
  return session.signal_exit_code().value_or(0);
}

}  // namespace

Subcommand sandbox_command() {
  const OptionGroup options{"Options of up",
                            {{"nodes", "N", "how many nodes; 4 by default"},
                             {"accounting", nullptr, "also run slurmdbd and MariaDB"},
                             {"port", "BASE", "the first of its ports; free ones by default"},
                             {"switches", "N", "spread the nodes over this many leaf switches"},
                             {"workload-dir", "DIR", "the folder that holds hpclaunch-workload"},
                             {"slurm-prefix", "PREFIX", "another installation of Slurm"},
                             {"pyxis-prefix", "PREFIX", "an installation of pyxis and enroot"},
                             {"slurm-conf", "LINE", "a line for slurm.conf", true}}};
  const OptionGroup network{
      "Options of up, for separate hosts",
      {{"network", nullptr, "make each node a host of its own, behind switches"},
       {"rails", "N", "the fabric NICs of each node; 1 by default"},
       {"rate", "MBIT", "the speed of a node's link; 100 by default"},
       {"uplink", "MBIT", "the speed of a leaf's uplink; that of all its nodes by default"},
       {"no-topology", nullptr, "do not tell Slurm of the switches"},
       {"uneven", nullptr, "keep Open MPI's own TCP limits, which make speeds uneven"},
       {"boot-script", "FILE", "run it as root on each host at every boot"}}};
  return {"sandbox",
          "Run real Slurm and sshd on this machine, to try suites on",
          {"sandbox up DIR [options]", "sandbox down DIR", "sandbox exec DIR HOST COMMAND...",
           "sandbox fault DIR [FAULT]"},
          {"sandbox up /tmp/try --nodes 4", "submit nightly.yaml --cluster /tmp/try/cluster.yaml",
           "sandbox down /tmp/try", "sandbox up /tmp/net --network --nodes 8 --switches 2",
           "sandbox fault /tmp/net rate n3 50", "sandbox fault /tmp/net heal"},
          {options, network},
          2,
          run_sandbox,
          true,
          nullptr,
          count_sandbox_words};
}

}  // namespace hpclaunch::cli
