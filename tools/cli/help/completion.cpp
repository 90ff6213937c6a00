#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "embedded/bash_completion.hpp"
#include "embedded/zsh_completion.hpp"
#include "hpclaunch/error.hpp"

namespace hpclaunch::cli {
namespace {

/// What the scripts offer for an option's value.
const char* kind_of(const Option& option) {
  if (option.value == nullptr) return "switch";
  const std::string_view value = option.value;
  if (std::string_view(option.name) == "cluster") return "cluster";
  if (value == "DIR" || value == "PREFIX") return "folder";
  return value == "FILE" || value == "SUITE" ? "file" : "text";
}

/// The literal words that may follow a command, such as `up`.
std::set<std::string> actions_of(const Subcommand& command) {
  std::set<std::string> actions;
  for (const char* usage : command.usages) {
    const auto words = text::split(usage, ' ');
    if (words.size() > 1 && std::islower(static_cast<unsigned char>(words[1].front())) != 0)
      actions.emplace(words[1]);
  }
  return actions;
}

/// Shell words of the form `COMMAND WORD KIND HELP`. The commands themselves are under `-`.
std::string completion_table() {
  std::string table;
  const auto add = [&](std::string_view command, std::string_view word, const char* kind,
                       const char* help) {
    table +=
        "    " + text::shell_quote(fmt::format("{} {} {} {}", command, word, kind, help)) + "\n";
  };
  add("-", "--version", "switch", "show the version");
  add("-", "--help", "switch", "list the commands");
  for (const auto& command : all_commands()) {
    add("-", command.name, "action", command.summary);
    add(command.name, "--help", "switch", "show the options");
    for (const auto& action : actions_of(command)) add(command.name, action, "action", "");
    for (const auto& group : command.groups) {
      for (const auto& option : group.options) {
        add(command.name, fmt::format("--{}", option.name), kind_of(option), option.help);
        if (option.letter != 0)
          add(command.name, fmt::format("-{}", option.letter), kind_of(option), option.help);
      }
    }
  }
  return table;
}

int run_completion(const Arguments& arguments, Session& /*session*/) {
  const auto shell = arguments.word(0);
  if (shell != "bash" && shell != "zsh")
    throw InputError("write completion bash, or completion zsh");
  const auto name = program_name();
  if (text::shell_quote(name) != name)
    throw InputError("the program's name needs quotes, so no shell would complete it; rename it");
  const auto script = shell == "bash" ? embedded::bash_completion : embedded::zsh_completion;
  write_output("-", text::replace_all(text::replace_all(script, "PROGRAM", name), "    TABLE\n",
                                      completion_table()));
  return 0;
}

}  // namespace

Subcommand completion_command() {
  return {"completion",
          "Print a shell's completion script",
          {"completion bash", "completion zsh"},
          {"completion bash >>~/.bash_completion"},
          {},
          1,
          run_completion};
}

}  // namespace hpclaunch::cli
