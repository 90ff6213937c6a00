#include "nodes/check_store.hpp"

#include <fmt/format.h>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "embedded/nodes_check_store.hpp"
#include "embedded/nodes_probe.hpp"
#include "embedded/store_files.hpp"
#include "embedded/store_runs.hpp"
#include "fleet/check_names.hpp"
#include "fleet/check_report.hpp"
#include "model/json.hpp"
#include "nodes/network_tests.hpp"
#include "nodes/part_steps.hpp"
#include "shell/reconnect.hpp"
#include "verdict/inspection_json.hpp"

namespace hpclaunch::nodes {
namespace {

/// A bound on stored times, so that a damaged record cannot overflow a clock.
constexpr std::int64_t most_seconds = 8'000'000'000;

std::string compact(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A test is stored as the indices of its nodes, and then `one-way` if only the first sends. A
/// part test or a network test is stored as an object.
Json target_json(const TestTarget& target) {
  if (!target.part_test.empty()) return {{"node", target.first}, {"test", target.part_test}};
  Json json = target.members();
  if (target.network != nullptr)
    return {{"nodes", json}, {"network", target.network->name}, {"nic", target.nic}};
  if (target.is_one_way) json.push_back("one-way");
  return json;
}

TestTarget target_from(const Json& json, const Fleet& fleet) {
  if (json.contains("test")) {
    return {.first = static_cast<int>(count_at(json, "node", std::ssize(fleet.nodes) - 1)),
            .part_test = json.at("test")};
  }
  const auto& nodes = json.contains("network") ? json.at("nodes") : json;
  const auto place = [&](std::size_t index) {
    return static_cast<int>(
        count_at({{"node", nodes.at(index)}}, "node", std::ssize(fleet.nodes) - 1));
  };
  for (const auto* row : network_tests) {
    if (!json.contains("network") || json.at("network") != row->name) continue;
    TestTarget target{.first = place(0), .second = place(1), .network = row, .nic = json.at("nic")};
    for (std::size_t index = 2; index < nodes.size() && !row->is_of_one_nic; ++index)
      target.others.push_back(place(index));
    return target;
  }
  return {place(0), json.size() > 1 ? place(1) : none, json.size() > 2};
}

/// Values by metric name. Release 0.1.0 stored an array of four instead.
ByMetric<double> values_from(const Json& json) {
  if (!json.is_array()) return by_metric(json.get<std::map<std::string, double>>());
  const auto old = json.get<std::array<double, 4>>();
  return by_metric({{"node_busbw", old[0]},
                    {"lookup_bw", old[1]},
                    {"pair_busbw", old[2]},
                    {"cross_busbw", old[3]}});
}

Json usual_json(const UsualValues& usual) {
  return {{"name", usual.type.name},
          {"method", usual.type.method},
          {"metrics", usual.type.metrics},
          {"lowest", usual.lowest}};
}

UsualValues usual_from(const Json& json) {
  UsualValues usual{{json.at("name"), json.at("method")}};
  json.at("metrics").get_to(usual.type.metrics);
  json.at("lowest").get_to(usual.lowest);
  return usual;
}

}  // namespace

shell::Program CheckStore::program() const {
  shell::Program calls;
  calls.use(embedded::store_files);
  calls.use(embedded::store_runs);
  calls.use(embedded::nodes_probe);
  calls.use(embedded::nodes_check_store);
  calls.call({"use_root", cluster_.run_dir});
  calls.call({"use_check", text::file_name_for(name_)});
  return calls;
}

shell::Reply CheckStore::run(const shell::Program& program, const std::stop_token& stop) {
  return shell::retry_on_disconnect(remote_, cluster_.reconnect_for, stop, [&] {
    return remote_.run(program, stop, std::chrono::minutes(2));
  });
}

void CheckStore::load(const std::stop_token& stop) {
  auto calls = program();
  if (name_.empty()) calls.call({"use_latest_check"});
  calls.call({"send_records"});
  const auto reply = run(calls, stop);
  folder_ = reply.get("folder").at(1);
  for (const auto& record : reply.records()) {
    if (record.front() == "record") records_[record.at(2)] = record.at(1);
  }
}

void CheckStore::keep_record(const std::string& file, const std::string& text,
                             const std::stop_token& stop) {
  auto calls = program();
  if (file == fleet::header_file)
    calls.call({"make_check_folder", cluster_.private_runs ? "private" : "open"});
  calls.call({"keep_record", file, text});
  const auto reply = run(calls, stop);
  const auto* earlier = reply.find("record");
  records_[file] = earlier != nullptr ? earlier->at(1) : text;
}

template <class Decode>
auto CheckStore::decode(const std::string& file, Decode decode_json) const {
  using Result = std::optional<decltype(decode_json(Json()))>;
  const auto found = records_.find(file);
  if (found == records_.end()) return Result();
  try {
    const auto json = Json::parse(found->second);
    if (json.at("schema") >= 1 && json.at("schema") <= record_schema)
      return Result(decode_json(json));
  } catch (const Json::exception&) {
    throw ClusterError(fmt::format("{}/{} is damaged; use another run name", folder_, file));
  }
  throw ClusterError(fmt::format("{}/{} is of a later release; use that one", folder_, file));
}

void CheckStore::keep(const CheckHeader& header, const std::stop_token& stop) {
  const auto created = std::chrono::floor<std::chrono::seconds>(header.created.time_since_epoch());
  const auto& [nodes, topology, job, reservation, version, partition_topologies] = header.info;
  keep_record(fleet::header_file,
              compact({{"schema", record_schema},
                       {"name", name_},
                       {"token", header.token},
                       {"created", created.count()},
                       {"settings", header.settings},
                       {"own_job", header.own_job.id},
                       {"own_nodes", header.own_job.nodes},
                       {"nodes", nodes},
                       {"topology", topology},
                       {"job", job},
                       {"reservation", reservation},
                       {"version", version},
                       {"partition_topologies", partition_topologies},
                       {"chosen", header.choice.nodes},
                       {"retested", header.choice.retested},
                       {"choice_note", header.choice.note},
                       {"usual", map_each(header.usual, usual_json)}}),
              stop);
}

std::optional<CheckHeader> CheckStore::header() const {
  return decode(fleet::header_file, [](const Json& json) {
    const auto text_at = [&](const char* key) { return json.at(key).get<std::string>(); };
    return CheckHeader{
        text_at("token"),
        std::chrono::system_clock::time_point(
            std::chrono::seconds(count_at(json, "created", most_seconds))),
        text_at("settings"),
        {text_at("nodes"), text_at("topology"), text_at("job"), text_at("reservation"),
         json.value("version", ""),
         json.value("partition_topologies", std::map<std::string, std::string>())},
        {text_at("own_job"), text_at("own_nodes")},
        json.at("schema").get<int>(),
        {json.value("chosen", std::vector<std::string>()),
         json.value("retested", std::vector<std::string>()), json.value("choice_note", "")},
        map_each(json.value("usual", Json::array()), usual_from)};
  });
}

std::string CheckStore::stored_name() const {
  const auto folder_name = folder_.substr(folder_.rfind('/') + 1);
  const auto name_in = [&](const Json& json) { return json.value("name", folder_name); };
  return decode(fleet::header_file, name_in).value_or(folder_name);
}

void CheckStore::keep(int round, const std::vector<Batch>& batches, const std::stop_token& stop) {
  auto jobs = Json::array();
  for (const auto& batch : batches) {
    auto targets = Json::array();
    for (const auto& target : batch) targets.push_back(target_json(target));
    jobs.push_back(std::move(targets));
  }
  keep_record(fleet::batches_file(round),
              compact({{"schema", record_schema}, {"jobs", std::move(jobs)}}), stop);
}

std::optional<std::vector<Batch>> CheckStore::batches(int round, const Fleet& fleet) const {
  return decode(fleet::batches_file(round), [&](const Json& json) {
    std::vector<Batch> all;
    for (const auto& job : json.at("jobs")) {
      auto& batch = all.emplace_back(Batch{target_from(job.at(0), fleet)});
      for (std::size_t i = 1; i < job.size(); ++i) batch.push_back(target_from(job.at(i), fleet));
    }
    return all;
  });
}

void CheckStore::keep(int round, const RoundResults& results, const std::stop_token& stop) {
  auto tests = Json::array();
  for (const auto& test : results.tests) {
    tests.push_back({{"nodes", target_json(test)},
                     {"verdict", to_string(test.verdict)},
                     {"figures", by_name(test.medians)},
                     {"reason", test.reason},
                     {"suspect_gpus", test.suspect_gpus},
                     {"log", test.log},
                     {"means", by_name(test.means)},
                     {"tails", by_name(test.tails)},
                     {"culprit", test.culprit == none ? Json() : Json(test.culprit)},
                     {"properties", test.properties}});
    if (!test.inspections.empty()) tests.back()["inspections"] = inspections_json(test.inspections);
    if (!test.readings.empty()) tests.back()["readings"] = readings_json(test.readings);
    if (test.is_unsupported) tests.back()["unsupported"] = true;
    if (test.latency_us > 0) tests.back()["latency_us"] = test.latency_us;
    if (!test.nics.empty()) tests.back()["nics"] = test.nics;
  }
  keep_record(fleet::results_file(round),
              compact({{"schema", record_schema},
                       {"elapsed", results.elapsed.count()},
                       {"stopped", results.was_stopped},
                       {"emulated", results.is_emulated},
                       {"obstacles", results.obstacles},
                       {"lost", results.lost},
                       {"failed", results.failed},
                       {"tests", std::move(tests)}}),
              stop);
}

std::optional<RoundResults> CheckStore::results(int round, const Fleet& fleet) const {
  return decode(fleet::results_file(round), [&](const Json& json) {
    using ByName = std::map<std::string, std::string>;
    RoundResults results{.elapsed = std::chrono::seconds(count_at(json, "elapsed", most_seconds)),
                         .was_stopped = json.at("stopped").get<bool>(),
                         .is_emulated = json.at("emulated").get<bool>(),
                         .obstacles = json.at("obstacles").get<ByName>(),
                         .lost = json.at("lost").get<ByName>(),
                         .failed = json.value("failed", ByName())};
    for (const auto& test : json.at("tests")) {
      results.tests.push_back(
          {target_from(test.at("nodes"), fleet), round,
           verdict_named(test.at("verdict").get<std::string>()).value_or(Verdict::error),
           values_from(test.at("figures")), test.at("reason").get<std::string>(),
           test.at("suspect_gpus").get<ByName>(), test.at("log").get<std::string>(),
           values_from(test.value("means", Json::object())),
           values_from(test.value("tails", Json::object()))});
      auto& read = results.tests.back();
      read.inspections = verdict::inspections_from(test.value("inspections", Json::array()));
      read.properties = test.value("properties", read.properties);
      read.readings = readings_from(test.value("readings", Json::array()));
      read.is_unsupported = test.value("unsupported", false);
      read.latency_us = test.value("latency_us", 0.0);
      read.nics = test.value("nics", read.nics);
      for (const int node : read.members()) {
        if (test.value("culprit", Json()) == node) read.culprit = node;
      }
    }
    return results;
  });
}

void CheckStore::keep(const NodeReport& report, const std::vector<std::string>& unjudged,
                      bool is_final, const std::stop_token& stop) {
  const auto json = fleet::stored_report_json(report, unjudged, is_final);
  keep_record(is_final ? fleet::final_report_file : fleet::report_file(rounds_ended()),
              compact(json), stop);
}

std::optional<NodeReport> CheckStore::report() const {
  return decode(is_finished() ? fleet::final_report_file : fleet::report_file(rounds_begun()),
                [](const Json& json) { return fleet::stored_report_from(json).report; });
}

int CheckStore::rounds_begun() const {
  int count = 0;
  while (records_.contains(fleet::batches_file(count + 1))) ++count;
  return count;
}

int CheckStore::rounds_ended() const {
  int count = 0;
  while (records_.contains(fleet::results_file(count + 1))) ++count;
  return count;
}

void CheckStore::finish(const std::stop_token& stop) {
  keep_record(fleet::finished_file, compact({{"schema", record_schema}}), stop);
}

bool CheckStore::is_finished() const { return records_.contains(fleet::finished_file); }

}  // namespace hpclaunch::nodes
