#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/terminal.hpp"
#include "embedded/sandbox_config.hpp"
#include "embedded/sandbox_daemons.hpp"
#include "embedded/sandbox_main.hpp"
#include "text/shell.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::cli {
namespace {

/// Beside this program, unless it is only on PATH.
std::filesystem::path default_workload_dir() {
  auto beside = own_path().parent_path();
  if (std::filesystem::exists(beside / "hpclaunch-workload")) return beside;
  const auto found = local_host()->run({.argv = {"sh", "-c", "command -v hpclaunch-workload"}});
  return found.succeeded() ? std::filesystem::absolute(text::trim(found.out)).parent_path()
                           : beside;
}

int run_sandbox(const Arguments& arguments, Session& session) {
  const auto action = arguments.word(0);
  if ((action != "up" && action != "down") || arguments.positional.size() != 2) {
    throw InputError("write sandbox up DIR, or sandbox down DIR");
  }
  const auto folder = std::filesystem::absolute(arguments.word(1)).lexically_normal();
  const auto script = std::string(embedded::sandbox_config)
                          .append(embedded::sandbox_daemons)
                          .append(embedded::sandbox_main);
  std::vector<std::string> argv{"bash", "-c", script, "hpclaunch-sandbox", action, folder};
  for (const auto& [name, value] : arguments.options) {
    argv.push_back("--" + name);
    if (!value.empty()) argv.push_back(value);
  }
  if (action == "up" && !arguments.has("workload-dir"))
    argv.insert(argv.end(), {"--workload-dir", default_workload_dir()});

  // Not cut short by a signal: the script must get to take down what it has started.
  session.catch_signals();
  const auto result = local_host()->run({.argv = argv, .timeout = std::chrono::minutes(5)});
  write_to(stderr, text::printable(result.out + result.err));
  if (result.ending != Ending::exited)
    throw Error("the sandbox script did not finish: " + result.problem);
  if (result.code != 0) return result.code == 2 ? 2 : 3;
  if (action == "up") {
    print_message("the sandbox is up; use it with --cluster " +
                  text::shell_quote((folder / "cluster.yaml").string()));
  }
  return session.signal_exit_code().value_or(0);
}

}  // namespace

Subcommand sandbox_command() {
  const OptionGroup options{"Options of up",
                            {{"nodes", "N", "how many nodes; 4 by default"},
                             {"accounting", nullptr, "also run slurmdbd and MariaDB"},
                             {"port", "BASE", "the first of its ports; free ones by default"},
                             {"switches", "N", "give Slurm a topology of this many leaf switches"},
                             {"workload-dir", "DIR", "the folder that holds hpclaunch-workload"},
                             {"slurm-prefix", "PREFIX", "another installation of Slurm"},
                             {"pyxis-prefix", "PREFIX", "an installation of pyxis and enroot"},
                             {"slurm-conf", "LINE", "a line for slurm.conf", true}}};
  return {"sandbox",
          "Run real Slurm and sshd on this machine, to try suites on",
          {"sandbox up DIR [options]", "sandbox down DIR"},
          {"sandbox up /tmp/try --nodes 4", "submit nightly.yaml --cluster /tmp/try/cluster.yaml",
           "sandbox down /tmp/try"},
          {options},
          2,
          run_sandbox};
}

}  // namespace hpclaunch::cli
