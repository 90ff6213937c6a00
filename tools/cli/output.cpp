#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <random>
#include <system_error>

#include "cli/terminal.hpp"
#include "hpclaunch/formats.hpp"
#include "hpclaunch/host.hpp"
#include "text/strings.hpp"

namespace hpclaunch::cli {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

bool is_standard_output(const fs::path& path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
}

struct Format {
  Option option;
  std::string (*write)(const Report&, const Background&);
};

constexpr std::array<Format, 6> file_formats{{
    {{"json", "FILE", "write the report as JSON; - is standard output"},
     [](const Report& report, const Background&) { return to_json(report); }},
    {{"junit", "FILE", "as JUnit XML, with the cases in the jobs' artifacts"},
     [](const Report& report, const Background& more) {
       return to_junit(report, more.test_files);
     }},
    {{"html", "FILE", "as one web page, with charts and trends"},
     [](const Report& report, const Background& more) { return to_html(report, more.history); }},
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

/// The draft is on disk before it gets the name, and has the mode of the file that it replaces.
bool replace_file(const fs::path& target, const std::string& text) {
  // Process ids repeat among the containers and hosts that share a folder.
  const auto draft = target.parent_path() /
                     fmt::format(".hpclaunch-draft-{}-{:x}", getpid(), std::random_device()());
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  if (file == nullptr) return false;
  std::error_code ignored;
  if (const auto old = fs::status(target, ignored); fs::is_regular_file(old))
    fs::permissions(draft, old.permissions(), ignored);
  const bool written = write_to(file, text) && (fsync(fileno(file)) == 0 || errno == EINVAL);
  if (std::fclose(file) == 0 && written && std::rename(draft.c_str(), target.c_str()) == 0)
    return true;
  const int cause = errno;
  fs::remove(draft, ignored);
  errno = cause;
  return false;
}

/// A pipe or a device, which cannot be replaced.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return is_standard_output(path) || fs::is_other(path, ignored) || path == "/dev/stderr" ||
         path.string().starts_with("/dev/fd/");
}

/// Where links lead, so that a link stays one.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  auto real = fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : real;
}

void check_output(const char* flag, const fs::path& path) {
  if (path.empty()) throw InputError(fmt::format("--{} is empty; name a file", flag));
  if (is_stream(path)) return;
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

void print_summary(const Report& report, const Arguments& arguments, const History& history) {
  const bool stdout_is_taken =
      std::any_of(file_formats.begin(), file_formats.end(), [&](const Format& format) {
        return is_standard_output(arguments.value(format.option.name));
      });
  std::FILE* stream = stdout_is_taken ? stderr : stdout;
  write_to(stream, to_text(report, history,
                           {.columns = size_of(stream).columns,
                            .colour = has_colour(stream),
                            .full = arguments.has("full")}));
}

bool notify(const std::string& command, const Report& report, int exit_code) {
  const auto result = local_host()->run(
      {.argv = {"env", "HPCLAUNCH_RUN=" + report.run,
                fmt::format("HPCLAUNCH_VERDICT={}", to_string(report.verdict())),
                fmt::format("HPCLAUNCH_EXIT_CODE={}", exit_code), "bash", "-c", command},
       .input = to_json(report),
       .timeout = std::chrono::minutes(5)});
  write_to(stderr, result.out + result.err);
  if (!result.succeeded()) {
    print_message("the --notify command failed: " +
                  (result.problem.empty() ? fmt::format("code {}", result.code) : result.problem));
  }
  return result.succeeded();
}

}  // namespace

void write_output(const fs::path& path, const std::string& text) {
  if (!(is_stream(path) ? write_stream(path, text) : replace_file(real_path(path), text)))
    throw Error(fmt::format("cannot write {}: {}", path.string(), last_error()));
}

OptionGroup format_options() {
  OptionGroup group{"Report", {}};
  for (const auto& format : file_formats) group.options.push_back(format.option);
  group.options.push_back(full_option);
  group.options.push_back(
      {"quiet", nullptr, "print nothing unless something went wrong", false, 'q'});
  return group;
}

void check_outputs(const Arguments& arguments) {
  std::map<fs::path, const char*> taken;
  for (const auto& format : file_formats) {
    const char* flag = format.option.name;
    if (!arguments.has(flag)) continue;
    const fs::path path = arguments.value(flag);
    check_output(flag, path);
    const auto [other, is_free] =
        taken.emplace(is_standard_output(path) ? "-" : real_path(path), flag);
    if (!is_free && path != "/dev/null") {
      throw InputError(fmt::format("--{} and --{} both name {}; give each a file of its own",
                                   other->second, flag, path.string()));
    }
  }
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
    if (prints_summary || arguments.has("html") || arguments.has("markdown"))
      background.history = run.history(stop);
  } catch (const Error& error) {
    print_message(fmt::format("the report lacks the earlier runs: {}", error.what()));
  }
  return background;
}

int deliver(const Report& report, const Arguments& arguments, int exit_code,
            const Background& background) {
  bool delivered = !background.lacks_cases;
  for (const auto& [option, write] : file_formats) {
    try {
      if (arguments.has(option.name))
        write_output(arguments.value(option.name), write(report, background));
    } catch (const Error& error) {
      print_message(error.what());
      delivered = false;
    }
  }
  if (!arguments.has("quiet") || exit_code != 0)
    print_summary(report, arguments, background.history);
  if (arguments.has("notify"))
    delivered = notify(arguments.value("notify"), report, exit_code) && delivered;
  return delivered || exit_code != 0 ? exit_code : 3;
}

}  // namespace hpclaunch::cli
