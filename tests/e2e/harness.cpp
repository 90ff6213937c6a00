#include "e2e/harness.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "support/ci_variables.hpp"

namespace hpclaunch::test {

namespace fs = std::filesystem;

const Json& Finished::job(const std::string& name) const {
  if (report.contains("jobs")) {
    for (const auto& entry : report.at("jobs")) {
      if (entry.at("name") == name) return entry;
    }
  }
  throw std::runtime_error(
      fmt::format("no job {} in the report; exit {}\n{}{}", name, code, err, out));
}

std::ostream& operator<<(std::ostream& stream, const Finished& finished) {
  return stream << "exit " << finished.code << "\n" << finished.err << finished.out;
}

Process::Process(const Words& argv, const Words& environment, bool writes_report) {
  Words words{"env", "XDG_STATE_HOME=" + (files_ / "state").string()};
  words.insert(words.end(), environment.begin(), environment.end());
  words.insert(words.end(), argv.begin(), argv.end());
  if (writes_report) {
    words.insert(std::find(words.begin(), words.end(), "--"), {"--json", files_ / "report.json"});
  }
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, (files_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, (files_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawnp(&pid_, "env", &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + argv.front());
}

Process::~Process() {
  if (!is_running()) return;
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (code_ < 0) kill(pid_, number);
}

bool Process::is_running() {
  int status = 0;
  if (code_ < 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return code_ < 0;
}

Finished Process::finish() {
  try {
    await("the end of a program", [&] { return !is_running(); });
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}; it printed:\n{}", error.what(), err()));
  }
  Finished finished{code_, out(), err(), {}};
  // Sanitizers exit with 1, which is also a verdict.
  EXPECT_THAT(finished.err, testing::Not(testing::ContainsRegex("Sanitizer|runtime error:")));
  if (fs::exists(files_ / "report.json"))
    finished.report = Json::parse(read_file(files_ / "report.json"));
  return finished;
}

std::string cli_path() { return binary_dir() + "/bin/hpclaunch"; }

void await(const std::string& what, const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 8min) throw std::runtime_error("gave up waiting for " + what);
    std::this_thread::sleep_for(waited < 1s ? 20ms : 100ms);
  }
}

std::vector<pid_t> descendants_of(pid_t pid) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto id = text::parse_digits(entry.path().filename().string());
    std::string stat;
    if (!id || !std::getline(std::ifstream(entry.path() / "stat"), stat)) continue;
    const auto fields = text::split(std::string_view(stat).substr(stat.rfind(')')), ' ');
    children.emplace(text::parse_digits(fields.at(2)).value_or(0), *id);
  }
  std::vector<pid_t> found{pid};
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (auto [child, end] = children.equal_range(found[i]); child != end; ++child)
      found.push_back(child->second);
  }
  return {found.begin() + 1, found.end()};
}

Site::Site(const Words& up_arguments) : Sandbox(up_arguments) {
  clear_ci_variables();
  configure("variables", fmt::format("{{BOX: {}}}", dir().string()));
}

void Site::configure(const std::string& key, const std::string& value) const {
  std::string yaml = value.empty() ? "" : fmt::format("{}: {}\n", key, value);
  const auto old = read_file(cluster_file());
  for (const auto line : text::split(old, '\n')) {
    if (!line.empty() && !line.starts_with(key + ":")) yaml.append(line).append("\n");
  }
  write_file(cluster_file(), yaml);
}

std::string Site::suite(const std::string& yaml) const {
  return write_file(dir() / "suite.yaml", yaml);
}

std::unique_ptr<Process> Site::start(Words words, const Words& environment) const {
  const bool reports =
      words.front() == "submit" || words.front() == "wait" || words.front() == "status";
  words.insert(std::find(words.begin(), words.end(), "--"), {"--cluster", cluster_file()});
  words.insert(words.begin(), cli_path());
  return std::make_unique<Process>(words, environment, reports);
}

Finished Site::run(const Words& words, const Words& environment) const {
  return start(words, environment)->finish();
}

Finished Site::submit(const std::string& yaml, Words flags, const Words& environment) const {
  flags.insert(flags.begin(), {"submit", suite(yaml)});
  return run(flags, environment);
}

std::string Site::sh(const std::string& script) const {
  const auto result = shell(script);
  if (!result.succeeded())
    throw std::runtime_error(fmt::format("{} failed: {}{}", script, result.out, result.err));
  return std::string(text::trim(result.out));
}

void Site::wrap(const std::string& command, const std::string& script) const {
  const auto draft = write_program(
      dir() / "wrapper", fmt::format("#!/bin/bash\nBOX={}\nreal() {{ {} \"$@\"; }}\n{}\n",
                                     dir().string(), sh("command -v " + command), script));
  fs::create_directories(dir() / "home/bin");
  fs::rename(draft, dir() / "home/bin" / command);
}

Words Site::jobs_in(const std::string& states) const {
  const auto listing = sh("squeue -h -S i -o %i -t " + states);
  const auto ids = text::lines(listing);
  return {ids.begin(), ids.end()};
}

Words Site::lines(const std::string& name) const {
  if (!fs::exists(dir() / name)) return {};
  const auto content = read_file(dir() / name);
  const auto found = text::lines(content);
  return {found.begin(), found.end()};
}

int Site::logins() const {
  return std::stoi(sh("cat log/sshd* | grep -c 'Accepted publickey' || true"));
}

void Site::await_file(const std::string& name) const {
  await(name, [&] { return fs::exists(dir() / name); });
}

void Site::await_empty_queue() const {
  await("an empty queue", [&] { return jobs_in("pending,running,completing").empty(); });
}

void Site::signal_logins(int number, bool shells) const {
  for (const pid_t process : descendants_of(pid("sshd"))) {
    std::string name;
    std::getline(std::ifstream(fmt::format("/proc/{}/comm", process)), name);
    if (shells || name.starts_with("sshd")) kill(process, number);
  }
}

}  // namespace hpclaunch::test
