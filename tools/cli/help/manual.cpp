#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/unicode.hpp"
#include "cli/commands.hpp"
#include "cli/help/help.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"
#include "hpclaunch/hpclaunch.hpp"

namespace hpclaunch::cli {
namespace {

/// Text that roff shows as it is, so that a command can be copied from the page.
std::string roff(std::string_view text) {
  static const std::map<char, const char*> escapes{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"},
                                                   {'"', "\\(dq"}, {'`', "\\(ga"}, {'~', "\\(ti"},
                                                   {'^', "\\(ha"}};
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text::one_line(text))
    escaped += escapes.contains(c) ? escapes.at(c) : std::string(1, c);
  return escaped;
}

std::string command_lines(const std::vector<const char*>& lines) {
  std::string block = ".PP\n.EX\n";
  for (const char* line : lines) block += roff(program_name() + " " + line) + "\n";
  return block + ".EE\n";
}

std::string section_for(const Subcommand& command) {
  auto section = fmt::format(".SS {}\n{}.\n{}", roff(command.name), roff(command.summary),
                             command_lines(command.usages));
  for (const auto& group : command.groups) {
    section += fmt::format(".PP\n{}:\n", roff(group.title));
    for (const auto& option : group.options)
      section += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(synopsis_of(option)), roff(option.help));
  }
  return section + ".PP\nExamples:\n" + command_lines(command.examples);
}

int run_manual(const Arguments& /*arguments*/, Session& session) {
  auto title = program_name();
  std::transform(title.begin(), title.end(), title.begin(),
                 [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  auto page = fmt::format(
      ".TH \"{}\" 1 \"\" \"hpclaunch {}\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n.SH SYNOPSIS\n"
      "\\fB{}\\fR \\fICOMMAND\\fR [\\fIoptions\\fR]\n.SH COMMANDS\n",
      roff(title), version(), roff(program_name()), roff(session.summary), roff(program_name()));
  for (const auto& command : all_commands()) page += section_for(command);
  page += ".SH EXIT STATUS\n";
  for (const auto& [code, meaning] : exit_codes)
    page += fmt::format(".TP\n{}\n{}\n", code, meaning);
  page += fmt::format(".SH FILES\n.TP\n{}\nThe cluster file that {} names.\n",
                      roff("~/.config/hpclaunch/clusters/NAME.yaml"), roff("--cluster NAME"));
  page += ".SH SEE ALSO\nsbatch(1), ssh_config(5), and the manual in share/doc/hpclaunch.\n";
  write_output("-", page);
  return 0;
}

}  // namespace

Subcommand manual_command() {
  return {"manual", "Print the man page", {"manual"}, {"manual | man -l -"}, {}, 0, run_manual};
}

}  // namespace hpclaunch::cli
