// Fetches what an attempt left on the cluster, and has it judged.
#include "formats/junit_reader.hpp"
#include "metrics/log_reader.hpp"
#include "run/driver.hpp"
#include "run/test_files.hpp"
#include "run/view.hpp"
#include "text/strings.hpp"

namespace hpclaunch::run {
namespace {

using namespace std::chrono_literals;

void examine_test_files(Driver& driver, std::size_t job, const std::stop_token& stop,
                        verdict::Evidence& evidence) {
  int further = 0;
  read_test_files(driver, job, stop, [&](const std::string& name, const std::string& xml) {
    ++evidence.test_files;
    auto failure = formats::test_failure_in(name, xml);
    if (failure.empty()) return;
    if (evidence.test_failure.empty()) {
      evidence.test_failure = std::move(failure);
    } else {
      ++further;
    }
  });
  if (further > 0) evidence.test_failure += "; failures in " + text::count_of(further, "more file");
}

}  // namespace

std::map<std::size_t, store::StoredOutcome> Driver::judge(const std::vector<std::size_t>& jobs) {
  auto program = folder_.program();
  bool lost_a_node = false;
  for (const auto index : jobs) {
    const auto& job = state_.jobs[index];
    if (job.files.started || job.last_word() != nullptr)
      folder_.fetch_output(program, attempt_of(index), job.restarts());
    const auto* word = job.last_word();
    lost_a_node = lost_a_node ||
                  (word != nullptr && (word->state == "NODE_FAIL" || word->state == "BOOT_FAIL"));
  }
  if (lost_a_node) {
    slurm::prepare(program, cluster_);
    slurm::ask_down_nodes(program);
  }
  const auto reply = call(program, 45s + std::chrono::seconds(jobs.size() / 20));
  auto outputs = store::RunFolder::read_outputs(reply);
  const auto down_nodes =
      lost_a_node ? slurm::read_down_nodes(reply) : std::map<std::string, std::string>{};

  std::map<std::size_t, store::StoredOutcome> outcomes;
  for (const auto index : jobs) {
    auto evidence = evidence_for(state_, folder_.plan(), index);
    evidence.result = std::move(outputs[index].result);
    evidence.log_tail = std::move(outputs[index].log_tail);
    evidence.down_nodes = down_nodes;
    if (evidence.end) evidence.log = examine_log(index, *evidence.end);
    if (evidence.end && evidence.end->test_files > 0)
      examine_test_files(*this, index, stop_, evidence);
    const auto& accounted = state_.jobs[index].accounted;
    if (evidence.end && evidence.end->stepmgr && evidence.slurm && accounted)
      evidence.slurm->worst_step = accounted->worst_step;
    outcomes[index] = {verdict::judge(folder_.plan().jobs[index].criteria, evidence),
                       state_.jobs[index].restarts()};
  }
  return outcomes;
}

LogFindings Driver::examine_log(std::size_t job, const End& end) {
  const auto& rules = folder_.plan().jobs[job].criteria.log;
  if (rules.empty()) return {};
  const auto nodes =
      verdict::node_names(state_.jobs[job].files.started.value_or(Started{}).nodes).size();
  metrics::LogReader reader(folder_.plan().jobs[job].criteria, cluster_.readers, nodes);
  auto read_to = end.log_from;
  read_file(folder_.log_path(attempt_of(job)), end.log_from, [&](std::string_view piece) {
    read_to += piece.size();
    reader.feed(piece);
  });
  auto findings = reader.finish();
  findings.cut_short = read_to < end.log_to;
  return findings;
}

}  // namespace hpclaunch::run
