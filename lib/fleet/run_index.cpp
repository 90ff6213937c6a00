#include "fleet/run_index.hpp"

#include <set>

#include "base/containers.hpp"
#include "base/strings.hpp"
#include "fleet/check_names.hpp"
#include "fleet/documents.hpp"

namespace hpclaunch::fleet {
namespace {

JobEnd end_of(Verdict verdict) {
  using enum Verdict;
  return verdict == failed || verdict == wrong || verdict == slow || verdict == hung ||
                 verdict == error
             ? JobEnd::failed
             : JobEnd::survived;
}

/// No value unless the attempt's suspects say something of those nodes. For a plain failure they
/// may only be where srun saw a task exit.
std::optional<TracedFailure> traced_in(const history::AttemptRecord& attempt, UnixTime end) {
  const bool points_at_nodes =
      attempt.owner == Owner::node || attempt.owner == Owner::network ||
      (attempt.owner == Owner::unknown && attempt.verdict != Verdict::failed);
  if (attempt.suspects.empty() || end_of(attempt.verdict) == JobEnd::survived || !points_at_nodes)
    return std::nullopt;
  TracedFailure failure{attempt.job_id, time_point(end), attempt.cause, attempt.reason};
  try {
    auto names = HostList::parse(attempt.suspects).names;
    const bool is_certain = attempt.owner != Owner::unknown && names.size() == 1;
    (is_certain ? failure.suspect_nodes : failure.nodes_to_test) = std::move(names);
  } catch (const InputError&) {
    return std::nullopt;
  }
  return failure;
}

}  // namespace

void RunIndex::add(const history::RunRecord& run, const std::string& stamp,
                   const std::string& cluster) {
  const bool counts = run.summary.cluster == cluster && run.summary.suite != check_suite;
  auto& source = sources[run.folder];
  source = {counts && !is_final(run.summary.verdict) ? "" : stamp, ++last_id};
  for (const auto& [name, job] : run.jobs) {
    if (!counts || !job.is_real) continue;
    for (const auto& attempt : job.tries) {
      if (!is_final(attempt.verdict)) continue;
      const auto created = unix_time(run.summary.created);
      PastJob past{.id = static_cast<std::uint32_t>(text::parse_digits(attempt.job_id).value_or(0)),
                   .start = attempt.started == 0 ? created : unix_time(attempt.started),
                   .end = attempt.started == 0 ? created : unix_time(attempt.ended),
                   .how = end_of(attempt.verdict),
                   .source = source.id};
      // A suite stands for the user: its jobs tend to break together.
      past.identify(run.summary.suite, name, "");
      table.add(past, attempt.nodes);
      if (const auto failure = traced_in(attempt, past.end))
        source.traced.push_back(encode_traced(*failure, cluster));
    }
  }
}

bool RunIndex::keep_only(const std::map<std::string, std::string>& stamps) {
  std::set<std::uint32_t> gone;
  bool was_any_finished = false;
  std::erase_if(sources, [&](const auto& entry) {
    if (value_in(stamps, entry.first) == entry.second.stamp) return false;
    gone.insert(entry.second.id);
    was_any_finished = was_any_finished || !entry.second.stamp.empty();
    return true;
  });
  if (!gone.empty()) table.erase_if([&](const PastJob& job) { return gone.contains(job.source); });
  return was_any_finished;
}

}  // namespace hpclaunch::fleet
