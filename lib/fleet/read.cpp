// Reads the record's sources from the cluster, through its caches.
#include <fmt/format.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "fleet/check_names.hpp"
#include "fleet/documents.hpp"
#include "fleet/records.hpp"
#include "fleet/run_index.hpp"
#include "fleet/stored_checks.hpp"
#include "history/archive.hpp"
#include "slurm/rows.hpp"

namespace hpclaunch {
namespace fleet {
namespace {

/// These two bound the size of one reply from the cluster.
constexpr std::int64_t check_bytes_per_trip = 16 << 20;
constexpr std::size_t runs_per_batch = 200;

class SourceReader {
 public:
  SourceReader(const Cluster& cluster, const NodeRecordOptions& options)
      : cluster_(cluster), options_(options), store_(cluster, options.stop), listing_(list()) {}

  NodeRecords read() {
    sources_.now = unix_time(text::parse_digits(listed("now")).value_or(0));
    sources_.period_seconds = std::clamp<std::int64_t>(options_.period.count(), 0, sources_.now);
    read_nodes();
    const auto checks = choose_check_files(listed("checks"));
    std::future<CheckIndex> cached_checks;
    if (!checks.empty()) cached_checks = store_.load_meanwhile<CheckIndex>("checks");
    for (const auto line : text::lines(listed("traced"))) add_traced(line);
    // Files are listed in no order.
    std::ranges::sort(sources_.traced, {}, [](const TracedFailure& one) {
      return std::tie(one.time, one.job_id, one.summary);
    });
    for (const auto line : text::lines(listed("counters"))) {
      if (auto counters = decode_counters(line, cluster_.name))
        sources_.counters.push_back(std::move(*counters));
    }
    auto runs = read_runs(checks);
    const bool has_accounting = options_.use_accounting && read_accounting();
    if (!has_accounting) sources_.jobs = {.table = std::move(runs)};
    if (!checks.empty()) read_checks(checks, cached_checks.get());
    if (const auto closed = std::ssize(listed("closed")); closed > 0) {
      notes_.push_back(fmt::format(
          "{} of runs and checks cannot be read; to share them, set private_runs: false",
          text::count_of(closed, "folder")));
    }
    const auto checks_read = sources_.checks.sources.size();
    auto records = make_records(std::move(sources_), options_.nodes);
    if (records.checks == 0 && checks_read > 0) {
      notes_.push_back(
          fmt::format("no stored check counts: each is a drill, judged no node, or is of another "
                      "cluster than {}",
                      cluster_.name));
    }
    records.cluster = cluster_.name;
    records.has_accounting = has_accounting;
    records.notes = map_each(notes_, text::one_line);
    return records;
  }

 private:
  shell::Reply list() {
    auto calls = store_.slurm_program();
    calls.call(slurm::node_list_call());
    calls.call({"list_sources", std::to_string(options_.period.count() / day_seconds + 2)});
    return store_.run(calls);
  }

  /// Empty when `run_dir` does not exist yet.
  [[nodiscard]] std::string_view listed(std::string_view kind) const {
    const auto* record = listing_.find(kind);
    return record == nullptr ? std::string_view() : record->at(1);
  }

  void keep(const char* kind, const auto& cache) {
    if (!options_.writes_cache) return;
    if (const auto path = store_.keep_cache(kind, pack(cache)))
      notes_.push_back(fmt::format("the cache {} cannot be written, so this stays slow", *path));
  }

  void add_traced(std::string_view line) {
    if (auto failure = decode_traced(line, cluster_.name))
      sources_.traced.push_back(std::move(*failure));
  }

  void read_nodes() {
    const auto& sinfo = listing_.get("sinfo");
    if (sinfo.at(1) == "0") {
      sources_.nodes = slurm::list_nodes(sinfo.at(2));
    } else {
      notes_.push_back(
          "sinfo did not answer, so nodes that were never used or checked are missing: " +
          slurm::failure_of(sinfo));
    }
  }

  void read_checks(const std::map<std::string, CheckFiles>& checks, CheckIndex cached) {
    std::map<std::string, std::string> stamps;
    for (const auto& [folder, files] : checks) stamps[folder] = files.stamp;
    auto& index = sources_.checks = std::move(cached);
    const bool has_forgotten = index.keep_only(stamps);
    const auto known = index.sources.size();
    std::vector<std::string> batch;
    std::int64_t bytes = 0;
    for (const auto& [folder, files] : checks) {
      if (index.sources.contains(folder)) continue;
      batch.push_back(folder);
      if ((bytes += files.bytes) < check_bytes_per_trip) continue;
      add_checks(std::exchange(batch, {}), checks);
      bytes = 0;
    }
    if (!batch.empty()) add_checks(batch, checks);
    if (has_forgotten || index.sources.size() > known) keep("checks", index);

    std::vector<std::string> unread;
    for (const auto& entry : checks) {
      if (!index.sources.contains(entry.first)) unread.push_back(entry.first);
    }
    if (unread.empty()) return;
    notes_.push_back(fmt::format(
        "{} cannot be read, being private, damaged or of a later release: {}",
        text::count_of(std::ssize(unread), "check"), text::shorten(text::join(unread, ", "), 200)));
  }

  void add_checks(const std::vector<std::string>& folders,
                  const std::map<std::string, CheckFiles>& checks) {
    auto calls = store_.program();
    std::vector<std::string> words{"send_files"};
    for (const auto& folder : folders) {
      const auto& paths = checks.at(folder).paths;
      words.insert(words.end(), paths.begin(), paths.end());
      if (paths.size() > 1) calls.call({"find_old_drill", folder});
    }
    calls.call_for_data(words);
    const auto reply = store_.run(calls);
    const auto texts = text::split(reply.data(), '\0');
    if (texts.size() != words.size())
      throw ClusterError("the connection was lost while the checks were read; try again");
    std::size_t first = 0;
    for (const auto& folder : folders) {
      const auto& files = checks.at(folder);
      auto check =
          read_check(folder, cluster_.name, std::span(texts).subspan(first, files.paths.size()));
      first += files.paths.size();
      if (!check) continue;
      if (std::ranges::count(reply.records(), shell::Record{"drill", folder}) > 0)
        check->nodes.clear();
      sources_.checks.add(folder, files.stamp, *check);
    }
  }

  /// The size and time of each stored run's plan, by the run's folder. The rounds of node checks
  /// are many and large, so they are left out.
  [[nodiscard]] std::map<std::string, std::string> run_stamps(
      const std::map<std::string, CheckFiles>& checks) const {
    std::map<std::string, std::string> stamps;
    for (const auto line : text::lines(listed("runs"))) {
      const auto fields = text::split(line, ' ', 3);
      if (fields.size() < 3 || !line.ends_with("/plan.json")) continue;
      const std::string folder(fields[2].substr(0, fields[2].rfind('/')));
      const auto infix = folder.rfind(round_infix);
      if (infix == std::string::npos || !checks.contains(folder.substr(0, infix)) ||
          !text::parse_digits(folder.substr(infix + round_infix.size())))
        stamps[folder] = fmt::format("{} {}", fields[0], fields[1]);
    }
    return stamps;
  }

  JobTable read_runs(const std::map<std::string, CheckFiles>& checks) {
    const auto stamps = run_stamps(checks);
    if (stamps.empty()) return {};
    auto index = store_.load<RunIndex>("runs");
    bool has_changed = index.keep_only(stamps);
    for (const auto& node : sources_.nodes) index.table.id_of(node.name);
    history::Archive archive(store_.remote(), cluster_,
                             {options_.stop, history::ignore_unreadable, options_.writes_cache});
    for (auto next = stamps.begin(); next != stamps.end();) {
      std::vector<std::string> folders;
      for (; next != stamps.end() && folders.size() < runs_per_batch; ++next) {
        if (!index.sources.contains(next->first)) folders.push_back(next->first);
      }
      for (const auto& run : archive.read_whole(folders)) {
        index.add(run, stamps.at(run.folder), cluster_.name);
        has_changed = has_changed || !index.sources.at(run.folder).stamp.empty();
      }
    }
    index.table.sort();
    if (has_changed) keep("runs", index);
    if (!archive.unreadable().empty()) notes_.push_back(history::describe(archive.unreadable()));
    for (const auto& entry : index.sources) {
      for (const auto& line : entry.second.traced) add_traced(line);
    }
    return std::move(index.table);
  }

  /// Brings the cache of Slurm's accounting up to date. Returns whether accounting supplied the
  /// jobs.
  bool read_accounting() {
    auto& accounting = sources_.jobs = store_.load<Accounting>("accounting");
    for (const auto& node : sources_.nodes) accounting.table.id_of(node.name);
    const auto result =
        update(accounting, store_, unix_time(sources_.now - sources_.period_seconds), sources_.now);
    notes_.insert(notes_.end(), result.notes.begin(), result.notes.end());
    if (result.exists && accounting.from < accounting.to) {
      if (result.is_worth_keeping) keep("accounting", accounting);
      return true;
    }
    notes_.push_back(
        fmt::format("{} Slurm's accounting, only the jobs of stored runs count, and the "
                    "failures that `why` traced",
                    result.exists ? "without" : "this cluster keeps no accounts. Without"));
    return false;
  }

  const Cluster& cluster_;
  const NodeRecordOptions& options_;
  RecordStore store_;
  shell::Reply listing_;
  Sources sources_;
  std::vector<std::string> notes_;
};

}  // namespace
}  // namespace fleet

NodeRecords read_node_records(const Cluster& cluster, const NodeRecordOptions& options) {
  return fleet::SourceReader(cluster, options).read();
}

}  // namespace hpclaunch
