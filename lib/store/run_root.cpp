#include "store/run_root.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/strings.hpp"
#include "embedded/store_attempts.hpp"
#include "embedded/store_files.hpp"
#include "embedded/store_runs.hpp"
#include "slurm/client.hpp"
#include "store/line_records.hpp"
#include "store/run_folder.hpp"

namespace hpclaunch::store {

std::string index_time(std::int64_t ms) { return fmt::format("{:013}", ms); }

std::string run_entry(std::int64_t created_ms, const std::string& folder) {
  return fmt::format("run.{}.{}", index_time(created_ms), folder);
}

std::string encode_choice(const Choice& choice) {
  return encode_fields({{"cluster", choice.cluster}, {"reason", choice.reason}});
}

Choice decode_choice(std::string_view text, std::string_view path) {
  auto fields = decode_fields(text, path);
  if (!fields) {
    throw ClusterError(
        fmt::format("{} is damaged, so the run's cluster is not known. Remove the file "
                    "once every cluster can be reached",
                    path));
  }
  return {(*fields)["cluster"], (*fields)["reason"]};
}

shell::Program RunRoot::program() const {
  shell::Program program;
  program.use(embedded::store_files);
  program.use(embedded::store_runs);
  program.call({"use_root", cluster_.run_dir});
  return program;
}

void RunRoot::make_folder(shell::Program& program, const std::string& name) const {
  program.call(
      {"make_run_folder", text::file_name_for(name), cluster_.private_runs ? "private" : "open"});
}

FoundRun RunRoot::finish_finding(shell::Program& program, const std::string& name) {
  program.call({"find_run", name.empty() ? "" : text::file_name_for(name)});
  const auto reply = remote_.run(program, stop_);
  FoundRun found{.path = reply.get("folder").at(1), .released = reply.find("released") != nullptr};
  if (const auto* plan = reply.find("plan"))
    found.plan = decode_plan(plan->at(1), found.path + "/plan.json");
  if (const auto* choice = reply.find("choice"))
    found.choice = decode_choice(choice->at(1), found.path + "/cluster");
  return found;
}

FoundRun RunRoot::find(const std::string& name) {
  auto calls = program();
  return finish_finding(calls, name);
}

FoundRun RunRoot::create(const StoredPlan& plan) {
  auto calls = program();
  slurm::prepare(calls, cluster_);
  make_folder(calls, plan.run);
  calls.call({"publish_plan", encode_plan(plan), text::file_name_for(plan.suite),
              run_entry(ms_of(plan.created), text::file_name_for(plan.run))});
  return finish_finding(calls, plan.run);
}

void RunRoot::stage(const StoredPlan& plan, const std::map<std::string, Blob>& blobs) {
  constexpr std::size_t bytes_per_trip = 4 << 20;
  constexpr std::size_t cost_of_a_call = 16 << 10;
  std::optional<shell::Program> calls;
  std::size_t load = 0;
  const auto send = [&] {
    if (calls) remote_.run(*std::exchange(calls, std::nullopt), stop_, std::chrono::minutes(10));
    load = 0;
  };
  const auto add = [&](const std::vector<std::string>& words, std::string_view data = {}) {
    if (load + data.size() > bytes_per_trip) send();
    if (!calls) make_folder(calls.emplace(program()), plan.run);
    calls->call(words);
    calls->attach(data);
    load += data.size() + cost_of_a_call;
  };
  std::map<std::string, std::string> lists;
  for (const auto& entry : blobs) lists[entry.first];
  for (const auto& shared : share_files(blobs)) {
    const auto name = shared.blob.archive_name();
    std::size_t offset = 0;
    std::string piece;
    const auto add_piece = [&] {
      add({"stage_piece", plan.token, name, std::to_string(offset), std::to_string(piece.size())},
          piece);
      offset += piece.size();
      piece.clear();
    };
    shared.blob.write_archive([&](std::string_view bytes) {
      if (piece.size() + bytes.size() > bytes_per_trip) add_piece();
      piece += bytes;
    });
    add_piece();
    add({"finish_blob", plan.token, name});
    for (const auto& user : shared.users) lists[user] += name + "\n";
  }
  for (const auto& [manifest, list] : lists) add({"list_blobs", manifest, list});
  send();
}

FoundRun RunRoot::record_choice(const std::string& name, const Choice& choice) {
  auto calls = program();
  make_folder(calls, name);
  calls.call({"publish_choice", encode_choice(choice)});
  return finish_finding(calls, name);
}

std::vector<GroupMember> RunRoot::group(const std::string& group, const StoredPlan* joining) {
  using std::chrono::milliseconds;
  auto calls = program();
  std::string record;
  if (joining != nullptr) {
    make_folder(calls, joining->run);
    record = encode_fields({{"run", joining->run},
                            {"token", joining->token},
                            {"created_ms", std::to_string(ms_of(joining->created))}});
  }
  calls.call({"join_group", text::file_name_for(group), record});
  std::vector<GroupMember> members;
  const auto reply = remote_.run(calls, stop_);
  for (const auto& member : reply.records()) {
    if (member.front() != "member") continue;
    auto fields = decode_fields(member.at(1), "the group record of " + member.at(2));
    if (!fields || (*fields)["token"].empty()) continue;
    members.push_back({member.at(2), (*fields)["run"], (*fields)["token"]});
    members.back().created += milliseconds(text::parse_digits((*fields)["created_ms"]).value_or(0));
  }
  return members;
}

void RunRoot::stop_member(const std::string& group, const GroupMember& member,
                          const StopOrder& order) {
  auto calls = program();
  calls.use(embedded::store_attempts);
  slurm::prepare(calls, cluster_);
  calls.call({"supersede", member.path, encode_stop_order(order), name_tag(member.token),
              text::file_name_for(group)});
  remote_.run(calls, stop_);
}

}  // namespace hpclaunch::store
