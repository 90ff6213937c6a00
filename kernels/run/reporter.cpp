#include "run/reporter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "run/system.hpp"

namespace hpclaunch::workload {
namespace {

const char* verdict_name(Verdict verdict) {
  constexpr Names<4> names{"passed", "wrong", "hung", "failed"};
  return names[static_cast<size_t>(verdict)];
}

bool print_to(std::FILE* stream, const std::string& line) {
  return std::fprintf(stream, "%s\n", line.c_str()) >= 0 && std::fflush(stream) == 0;
}

std::string on_one_line(std::string text) {
  for (char& letter : text) letter = letter == '\n' ? ' ' : letter;
  return text;
}

Json::Members gpu_members(const GpuName& gpu) {
  return {{"index", Json::number(gpu.index)},
          {"bus_id", Json::string(gpu.bus_id)},
          {"model", Json::string(gpu.model)}};
}

}  // namespace

Reporter::Reporter(const Options& options, const Launch& launch)
    : options_(options), hosts_(std::max(launch.ranks, launch.rank + 1)) {
  hosts_[launch.rank] = launch.node;
  set("backend", Json::string(options.backend == Backend::nccl ? "nccl" : "mpi"));
  set("seed", Json::number(options.seed));
  set("sizes", Json::array({}));
  for (auto& variable : tuning_variables()) settings_.insert(std::move(variable));
  if (options.json != "-") return;
  if (std::FILE* copy = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w")) {
    standard_output_ = copy;
    dup2(STDERR_FILENO, STDOUT_FILENO);
  }
}

void Reporter::update_settings() {
  const std::lock_guard lock(mutex_);
  for (auto& variable : tuning_variables()) {
    // The program has overwritten NCCL_DEBUG* to read the log, so those are not the user's.
    if (variable.first.rfind("NCCL_DEBUG", 0) != 0) settings_.insert(std::move(variable));
  }
}

void Reporter::warn(const std::string& warning) {
  print("# warning: " + warning);
  const std::lock_guard lock(mutex_);
  warnings_.push_back(warning);
}

void Reporter::set(const std::string& name, Json value) {
  const std::lock_guard lock(mutex_);
  for (auto& field : fields_) {
    if (field.first != name) continue;
    field.second = std::move(value);
    return;
  }
  fields_.emplace_back(name, std::move(value));
}

void Reporter::add_metric(const std::string& name, double value) {
  const std::lock_guard lock(mutex_);
  metrics_.emplace_back(name, Json::number(value));
}

void Reporter::set_hosts(Hosts hosts) {
  const std::lock_guard lock(mutex_);
  hosts_ = std::move(hosts);
}

Hosts Reporter::hosts() const {
  const std::lock_guard lock(mutex_);
  return hosts_;
}

void Reporter::set_gpu(int rank, const GpuName& gpu) {
  const std::lock_guard lock(mutex_);
  gpus_[rank] = gpu;
}

std::optional<GpuName> Reporter::gpu_of(int rank) const {
  const std::lock_guard lock(mutex_);
  const auto found = gpus_.find(rank);
  return found == gpus_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Reporter::gpu_lines() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> lines;
  lines.reserve(gpus_.size());
  for (const auto& [rank, gpu] : gpus_)
    lines.push_back(rank_name(hosts_, rank) + ": " + gpu.text());
  return lines;
}

const GpuName* Reporter::suspected_gpu(const Suspect& suspect) const {
  const auto found = gpus_.find(suspect.rank);
  return found == gpus_.end() || suspect.is_whole_node ? nullptr : &found->second;
}

std::string Reporter::full_reason(const Outcome& outcome) const {
  const GpuName* gpu = outcome.suspects.empty() ? nullptr : suspected_gpu(outcome.suspects.front());
  if (gpu == nullptr) return outcome.reason;
  return format("%s; rank %d has %s", outcome.reason.c_str(), outcome.suspects.front().rank,
                gpu->text().c_str());
}

void Reporter::print(const std::string& line) const { print_to(stdout, line); }

std::optional<std::string> Reporter::clear_document() const {
  const std::string& path = options_.json;
  if (path.empty() || path == "-") return std::nullopt;
  const bool special = is_special_file(path);
  if (special ? write_whole(path, "") : access(folder_of(path).c_str(), W_OK | X_OK) == 0) {
    if (special || unlink(path.c_str()) == 0 || errno == ENOENT) return std::nullopt;
  }
  return "--json: cannot write " + path + ": " + last_error() +
         "; give a file in a folder that exists and is writable";
}

void Reporter::settle(const Outcome& failure) {
  const std::lock_guard lock(mutex_);
  if (!settled_) settled_ = failure;
}

bool Reporter::is_settled() const {
  const std::lock_guard lock(mutex_);
  return settled_.has_value();
}

void Reporter::write_provisional(const Outcome& failure) const {
  const std::lock_guard lock(mutex_);
  const std::string& path = options_.json;
  if (path.empty() || path == "-" || is_special_file(path)) return;
  write_whole(path, document(failure) + "\n");
}

int Reporter::publish(const Outcome& latest) {
  const std::lock_guard lock(mutex_);
  if (!settled_ && latest.verdict != Verdict::passed) settled_ = latest;
  const Outcome& outcome = settled_ ? *settled_ : latest;
  const std::string& path = options_.json;
  const bool written = path.empty() || (path == "-" ? print_to(standard_output_, document(outcome))
                                                    : write_whole(path, document(outcome) + "\n"));
  const std::string write_error = last_error();
  const std::string line = verdict_name(outcome.verdict) + (": " + full_reason(outcome));
  if (outcome.verdict != Verdict::passed) {
    print_to(stderr, "hpclaunch-workload: " + (outcome.bad_usage ? outcome.reason : line));
    return outcome.exit_code();
  }
  if (!written) {
    print_to(stderr, "hpclaunch-workload: failed: cannot write " + path + ": " + write_error);
    return 1;
  }
  print(line);
  return 0;
}

std::string Reporter::document(const Outcome& outcome) const {
  std::vector<Json> hosts;
  hosts.reserve(hosts_.size());
  for (const std::string& host : hosts_) hosts.push_back(Json::string(host));
  std::vector<Json> suspects;
  suspects.reserve(outcome.suspects.size());
  for (const Suspect& suspect : outcome.suspects) {
    Json::Members members{{"rank", Json::number(suspect.rank)},
                          {"node", hosts.at(suspect.rank)},
                          {"kind", Json::string(suspect.kind)},
                          {"reason", Json::string(on_one_line(suspect.reason))}};
    if (const GpuName* gpu = suspected_gpu(suspect)) {
      members.emplace_back("gpu", Json::object(gpu_members(*gpu)));
    }
    suspects.push_back(Json::object(members));
  }
  std::vector<Json> gpus;
  gpus.reserve(gpus_.size());
  for (const auto& [rank, gpu] : gpus_) {
    if (gpus_.size() < hosts.size()) break;
    Json::Members members = gpu_members(gpu);
    members.insert(members.begin(), {{"rank", Json::number(rank)}, {"node", hosts.at(rank)}});
    gpus.push_back(Json::object(members));
  }
  const bool passed = outcome.verdict == Verdict::passed;
  const bool checked =
      options_.check != Check::none && (passed || outcome.verdict == Verdict::wrong);
  Json::Members members{{"schema", Json::number(1)},
                        {"workload", Json::string(options_.workload)},
                        {"verdict", Json::string(verdict_name(outcome.verdict))},
                        {"reason", Json::string(on_one_line(full_reason(outcome)))},
                        {"checked", Json::boolean(checked)},
                        {"check", Json::string(name_of(options_.check))},
                        {"ranks", Json::number(hosts_.size())},
                        {"hosts", Json::array(hosts)},
                        {"gpus", Json::array(gpus)},
                        {"suspects", Json::array(suspects)},
                        {"metrics", Json::object(passed ? metrics_ : Json::Members())}};
  if (options_.injection && !outcome.bad_usage) {
    members.emplace_back("injected", Json::string(options_.injection->text));
  }
  if (!outcome.mismatch.empty()) members.emplace_back("mismatch", Json::object(outcome.mismatch));
  if (outcome.cause != nullptr) members.emplace_back("cause", Json::string(outcome.cause));
  if (!warnings_.empty()) members.emplace_back("warnings", Json::strings(warnings_));
  Json::Members settings;
  for (const auto& [name, value] : settings_) settings.emplace_back(name, Json::string(value));
  members.emplace_back("settings", Json::object(settings));
  members.insert(members.end(), fields_.begin(), fields_.end());
  return Json::object(members).text();
}

}  // namespace hpclaunch::workload
