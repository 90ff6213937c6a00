#include "cli/output.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "cli/summary.hpp"
#include "cli/terminal.hpp"
#include "hpclaunch/host.hpp"
#include "text/strings.hpp"

namespace hpclaunch::cli {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

bool write_whole(const fs::path& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return false;
  const bool written = write_to(file, text);
  return std::fclose(file) == 0 && written;
}

/// A pipe or a device, which cannot be replaced.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path.string().starts_with("/dev/");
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
  const auto failure = [&] {
    return Error(fmt::format("cannot write {}: {}", path.string(), last_error()));
  };
  if (path == "-" || is_stream(path)) {
    if (!(path == "-" ? write_to(stdout, text) : write_whole(path, text))) throw failure();
    return;
  }
  std::error_code ignored;
  const auto target =
      fs::is_symlink(path, ignored) && fs::exists(path, ignored) ? fs::canonical(path) : path;
  const auto draft = target.parent_path() / fmt::format(".hpclaunch-draft-{}", getpid());
  if (write_whole(draft, text) && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  fs::remove(draft, ignored);
  errno = cause;
  throw failure();
}

void check_outputs(const Arguments& arguments) {
  const fs::path path = arguments.value("json");
  if (path.empty() || path == "-" || is_stream(path)) return;
  std::error_code ignored;
  const auto folder = fs::absolute(path).parent_path();
  fs::create_directories(folder, ignored);
  if (fs::is_directory(path, ignored))
    throw InputError(fmt::format("--json {} is a folder; name a file", path.string()));
  if (access((folder / ".").c_str(), W_OK) != 0) {
    throw InputError(fmt::format("--json cannot write in {}: {}; choose another folder",
                                 folder.string(), last_error()));
  }
}

int deliver(const Report& report, const Arguments& arguments, int exit_code) {
  bool delivered = true;
  if (arguments.has("json")) {
    try {
      write_output(arguments.value("json"), to_json(report));
    } catch (const Error& error) {
      print_message(error.what());
      delivered = false;
    }
  }
  if (!arguments.has("quiet") || exit_code != 0) {
    std::FILE* stream = arguments.value("json") == "-" ? stderr : stdout;
    write_to(stream, format_summary(report, has_colour(stream)));
  }
  if (arguments.has("notify"))
    delivered = notify(arguments.value("notify"), report, exit_code) && delivered;
  return delivered || exit_code != 0 ? exit_code : 3;
}

}  // namespace hpclaunch::cli
