// Runs a batch of shell calls on the login node in one round trip.
#pragma once

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "hpclaunch/cluster.hpp"

namespace hpclaunch::shell {

/// Contact broke or timed out. The program may have run in whole, in part or not at all.
class LostContact : public ClusterError {
 public:
  using ClusterError::ClusterError;
};

/// The program stopped because run_dir is full or over quota. It is safe to run again.
class RunDirFull : public ClusterError {
 public:
  using ClusterError::ClusterError;
};

/// `cluster.host` if it is set; otherwise a new local or SSH host.
std::shared_ptr<Host> host_of(const Cluster& cluster);

/// A bash program for the login node: files of shell functions, and a list of calls to them.
class Program {
 public:
  /// Includes a file of shell functions, once however often it is asked for.
  void use(std::string_view library);
  /// Adds a call. Each word arrives as one argument, whatever it holds.
  void call(const std::vector<std::string>& words);
  /// Sets the last call, whose bytes to descriptor 3 become `Reply::data`. They may be cut short.
  void call_for_data(const std::vector<std::string>& words);
  /// Adds bytes for the calls to read from descriptor 4. They may arrive cut short.
  void attach(std::string_view bytes) { data_ += bytes; }
  [[nodiscard]] const std::string& data() const { return data_; }
  /// The program's text. The calls are in one `{ }` block, so a truncated copy is a syntax error
  /// and runs none of them.
  [[nodiscard]] std::string text() const;

 private:
  std::vector<std::string_view> libraries_;
  std::string calls_;
  std::string last_call_;
  std::string data_;
};

/// The arguments of one `reply` call: its kind, then its fields.
using Record = std::vector<std::string>;

class Reply {
 public:
  explicit Reply(std::vector<Record> records, std::string data = {})
      : records_(std::move(records)), data_(std::move(data)) {}

  [[nodiscard]] const std::vector<Record>& records() const { return records_; }
  [[nodiscard]] const std::string& data() const { return data_; }
  /// The first record of a kind, or null.
  [[nodiscard]] const Record* find(std::string_view kind) const;
  /// As `find`; throws `ClusterError` when there is none.
  [[nodiscard]] const Record& get(std::string_view kind) const;

 private:
  std::vector<Record> records_;
  std::string data_;
};

class Remote {
 public:
  explicit Remote(const Cluster& cluster);

  /// Throws `LostContact`, or `ClusterError` when trying again would not help.
  Reply run(const Program& program, const std::stop_token& stop,
            std::chrono::milliseconds timeout = std::chrono::seconds(45));

  /// Up to `bytes` of a file from `offset`; nothing when there is no such file. Throws as `run`
  /// does.
  std::string read(const std::string& path, std::uint64_t offset, std::size_t bytes,
                   const std::stop_token& stop);

  /// Whether the cluster has ever answered.
  [[nodiscard]] bool has_answered() const { return has_answered_; }

 private:
  [[nodiscard]] std::string about(std::string_view what) const;
  /// Throws the right exception for a command that did not finish its work.
  [[noreturn]] void fail(const CommandResult& result) const;

  std::string cluster_name_;
  std::shared_ptr<Host> host_;
  bool has_answered_ = false;
};

}  // namespace hpclaunch::shell
