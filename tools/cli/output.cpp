#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

#include "base/containers.hpp"
#include "base/replace_file.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "base/unicode.hpp"
#include "cli/inputs.hpp"
#include "cli/nodes/node_summary.hpp"
#include "cli/terminal.hpp"
#include "hpclaunch/formats.hpp"
#include "hpclaunch/host.hpp"

namespace hpclaunch::cli {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

bool is_standard_output(const fs::path& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
}

bool has_placeholder(const std::string& path) {
  return text::contains(path, "{date}") || text::contains(path, "{suite}");
}

Arguments with_paths_expanded(Arguments arguments, const char* placeholder,
                              const std::string& expansion) {
  const auto formats = format_options();
  for (auto& [name, value] : arguments.options) {
    if (name == "artifacts" || formats.has(name))
      value = text::replace_all(value, placeholder, expansion);
  }
  return arguments;
}

struct Format {
  Option option;
  std::string (*write)(const Report&, const Background&);
};

constexpr std::array<Format, 6> file_formats{{
    {{"json", "FILE", "write the report as JSON; - is standard output"},
     [](const Report& report, const Background& more) { return to_json(report, more.history); }},
    {{"junit", "FILE", "as JUnit XML, with the cases in the jobs' artifacts"},
     [](const Report& report, const Background& more) {
       return to_junit(report, more.test_files);
     }},
    {{"html", "FILE", "as one web page, with charts and trends"},
     [](const Report& report, const Background& more) {
       return more.check ? to_html(*more.check) : to_html(report, more.history);
     }},
    {{"markdown", "FILE", "as Markdown, for a merge request or step summary"},
     [](const Report& report, const Background& more) {
       return to_markdown(report, more.history);
     }},
    {{"csv", "FILE", "as CSV, with a row for each metric"},
     [](const Report& report, const Background&) { return to_csv(report); }},
    {{"prometheus", "FILE", "for node_exporter's textfile folder"},
     [](const Report& report, const Background&) { return to_prometheus(report); }},
}};

bool write_stream(const fs::path& path, const std::string& text) {
  // Opening standard output again would truncate a file that it is redirected to.
  if (is_standard_output(path)) return write_to(stdout, text);
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) return false;
  const bool written = write_to(file, text);
  return std::fclose(file) == 0 && written;
}

/// Resolves symbolic links, so that writing replaces the file and not the link.
fs::path real_path(fs::path path) {
  constexpr int most_links = 40;
  std::error_code error;
  // weakly_canonical stops at a link whose file is not there.
  for (int links = 0; links < most_links && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  auto real = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : real;
}

void check_output(const char* flag, const fs::path& path) {
  if (path.empty()) throw InputError(fmt::format("--{} is empty; name a file", flag));
  if (is_stream(path) || has_placeholder(path)) return;
  std::error_code ignored;
  const auto folder = real_path(path).parent_path();
  fs::create_directories(folder, ignored);
  if (fs::is_directory(path, ignored) || !path.has_filename())
    throw InputError(fmt::format("--{} {} is a folder; name a file", flag, path.string()));
  if (access((folder / ".").c_str(), W_OK) != 0) {
    throw InputError(fmt::format("--{} cannot write in {}: {}; choose another folder", flag,
                                 folder.string(), last_error()));
  }
}

/// Removes a report file, or empties it if its folder is read-only.
void remove_report(const fs::path& path, Session& session) {
  std::error_code error;
  const auto real = real_path(path);
  const auto status = fs::status(real, error);
  if (is_stream(path) || !fs::is_regular_file(status)) return;
  session.report_modes[real] = status.permissions();
  if (!fs::remove(real, error)) fs::resize_file(real, 0, error);
}

/// On failure, prints the reason and removes the earlier report.
bool write_report(const fs::path& path, const std::string& text, Session& session) {
  try {
    write_output(path, text, value_in(session.report_modes, real_path(path)));
    return true;
  } catch (const Error& error) {
    print_message(error.what());
    remove_report(path, session);
    return false;
  }
}

/// Whether the command line also names this file as its suite, cluster or script.
bool is_input(const Arguments& arguments, const fs::path& path) {
  auto inputs = arguments.positional;
  for (const auto& [name, value] : arguments.options) {
    if (name == "cluster" || name == "script") inputs.push_back(value);
  }
  std::error_code ignored;
  return std::ranges::any_of(
      inputs, [&](const auto& input) { return fs::equivalent(path, input, ignored); });
}

/// The files of `--flag` that are safe to overwrite before the command line is checked. A flag
/// whose value was forgotten takes the next word, which may be the suite or a script.
std::vector<std::string> safe_paths_of(const Arguments& arguments, const std::string& flag) {
  auto paths = arguments.values(flag);
  std::erase_if(paths, [&](const std::string& path) {
    const auto is_its_ending = [&](const char* ending) { return path.ends_with(ending); };
    return has_placeholder(path) || is_input(arguments, path) ||
           std::ranges::any_of(std::array{".yaml", ".yml", ".sh", ".sub", ".sbatch"},
                               is_its_ending);
  });
  return paths;
}

void print_summary(const Report& report, const Arguments& arguments, const Background& background) {
  std::FILE* stream = text_stream(arguments);
  const TextOptions options{.columns = size_of(stream).columns,
                            .colour = has_colour(stream),
                            .full = arguments.has("full")};
  write_to(stream, background.check ? summary_of(*background.check, options.colour, options.full)
                                    : to_text(report, background.history, options));
}

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return is_standard_output(path) || fs::is_other(path, ignored) || path == "/dev/stderr" ||
         path.string().starts_with("/dev/fd/");
}

void write_output(const fs::path& path, const std::string& text, std::optional<fs::perms> mode) {
  if (!(is_stream(path) ? write_stream(path, text)
                        : text::replace_file(real_path(path), text, mode)))
    throw Error(fmt::format("cannot write {}: {}", path.string(), last_error()));
}

bool notify(const Arguments& arguments, const Report& report, const std::string& json,
            int exit_code, const std::string& error) {
  constexpr std::size_t longest_error = 4000;
  if (!arguments.has("notify")) return true;
  const auto result = local_host()->run(
      {.argv = {"env", "HPCLAUNCH_RUN=" + report.run,
                fmt::format("HPCLAUNCH_VERDICT={}", to_string(report.verdict())),
                fmt::format("HPCLAUNCH_EXIT_CODE={}", exit_code),
                "HPCLAUNCH_ERROR=" + text::printable(error.substr(0, longest_error)), "bash", "-c",
                arguments.value("notify")},
       .input = json,
       .timeout = std::chrono::minutes(5)});
  write_to(stderr, result.out + result.err);
  if (!result.succeeded()) {
    print_message("the --notify command failed: " +
                  (result.problem.empty() ? fmt::format("code {}", result.code) : result.problem));
  }
  return result.succeeded();
}

OptionGroup format_options() {
  OptionGroup group{"Report", {}};
  for (const auto& format : file_formats) group.options.push_back(format.option);
  group.options.push_back(full_option);
  group.options.push_back(
      {"quiet", nullptr, "print nothing unless something went wrong", false, 'q'});
  return group;
}

Arguments with_date(Arguments arguments) {
  return with_paths_expanded(std::move(arguments), "{date}", text::local_time("%F"));
}

Arguments with_suite(Arguments arguments, const std::string& suite) {
  if (suite.empty()) return arguments;
  return with_paths_expanded(std::move(arguments), "{suite}", text::file_name_for(suite));
}

std::FILE* text_stream(const Arguments& arguments) {
  const auto takes_stdout = [&](const Format& format) {
    return is_standard_output(arguments.value(format.option.name));
  };
  return std::ranges::any_of(file_formats, takes_stdout) ? stderr : stdout;
}

Arguments with_outputs_checked(Arguments arguments) {
  std::map<fs::path, const char*> taken;
  for (const auto& format : file_formats) {
    const char* flag = format.option.name;
    if (!arguments.has(flag)) continue;
    const fs::path path = arguments.value(flag);
    check_output(flag, path);
    if (!is_stream(path) && is_input(arguments, path)) {
      throw InputError(
          fmt::format("--{} would overwrite {}, which this command reads; name another file", flag,
                      path.string()));
    }
    const auto [other, is_free] =
        taken.emplace(is_standard_output(path) ? "-" : real_path(path), flag);
    if (!is_free && path != "/dev/null") {
      throw InputError(fmt::format("--{} and --{} both name {}; give each a file of its own",
                                   other->second, flag, path.string()));
    }
  }
  return arguments;
}

Background read_background(Run& run, const Report& report, const Arguments& arguments,
                           const std::stop_token& stop) {
  Background background;
  try {
    if (arguments.has("junit")) background.test_files = run.read_artifacts("*.[xX][mM][lL]", stop);
  } catch (const Error& error) {
    print_message(fmt::format("the JUnit report lacks the jobs' own cases: {}", error.what()));
    background.lacks_cases = true;
  }
  try {
    const bool prints_summary = !arguments.has("quiet") || report.exit_code() != 0;
    const auto has = [&](const char* flag) { return arguments.has(flag); };
    if (prints_summary ||
        std::ranges::any_of(std::array{"json", "html", "markdown", "notify"}, has))
      background.history = run.history(stop);
  } catch (const Error& error) {
    print_message(fmt::format("the report lacks the earlier runs: {}", error.what()));
  }
  return background;
}

int deliver(const Report& report, const Arguments& arguments, Session& session, int exit_code,
            const Background& background) {
  bool delivered = !background.lacks_cases;
  for (const auto& [option, write] : file_formats) {
    if (!arguments.has(option.name)) continue;
    delivered =
        write_report(arguments.value(option.name), write(report, background), session) && delivered;
  }
  if (!arguments.has("quiet") || exit_code != 0) print_summary(report, arguments, background);
  if (arguments.has("notify"))
    delivered =
        notify(arguments, report, to_json(report, background.history), exit_code) && delivered;
  return delivered || exit_code != 0 ? exit_code : 3;
}

void withdraw_prometheus_file(const fs::path& path, Session& session) {
  if (std::error_code ignored; is_stream(path) || !fs::is_regular_file(path, ignored)) return;
  std::ifstream file(path);
  std::string kept;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("hpclaunch_run_exit_code") && !line.ends_with(" 0")) return;
    if (text::contains(line.substr(0, line.find('{')), "hpclaunch_run_start_time_seconds"))
      kept += line + "\n";
  }
  write_report(path, kept, session);
}

void withdraw_reports(const Arguments& arguments, Session& session) {
  for (const auto& format : file_formats) {
    const std::string flag = format.option.name;
    for (const auto& path : safe_paths_of(arguments, flag))
      flag == "prometheus" ? withdraw_prometheus_file(path, session) : remove_report(path, session);
  }
}

void write_interim_reports(const Report& report, const Arguments& arguments, Session& session) {
  withdraw_reports(arguments, session);
  for (const auto& [option, write] : file_formats) {
    const std::string flag = option.name;
    if (arguments.has(flag) && flag != "prometheus" && !is_stream(arguments.value(flag)))
      write_report(arguments.value(flag), write(report, {}), session);
  }
}

void write_stand_in(const Arguments& arguments, Session& session, const std::string& flag,
                    const std::string& text) {
  for (const auto& path : safe_paths_of(arguments, flag)) {
    try {
      check_output(flag.c_str(), path);
      write_report(path, text, session);
    } catch (const InputError&) {
      remove_report(path, session);
    }
  }
}

void deliver_trouble(const Arguments& arguments, Session& session, const Trouble& trouble) {
  constexpr std::size_t longest_reason = 1000;
  const Outcome outcome{.verdict = trouble.exit_code > 128 ? Verdict::cancelled : Verdict::error,
                        .reason = text::shorten(text::one_line(trouble.message), longest_reason)};
  const Report report{.suite = session.suite,
                      .cluster = guess_cluster_name(arguments, session),
                      .created = std::chrono::system_clock::now(),
                      .jobs = {{.name = program_name(), .attempts = {outcome}}}};
  const auto expanded = with_suite(arguments, session.suite);
  for (const auto& [option, write] : file_formats) {
    if (expanded.has(option.name))
      write_stand_in(expanded, session, option.name, write(report, {}));
  }
  notify(arguments, report, to_json(report, {}), trouble.exit_code, trouble.message);
}

}  // namespace hpclaunch::cli
