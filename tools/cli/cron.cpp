#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "cli/crontab.hpp"
#include "cli/follow.hpp"
#include "cli/help/help.hpp"
#include "cli/inputs.hpp"
#include "cli/nodes/check_nodes.hpp"
#include "cli/output.hpp"
#include "cli/terminal.hpp"
#include "report/advice.hpp"

namespace hpclaunch::cli {
namespace {

/// Debian's cron refuses a longer command.
constexpr std::size_t longest_cron_command = 998;

OptionGroup cron_options() {
  return {"Entry; by default it is printed",
          {{"at", "HH:MM", "every day at this time; 02:00 by default"},
           {"schedule", "FIELDS", "cron's five fields, such as '0 2 * * 1-5'"},
           {"install", nullptr, "add it to your crontab, or replace it there"},
           {"remove", nullptr, "take it out of your crontab"},
           {"list", nullptr, "show hpclaunch's entries in your crontab"},
           {"entry", "NAME", "the entry's name; the suite's by default"},
           {"env-file", "FILE", "shell assignments to load first, such as secrets"},
           {"scrontab", nullptr, "use Slurm's scrontab instead of cron"},
           {"scron", "OPTION", "for the launcher's job: --scron=--time=8:00:00", true}}};
}

/// What an entry runs.
struct Scheduled {
  /// The entry's name, unless `--entry` gives one.
  std::string name{};
  /// The start of each day's run name, unless `--entry` gives one. Empty when it has `--run`.
  std::string run_stem{};
  std::vector<std::string> words{};
  /// Whether it uses this machine's Slurm.
  bool is_local = false;
  /// One of the secrets that it needs, if any.
  std::string secret{};
  bool is_check = false;
};

class Table {
 public:
  explicit Table(const Arguments& arguments)
      : program_(arguments.has("scrontab") ? "scrontab" : "crontab") {}

  /// Only "no crontab" means an empty table: any other failure must not lead to one being written.
  [[nodiscard]] std::string read() const {
    const auto result = local_host()->run({.argv = {"env", "LC_ALL=C", program_, "-l"}});
    if (text::contains(result.err, "no crontab for") || result.out.starts_with("no crontab for"))
      return {};
    if (!result.succeeded()) throw failure("read", result);
    return result.out;
  }

  void write(const std::string& table) const {
    const auto result = local_host()->run({.argv = {program_, "-"}, .input = table});
    if (!result.succeeded()) throw failure("change", result);
  }

 private:
  [[nodiscard]] Error failure(const char* verb, const CommandResult& result) const {
    return Error{fmt::format("cannot {} your {}: {}", verb, program_,
                             text::trim(result.err + result.out + result.problem))};
  }

  std::string program_;
};

/// Cron starts with almost no variables. These are the ones that find the clusters.
std::string environment_for_cron(bool is_local) {
  std::string settings;
  for (const std::string name :
       {"XDG_CONFIG_HOME", "XDG_STATE_HOME", "SLURM_CONF", "SLURM_CONF_SERVER"}) {
    const char* value = std::getenv(name.c_str());
    if (value != nullptr && (is_local || name.starts_with("XDG")))
      settings += fmt::format("{}={} ", name, text::shell_quote(value));
  }
  if (!is_local) return settings;
  const auto sbatch = local_host()->run({.argv = {"sh", "-c", "command -v sbatch"}}).out;
  const auto folder = std::filesystem::path(text::trim(sbatch)).parent_path();
  if (folder.is_absolute() && folder != "/usr/bin" && folder != "/bin") {
    settings += fmt::format("PATH={}:/usr/bin:/bin ", text::shell_quote(folder.string()));
  }
  return settings;
}

Scheduled scheduled_suite(const Arguments& arguments, Session& session) {
  // Check every job and its secrets: a later night may run jobs that today's changes do not select.
  auto any_night = arguments;
  std::erase_if(any_night.options, [](const auto& flag) { return flag.first == "changed-since"; });
  const auto candidates = candidates_from(any_night, session);
  wait_options_from(arguments);
  Scheduled suite{candidates.front().plan.name(), arguments.has("run") ? "" : "{suite}",
                  rerun_words(arguments, session, candidates)};
  suite.words.front() = own_path();
  for (const auto& [name, value] : arguments.options) {
    // `rerun_words` has added the cluster's options already, and `--quiet` is added last.
    if (name == "quiet" || cron_options().has(name) || cluster_options().has(name)) continue;
    report::add_option(suite.words, name, value);
  }
  for (const auto& candidate : candidates) {
    suite.is_local |= candidate.cluster.ssh.destination.empty();
    for (const auto& job : candidate.plan.jobs()) {
      if (suite.secret.empty() && !job.secrets.empty()) suite.secret = job.secrets.front().name;
    }
  }
  return suite;
}

Scheduled scheduled_check(const Arguments& arguments, Session& session) {
  const auto command = check_nodes_command();
  const auto cluster = only_cluster_from(arguments, session);
  auto options = check_options_from(arguments, cluster);
  options.prefer_own_allocation = false;
  try {
    static_cast<void>(estimate_node_check(cluster, options));
  } catch (const ClusterError&) {  // NOLINT(bugprone-empty-catch): only a mistake will last.
  }
  Scheduled check{command.name,
                  arguments.has("run") ? "" : command.name,
                  {own_path(), command.name},
                  cluster.ssh.destination.empty()};
  check.is_check = true;
  // With SLURM_JOB_ID set, the check would test only the node of the job that scrontab starts.
  if (arguments.has("scrontab"))
    check.words.insert(check.words.begin(), {"env", "-u", "SLURM_JOB_ID"});
  const auto& secrets = options.job.secrets;
  if (!secrets.empty()) check.secret = secrets.front().name;
  for (const auto& [name, value] : arguments.options) {
    const auto variable = name == "var" ? value.substr(0, value.find('=')) : "";
    if (name == "quiet" || cron_options().has(name) ||
        std::ranges::any_of(secrets, [&](const auto& secret) { return secret.name == variable; }))
      continue;
    const auto takes_it = [&flag = name](const OptionGroup& group) { return group.has(flag); };
    if (std::ranges::none_of(command.groups, takes_it))
      throw InputError(fmt::format("check-nodes has no option --{}", name));
    report::add_option(check.words, name, value);
  }
  return check;
}

/// The words from `check-nodes` on are read by that command's table.
std::size_t count_words_before_check(const std::vector<std::string>& words) {
  for (std::size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    if (words[i] != check_nodes_command().name) continue;
    for (const auto& group : cron_command().groups) {
      for (const auto& option : group.options) {
        if (i > 0 && option.value != nullptr && words[i - 1] == fmt::format("--{}", option.name))
          return words.size();
      }
    }
    return i;
  }
  return words.size();
}

/// Joins the flags before and after `check-nodes`, which is then the one positional word.
Arguments with_flags_of_check(Arguments arguments) {
  if (!arguments.positional.empty()) throw InputError("give a suite or check-nodes, not both");
  auto command = check_nodes_command();
  command.groups.push_back(cron_options());
  auto later = parse_arguments(command, {arguments.trailing.begin() + 1, arguments.trailing.end()});
  if (arguments.has_default_clusters && later.has("cluster")) {
    std::erase_if(arguments.options, [](const auto& flag) { return flag.first == "cluster"; });
    arguments.has_default_clusters = false;
  }
  arguments.options.insert(arguments.options.end(), later.options.begin(), later.options.end());
  arguments.positional = {command.name};
  return with_outputs_checked(arguments);
}

std::string command_line(const Arguments& arguments, const Scheduled& what,
                         const std::string& schedule) {
  auto words = what.words;
  // With the date as its name, the same night's run on two login nodes is one run.
  if (!what.run_stem.empty() && fires_at_most_daily(schedule)) {
    report::add_option(
        words, "run",
        (arguments.has("entry") ? arguments.value("entry") : what.run_stem) + "-{date}");
  }
  if (!what.is_check && !arguments.has("supersede")) words.emplace_back("--no-overlap");
  words.emplace_back("--quiet");

  auto line = fmt::format("cd {} && ", text::shell_quote(std::filesystem::current_path().string()));
  if (arguments.has("env-file")) {
    const auto file = std::filesystem::absolute(arguments.value("env-file"));
    if (!std::filesystem::is_regular_file(file))
      throw InputError(fmt::format("--env-file {} is not a file", file.string()));
    line += fmt::format("set -a && . {} && ", text::shell_quote(file.string()));
  }
  return line + environment_for_cron(what.is_local) + text::shell_join(words);
}

std::string entry_for(const Arguments& arguments, const Scheduled& what, const std::string& tag) {
  if (arguments.has("at") && arguments.has("schedule"))
    throw InputError("give --at or --schedule, not both");
  if (arguments.has("scron") && !arguments.has("scrontab"))
    throw InputError("--scron needs --scrontab");
  const auto schedule = arguments.has("schedule")
                            ? checked_schedule(arguments.value("schedule"))
                            : daily_schedule(arguments.has("at") ? arguments.value("at") : "02:00");
  if (!what.secret.empty() && !arguments.has("env-file")) {
    throw InputError(
        fmt::format("cron will not have the secret {0}; put {0}=VALUE in a file that only you can "
                    "read, and give it with --env-file",
                    what.secret));
  }
  auto command = fmt::format("{} # {}", command_line(arguments, what, schedule), tag);
  std::string header;
  if (arguments.has("scrontab")) {
    header = fmt::format("#SCRON --open-mode=append {}{}--job-name={}",
                         text::shell_join(arguments.values("scron")),
                         arguments.has("scron") ? " " : "", tag);
  } else {
    command = escape_for_cron(command);
    if (command.size() > longest_cron_command) {
      throw InputError(fmt::format(
          "cron takes a command of at most {} characters, and this has {}; move options into "
          "the suite or a script",
          longest_cron_command, command.size()));
    }
  }
  if ((header + command).find_first_of("\r\n") != std::string::npos) {
    throw InputError(
        "a crontab line cannot carry a line break; move that value into the suite or a script");
  }
  return fmt::format("{}{}{} {}\n", header, header.empty() ? "" : "\n", schedule, command);
}

int run_cron(const Arguments& typed, Session& session) {
  const bool is_check =
      !typed.trailing.empty() && typed.trailing.front() == check_nodes_command().name;
  auto arguments = is_check ? with_flags_of_check(typed) : typed;
  // Any other words that follow `--` name the suite.
  if (!is_check)
    arguments.positional.insert(arguments.positional.end(), typed.trailing.begin(),
                                typed.trailing.end());
  arguments.trailing.clear();
  if (arguments.positional.size() > 1) throw InputError("name one suite file, or check-nodes");
  if (arguments.has("help")) return write_to(stdout, help_for(cron_command())) ? 0 : 3;
  const bool removing = arguments.has("remove");
  if (int{arguments.has("install")} + int{removing} + int{arguments.has("list")} > 1) {
    throw InputError("give one of --install, --remove and --list");
  }
  const Table table(arguments);
  if (arguments.has("list")) {
    write_output("-", own_lines(table.read()));
    return 0;
  }
  if (arguments.positional.empty() && !(removing && arguments.has("entry"))) {
    throw InputError(removing ? "name the suite file, or the entry with --entry"
                              : "name the suite file to run, or check-nodes");
  }
  const auto what = removing && (is_check || arguments.has("entry"))
                        ? Scheduled{.name = arguments.word(0)}
                    : is_check ? scheduled_check(arguments, session)
                               : scheduled_suite(arguments, session);
  const auto name = arguments.has("entry") ? arguments.value("entry") : what.name;
  const auto entry = removing ? "" : entry_for(arguments, what, entry_tag(name));
  if (!removing && !arguments.has("install")) {
    write_output("-", entry);
    return 0;
  }
  const auto before = table.read();
  const auto after = replace_entry(before, entry_tag(name), entry);
  if (removing && own_lines(after) == own_lines(before)) {
    throw InputError(fmt::format("there is no entry {}; --list shows the entries", name));
  }
  table.write(after);
  print_message(fmt::format("{} the entry {}", removing ? "removed" : "installed", name));
  return 0;
}

}  // namespace

Subcommand cron_command() {
  const OptionGroup run_options{
      "Run",
      {{"run", "NAME", "the runs' name; {suite}-{date} when daily"},
       {"supersede", "GROUP", "cancel last night's run if it is unfinished"}}};
  return {"cron",
          "Print, install, list or remove the crontab line for a suite or a check",
          {"cron SUITE [options]", "cron check-nodes [options]", "cron --list",
           "cron --remove --entry NAME"},
          {"cron nightly.yaml --cluster east --at 02:00 --install",
           "cron nightly.yaml --schedule '0 3 * * 1-5' --notify ./post-to-chat.sh",
           "cron check-nodes --sweep --cluster east --at 04:00 --install"},
          {cron_options(), cluster_options(), run_options, selection_options(), waiting_options(),
           report_options()},
          1,
          run_cron,
          true,
          nullptr,
          count_words_before_check};
}

}  // namespace hpclaunch::cli
