#include "cli/help/help.hpp"

#include <fmt/format.h>

#include "report/table.hpp"

namespace hpclaunch::cli {

std::string overview(const std::string& summary, const std::vector<Subcommand>& commands) {
  auto help = fmt::format(
      "{0}.\n\nUsage:\n  {1} COMMAND [options]\n  {1} COMMAND --help\n  {1} "
      "--version\n\nCommands:\n",
      summary, program_name());
  for (const auto& command : commands)
    help += report::format_row({{"", command.name, command.summary}}, {0, 11});
  help += "\nExamples:\n";
  for (const char* example : {"init east-login --deploy", "doctor --cluster cluster.yaml",
                              "submit suite.yaml --cluster cluster.yaml"})
    help += fmt::format("  {} {}\n", program_name(), example);
  help += "\nExit codes:\n";
  for (const auto& [code, meaning] : exit_codes) help += fmt::format("  {} {}", code, meaning);
  return help + "\n";
}

std::string synopsis_of(const Option& option) {
  auto flag = option.letter != 0 ? fmt::format("-{}, --{}", option.letter, option.name)
                                 : fmt::format("--{}", option.name);
  if (option.value != nullptr)
    flag += fmt::format(" {}{}", option.value, option.repeats ? "..." : "");
  return flag;
}

std::string help_for(const Subcommand& command) {
  std::string help = fmt::format("{}.\n\nUsage:\n", command.summary);
  for (const char* usage : command.usages) help += fmt::format("  {} {}\n", program_name(), usage);
  help += "\nExamples:\n";
  for (const char* example : command.examples)
    help += fmt::format("  {} {}\n", program_name(), example);
  for (const auto& group : command.groups) {
    help += fmt::format("\n{}:\n", group.title);
    for (const auto& option : group.options)
      help += report::format_row({{"", synopsis_of(option), option.help}}, {0, 23});
  }
  return help;
}

}  // namespace hpclaunch::cli
