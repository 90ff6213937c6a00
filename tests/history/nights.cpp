#include "history/nights.hpp"

#include <fmt/format.h>

#include "store/view.hpp"

namespace hpclaunch::test {

CommandResult CountingHost::run(const Command& command) {
  auto whole = command;
  whole.argv.insert(whole.argv.begin(), prefix.begin(), prefix.end());
  auto result = local_host()->run(whole);
  ++trips;
  bytes += result.out.size();
  return result;
}

Nights::Nights() {
  site.host = host;
  site.run_dir = root;
  site.login_setup = {fmt::format("PATH='{}':$PATH", (folder / "bin").string())};
  set_default_partition("batch");
}

void Nights::set_default_partition(const std::string& name) const {
  const auto script =
      name.empty()
          ? "exit 1"
          : fmt::format("printf '~node|n1|n1|idle|8|1||x|%s|up|1|1|none\\n' short '{}*'", name);
  std::filesystem::permissions(write_file(folder / "bin/sinfo", "#!/bin/sh\n" + script),
                               std::filesystem::perms::owner_all);
}

Run Nights::begin() {
  ++nights;
  auto tonight = options;
  if (tonight.commit.empty()) tonight.commit = fmt::format("c{}", nights);
  return hpclaunch::Run::open_or_create(site, fmt::format("n{}", nights), plan(suite, site),
                                        tonight);
}

Report Nights::finish(const std::string& run, const std::map<std::string, Deed>& deeds) {
  const store::RunFolder stored(root / run,
                                store::decode_plan(read_file(root / run / "plan.json"), run));
  const auto& jobs = stored.plan().jobs;
  auto state = store::initial_state(stored.plan());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!deeds.contains(jobs[i].name)) continue;
    const auto& deed = deeds.at(jobs[i].name);
    auto evidence = store::evidence_for(state, stored.plan(), i);
    evidence.slurm = SlurmJob{.id = "1", .state = deed.state};
    evidence.started = Started{"1", deed.nodes};
    evidence.end = End{.exit_code = deed.exit_code};
    evidence.log.metrics = deed.metrics;
    evidence.result = deed.result;
    const store::StoredOutcome outcome{verdict::judge(jobs[i].criteria, evidence)};
    const std::filesystem::path log = stored.log_path({i, 1});
    write_file(log, "a log\n");
    write_file(log.parent_path() / "output/model/weights", "1234");
    write_file(log.parent_path() / "output/result.json", deed.result.value_or(""));
    write_file(log.parent_path() / "outcome.json", store::encode_outcome(outcome));
    store::apply_outcome(state, stored.plan(), i, outcome);
  }
  return store::run_report(state, stored);
}

Outcome Nights::rates(const std::vector<double>& values) {
  Outcome last;
  for (const double value : values)
    last = night({{"train", {{{"rate", value}}}}}).jobs.front().outcome();
  return last;
}

void Nights::remove_caches() const {
  std::filesystem::remove_all(root / ".history");
  for (const auto& run : std::filesystem::directory_iterator(root)) {
    if (run.is_directory()) std::filesystem::remove(run.path() / "summary");
  }
}

}  // namespace hpclaunch::test
