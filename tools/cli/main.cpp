#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "cli/commands.hpp"
#include "cli/history/commands.hpp"
#include "cli/nodes/commands.hpp"
#include "cli/reports/commands.hpp"
#include "cli/session.hpp"
#include "cli/terminal.hpp"
#include "hpclaunch/hpclaunch.hpp"
#include "text/strings.hpp"

namespace hpclaunch::cli {
namespace {

std::string overview(const std::vector<Subcommand>& commands) {
  std::string help =
      "Runs suites of checked jobs on Slurm clusters.\n\nUsage:\n  hpclaunch COMMAND [options]\n"
      "  hpclaunch COMMAND --help\n  hpclaunch --version\n\nCommands:\n";
  for (const auto& command : commands) {
    help += fmt::format("  {:<8} {}\n           hpclaunch {}\n", command.name, command.summary,
                        command.examples.front());
  }
  return help +
         "\nExit codes:\n  0 passed   1 a job failed   2 bad input   3 the cluster gave no "
         "verdict\n";
}

int dispatch(std::vector<std::string> words, Session& session) {
  std::vector commands{submit_command(), render_command(),  status_command(),
                       wait_command(),   logs_command(),    cancel_command(),
                       cron_command(),   sandbox_command(), import_command()};
  for (const auto& more : {report_commands(), history_commands(), node_commands()})
    commands.insert(commands.end(), more.begin(), more.end());
  if (words.empty()) {
    write_to(stderr, overview(commands));
    return 2;
  }
  if (words.size() == 2 && words.front() == "help") words = {words.back(), "--help"};
  const auto name = words.front();
  if (name == "--version")
    return write_to(stdout, fmt::format("hpclaunch {}\n", version())) ? 0 : 3;
  if (name == "--help" || name == "-h" || name == "help")
    return write_to(stdout, overview(commands)) ? 0 : 3;

  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.emplace_back(command.name);
    if (name != command.name) continue;
    const auto arguments = parse_arguments(command, {words.begin() + 1, words.end()});
    if (arguments.has("help")) return write_to(stdout, help_for(command)) ? 0 : 3;
    return command.run(arguments, session);
  }
  throw InputError(fmt::format("there is no command \"{}\"; {}", name, text::suggest(name, names)));
}

}  // namespace
}  // namespace hpclaunch::cli

int main(int argc, char** argv) {
  using namespace hpclaunch;
  // A closed pipe must not kill a launcher that has jobs to see to.
  std::signal(SIGPIPE, SIG_IGN);
  const std::filesystem::path called = argc > 0 ? argv[0] : "hpclaunch";
  cli::Session session(
      called.has_parent_path() ? std::filesystem::absolute(called).lexically_normal() : called);
  try {
    return cli::dispatch({argv + std::min(argc, 1), argv + argc}, session);
  } catch (const InputError& error) {
    cli::print_diagnostics(error.diagnostics());
    return 2;
  } catch (const std::exception& error) {
    if (!session.signal_exit_code()) cli::print_message(error.what());
    return session.signal_exit_code().value_or(3);
  }
}
