#include "shell/remote.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "embedded/remote_prelude.hpp"

namespace hpclaunch::shell {
namespace {

/// Parses the records that prelude.sh's `reply` wrote, and drops a truncated last one. The bytes
/// after the `finish` record are the reply's data.
Reply parse_reply(std::string out) {
  constexpr std::string_view opening("1\0begin\0", 8);
  auto at = std::min(out.find(opening), out.size());
  const auto next_field = [&]() -> std::optional<std::string> {
    const auto end = out.find('\0', at);
    if (end == std::string::npos) return std::nullopt;
    const auto start = std::exchange(at, end + 1);
    return out.substr(start, end - start);
  };
  std::vector<Record> records;
  while (records.empty() || records.back().front() != "finish") {
    const auto count = text::parse_digits(next_field().value_or("")).value_or(0);
    Record record;
    while (std::ssize(record) < count) {
      auto field = next_field();
      if (!field) break;
      record.push_back(std::move(*field));
    }
    if (count == 0 || std::ssize(record) < count) return Reply(std::move(records));
    records.push_back(std::move(record));
  }
  out.erase(0, at);
  return Reply(std::move(records), std::move(out));
}

}  // namespace

std::shared_ptr<Host> host_of(const Cluster& cluster) {
  if (cluster.host) return cluster.host;
  return cluster.ssh.destination.empty() ? local_host() : ssh_host(cluster.ssh);
}

void Program::use(std::string_view library) {
  if (std::find(libraries_.begin(), libraries_.end(), library) == libraries_.end()) {
    libraries_.push_back(library);
  }
}

void Program::call(const std::vector<std::string>& words) {
  calls_.append(text::shell_join(words)).append("\n");
}

void Program::call_for_data(const std::vector<std::string>& words) {
  last_call_ = text::shell_join(words) + "\n";
}

std::string Program::text() const {
  std::string text(embedded::remote_prelude);
  for (const auto library : libraries_) text += library;
  return text.append("{\nreply begin\n")
      .append(calls_)
      .append("reply finish\n" + last_call_ + "}\n");
}

const Record* Reply::find(std::string_view kind) const {
  const auto found = std::find_if(records_.begin(), records_.end(),
                                  [&](const Record& record) { return record.front() == kind; });
  return found == records_.end() ? nullptr : &*found;
}

const Record& Reply::get(std::string_view kind) const {
  if (const auto* record = find(kind)) return *record;
  throw ClusterError(fmt::format("the login node's reply lacks its \"{}\" part", kind));
}

Remote::Remote(const Cluster& cluster) : cluster_name_(cluster.name), host_(host_of(cluster)) {}

Reply Remote::run(const Program& program, const std::stop_token& stop,
                  std::chrono::milliseconds timeout) {
  // An inherited `set -x` would print the program, secrets included, to standard error.
  Command command{.argv = {"bash", "--norc", "-c", "set +xv; eval \"$(cat)\""},
                  .input = program.text(),
                  .timeout = timeout,
                  .stop = stop};
  if (!program.data().empty()) {
    command.argv.back() =
        fmt::format("set +xv; exec 4<&0; eval \"$(head -c {})\"", command.input.size());
    command.input += program.data();
  }
  auto result = host_->run(command);
  auto reply = parse_reply(std::move(result.out));
  has_answered_ = has_answered_ || !reply.records().empty();
  if (const auto* failure = reply.find("failure")) {
    if (reply.find("disk-full") != nullptr) throw RunDirFull(about(failure->at(1)));
    throw ClusterError(about(failure->at(1)));
  }
  if (reply.find("finish") == nullptr) fail(result);
  return reply;
}

std::string Remote::read(const std::string& path, std::uint64_t offset, std::size_t bytes,
                         const std::stop_token& stop) {
  auto result = host_->run(
      {.argv = {"env", "LC_ALL=C", "dd", "if=" + path, "bs=1M", "iflag=skip_bytes,count_bytes",
                fmt::format("skip={}", offset), fmt::format("count={}", bytes), "status=none"},
       .timeout = std::chrono::minutes(2),
       .stop = stop});
  if (result.ending != Ending::exited) fail(result);
  if (result.code != 0 && !text::contains(result.err, "No such file"))
    throw ClusterError(about(result.err));
  return std::move(result.out);
}

std::string Remote::about(std::string_view what) const {
  return fmt::format("cluster {}: {}", cluster_name_, text::printable(text::trim(what)));
}

void Remote::fail(const CommandResult& result) const {
  if (result.ending == Ending::refused) throw ClusterError(about(result.problem));
  if (result.ending == Ending::not_started || result.ending == Ending::unknown) {
    throw LostContact(about(result.problem));
  }
  constexpr std::size_t shown_bytes = 1000;
  throw LostContact(about(fmt::format(
      "the shell on the login node {} {} before its work was done\n{}",
      result.ending == Ending::exited ? "exited with code" : "was killed by signal", result.code,
      result.err.substr(result.err.size() - std::min(result.err.size(), shown_bytes)))));
}

}  // namespace hpclaunch::shell
