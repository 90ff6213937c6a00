// Takes the diagnosis of an attempt's log into its verdict, so that a suite's reports and `why`
// give one answer.
#include <algorithm>

#include "base/strings.hpp"
#include "verdict/cause_finder.hpp"
#include "verdict/diagnosis/signs.hpp"

namespace hpclaunch::verdict {
namespace {

/// Whether this cause needs proof from Slurm's records, or from the guard's probe of the nodes.
/// They gave none, so the log only quotes the message or cannot tell.
bool is_for_the_records(const Cause& cause) {
  if (cause.id == "unkillable-process") return false;
  return cause.source == Source::slurm_line || cause.source == Source::state ||
         cause.source == Source::node_reason || cause.source == Source::sbatch ||
         cause.source == Source::workload || cause.id == "workload-node" ||
         cause.id == "program-missing-on-node" || cause.id == "file-missing-on-node" ||
         cause.id == "local-disk-full";
}

/// Whether the cause says no more than that the job failed.
bool is_bare(const Cause& cause) {
  return cause.id == "exit-code" || cause.id == "program-not-found" || cause.id == "cancelled";
}

}  // namespace

JobFacts CauseFinder::facts_for_diagnosis(std::optional<ExitStatus> exit) const {
  JobFacts facts{.id = ending_.raw_id,
                 .state = exit ? "FAILED" : "TIMEOUT",
                 .exit = exit,
                 .nodes = ending_.nodes,
                 .started = evidence_.started.value_or(Started{}).time};
  if (facts.started) facts.ended = *facts.started + ending_.elapsed;
  // `find_lost_nodes` has weighed the nodes that are down.
  for (const auto& [node, trouble] : evidence_.down_nodes) {
    if (!trouble.is_down) facts.events.push_back({node, trouble});
  }
  return facts;
}

void CauseFinder::refine_by_log(FoundCause& found, std::optional<ExitStatus> exit) const {
  auto signs = evidence_.signs;
  if (!signs) {
    LogScanner scanner;
    scanner.feed(evidence_.log_at_failure.value_or(evidence_.log_tail));
    signs = scanner.finish();
  }
  const auto diagnosis = diagnose(*signs, facts_for_diagnosis(exit));
  const auto& site_rows = signs->site->rows;
  const auto sites = std::ranges::find(site_rows, diagnosis.cause, &Cause::id);
  const bool is_sites = sites != site_rows.end();
  const auto* cause = is_sites ? &*sites : cause_named(diagnosis.cause);
  if (cause == nullptr || (!is_sites && (is_bare(*cause) || is_for_the_records(*cause)))) return;
  // A cause with no known owner must not replace a more exact one from the guard or srun.
  if (cause->owner == Owner::unknown && found.cause->id != "exit-code" &&
      found.cause->id != "time-limit")
    return;
  found.cause = cause;
  found.is_unproven = !diagnosis.retryable;
  found.nodes = diagnosis.suspect_nodes;
  if (cause->owner != Owner::unknown || is_sites) found.reason += "; " + diagnosis.summary;
  // Reports know only the built-in causes' next steps.
  if (is_sites) found.reason += "; " + diagnosis.next_step;
  const auto shown = found.log_excerpt + last_lines(evidence_.log_tail);
  std::string proof;
  for (const auto& line : diagnosis.evidence) {
    if (line.number > 0 && !text::contains(shown, line.text.substr(0, 200)))
      proof += line.text + "\n";
  }
  if (!proof.empty())
    found.log_excerpt = proof + (found.log_excerpt.empty() ? "" : "[...]\n") + found.log_excerpt;
}

}  // namespace hpclaunch::verdict
