// Reading a check that the cluster holds, without the options that it was started with.
#include <fmt/format.h>

#include "base/shell.hpp"
#include "base/strings.hpp"
#include "base/time.hpp"
#include "fleet/check_names.hpp"
#include "hpclaunch/nodes.hpp"
#include "nodes/check_store.hpp"
#include "nodes/runner.hpp"
#include "shell/reconnect.hpp"

namespace hpclaunch {

std::string node_check_of(const Report& run) {
  const auto name = run.run.substr(0, run.run.rfind(fleet::round_infix));
  const bool is_round = run.suite == fleet::check_suite && name != run.run &&
                        text::parse_digits(run.run.substr(name.size() + fleet::round_infix.size()));
  return is_round ? name : "";
}

std::optional<StoredNodeCheck> find_node_check(const Cluster& cluster, const std::string& name,
                                               const std::stop_token& stop) {
  auto brief = cluster;
  brief.reconnect_for = shell::brief_timeout;
  shell::Remote remote(brief);
  auto check_name = text::replace_all(name, "{date}", text::local_time("%F"));
  nodes::CheckStore store(remote, brief, check_name);
  store.load(stop);
  const auto header = store.header();
  if (!header) return std::nullopt;
  if (name.empty()) check_name = store.stored_name();

  StoredNodeCheck check{.is_finished = store.is_finished(), .job_id = header->own_job.id};
  if (store.rounds_begun() > store.rounds_ended())
    check.open_round = nodes::run_of_round(check_name, store.rounds_begun());
  // The verdicts depend on floors and a baseline, which only the check's own command has.
  const auto note =
      check.is_finished
          ? fmt::format(
                "the check is finished, but has no stored report; repeat its check-nodes "
                "command with --run {} --resume",
                text::shell_quote(check_name))
          : fmt::format(
                "the check is unfinished, in round {}; if its launcher is gone, repeat its "
                "check-nodes command with --run {}",
                store.rounds_ended() + 1, text::shell_quote(check_name));
  check.report = store.report().value_or(
      NodeReport{.run = check_name, .cluster = cluster.name, .notes = {note}});
  check.report.created = header->created;
  return check;
}

}  // namespace hpclaunch
