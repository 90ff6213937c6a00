// Runs the built CLI against a sandbox, as a user would.
#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/sandbox.hpp"

namespace hpclaunch::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using Words = std::vector<std::string>;
using Json = nlohmann::json;

struct Finished {
  /// 128 plus the number, after a signal that killed it.
  int code = -1;
  std::string out;
  std::string err;
  /// The `--json` document, for commands that write one.
  Json report;

  [[nodiscard]] const Json& job(const std::string& name) const;
  [[nodiscard]] std::string verdict(const std::string& name) const {
    return job(name).at("verdict");
  }
  [[nodiscard]] std::string reason(const std::string& name) const { return job(name).at("reason"); }
};

std::ostream& operator<<(std::ostream& stream, const Finished& finished);

/// A program in the background. Killed if it outlives the object.
class Process {
 public:
  /// `environment` holds `NAME=VALUE` words, added to the test's own.
  explicit Process(const Words& argv, const Words& environment = {}, bool writes_report = false);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void signal(int number) const;
  bool is_running();
  [[nodiscard]] std::string err() const { return read_file(files_ / "err"); }
  [[nodiscard]] std::string out() const { return read_file(files_ / "out"); }
  /// Throws when it has not ended within a few minutes.
  Finished finish();

 private:
  TempDir files_;
  pid_t pid_ = 0;
  int code_ = -1;
};

std::string cli_path();

/// Throws, naming `what`, when the condition does not come true within a few minutes.
void await(const std::string& what, const std::function<bool()>& condition);

/// All processes below this one, parents first.
std::vector<pid_t> descendants_of(pid_t pid);

class Site : public Sandbox {
 public:
  explicit Site(const Words& up_arguments = {});

  /// Sets a key of the cluster file, or with an empty value removes it.
  void configure(const std::string& key, const std::string& value) const;
  /// Writes the suite file. Its jobs can use `$BOX`, the sandbox's folder.
  std::string suite(const std::string& yaml) const;

  /// `hpclaunch WORDS --cluster ...`, with `--json` where the command has it.
  [[nodiscard]] std::unique_ptr<Process> start(Words words, const Words& environment = {}) const;
  Finished run(const Words& words, const Words& environment = {}) const;
  Finished submit(const std::string& yaml, Words flags = {}, const Words& environment = {}) const;

  /// Runs bash with Slurm's commands, and returns its trimmed output. Throws when it fails.
  std::string sh(const std::string& script) const;
  /// Puts a bash script in front of one of Slurm's commands on the login node. `real` runs that.
  void wrap(const std::string& command, const std::string& script) const;

  /// The ids of the jobs in these states, such as `pending,running`.
  [[nodiscard]] Words jobs_in(const std::string& states) const;
  /// How many jobs Slurm has accepted, of those that it remembers.
  [[nodiscard]] std::size_t submitted() const { return jobs_in("all").size(); }
  /// The lines of a file in the sandbox's folder; none when it is missing.
  [[nodiscard]] Words lines(const std::string& name) const;
  /// How many SSH logins there have been.
  [[nodiscard]] int logins() const;
  void await_file(const std::string& name) const;
  void await_empty_queue() const;
  /// Signals each login's sshd process, and with `shells` also what those run.
  void signal_logins(int number, bool shells = false) const;
};

/// A command that notes its start in the file `ran`, and ends once the file `go` exists.
inline const std::string gated = R"('echo x >>$BOX/ran; until [ -e $BOX/go ]; do sleep 0.1; done')";

}  // namespace hpclaunch::test
