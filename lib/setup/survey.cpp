#include "setup/survey.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "slurm/client.hpp"
#include "text/strings.hpp"
#include "text/unicode.hpp"

namespace hpclaunch::setup {
namespace {

/// sinfo's short states, where `*` marks a node that does not answer.
bool is_usable(std::string_view state) {
  static const RE2 usable(R"((?:idle|mix|alloc|comp|plnd)[~#%!@^+-]*)");
  return RE2::FullMatch(std::string(state), usable);
}

/// From generic resources such as `gpu:a100:4(S:0-1),nic:2`.
int gpus_in(std::string_view resources) {
  static const RE2 gpus(R"((?:^|,)gpu(?::[^:,(]+)?:(\d{1,5}))");
  re2::StringPiece rest(resources.data(), resources.size());
  int total = 0;
  for (int count = 0; RE2::FindAndConsume(&rest, gpus, &count);) total += count;
  return total;
}

std::vector<Partition> partitions_in(std::string_view output) {
  std::vector<Partition> partitions;
  for (const auto line : text::lines(output)) {
    const auto fields = text::split(line, '|');
    if (fields.size() != 7 || !fields[0].ends_with('<')) continue;
    const bool is_default = fields[1].ends_with('*');
    const auto name = text::one_line(fields[1].substr(0, fields[1].size() - (is_default ? 1 : 0)));
    auto partition = std::find_if(partitions.begin(), partitions.end(),
                                  [&](const Partition& other) { return other.name == name; });
    if (partition == partitions.end()) {
      partition =
          partitions.insert(is_default ? partitions.begin() : partitions.end(),
                            {name, is_default, fields[2] == "up", text::one_line(fields[3])});
    }
    const auto nodes = static_cast<int>(text::parse_digits(fields[4]).value_or(0));
    partition->nodes += nodes;
    if (is_usable(fields[5])) partition->usable_nodes += nodes;
    partition->gpus = std::max(partition->gpus, gpus_in(fields[6]));
  }
  return partitions;
}

std::vector<std::string> accounts_in(const remote::Record& listing) {
  std::vector<std::string> accounts;
  if (listing.at(1) != "0") return accounts;
  for (const auto line : text::lines(listing.at(2))) {
    const auto fields = text::split(line, '|');
    if (fields.size() != 2) continue;
    for (const auto field : fields) {
      const auto name = text::one_line(field);
      if (!name.empty() && std::find(accounts.begin(), accounts.end(), name) == accounts.end())
        accounts.push_back(name);
    }
  }
  return accounts;
}

/// Before 22.05 each line starts with `srun:`; from then on, one line lists PMIx's versions.
std::set<std::string> mpi_plugins_in(std::string_view output) {
  static const RE2 names(R"((?:srun: |specific pmix plugin versions available: )?([a-z0-9_,]+))");
  std::set<std::string> plugins;
  for (const auto line : text::lines(output)) {
    std::string list;
    if (!RE2::FullMatch(std::string(line), names, &list)) continue;
    for (const auto name : text::split(list, ',')) plugins.emplace(name);
  }
  return plugins;
}

}  // namespace

std::string Partition::describe() const {
  auto words = text::count_of(nodes, "node");
  if (usable_nodes < nodes) words += fmt::format(" ({} usable)", usable_nodes);
  if (gpus > 0) words += fmt::format(", {} each", text::count_of(gpus, "GPU"));
  words += time_limit == "infinite" ? ", no time limit" : ", up to " + time_limit;
  return is_up ? words : words + ", not up";
}

const Partition* Survey::partition(const std::string& name) const {
  const auto found = std::find_if(partitions.begin(), partitions.end(), [&](const Partition& each) {
    return name.empty() ? each.is_default : each.name == name;
  });
  return found == partitions.end() ? nullptr : &*found;
}

Survey survey_site(Workbench& bench) {
  auto calls = bench.program();
  calls.call({"ask_briefly", "version", "sbatch", "--version"});
  calls.call({"ask_briefly", "config", "scontrol", "show", "config"});
  auto reply = bench.run(calls);

  Survey survey;
  int year = 0;
  int month = 0;
  if (RE2::PartialMatch(reply.get("version").at(2), R"((?m)^slurm\S* ((\d\d)\.(\d\d)\S*))",
                        &survey.version, &year, &month))
    survey.release = year * 100 + month;
  const auto& config = reply.get("config");
  if (config.at(1) != "0") {
    survey.controller_failure = slurm::read_sbatch_reply(1, config.at(2) + "\n").message;
    if (config.at(1) == "124") survey.controller_failure = "scontrol got no answer in 30 s";
    return survey;
  }
  RE2::PartialMatch(config.at(2), R"((?m)^ClusterName\s*= ([\w.-]+))", &survey.cluster_name);
  RE2::PartialMatch(config.at(2), R"((?m)^MpiDefault\s*= (?:mpi/)?(\w+))", &survey.default_mpi);
  if (survey.default_mpi == "none") survey.default_mpi.clear();

  calls = bench.program();
  calls.call({"ask_briefly", "partitions", "sinfo", "--noheader", "--all",
              "--format=<|%P|%a|%l|%D|%t|%G"});
  calls.call({"ask_accounts"});
  calls.call({"ask_briefly", "mpi", "srun", "--mpi=list"});
  calls.call({"ask_briefly", "srun", "srun", "--help"});
  slurm::ask_accounting(calls, {}, std::chrono::minutes(1));
  std::vector<std::string> programs{"find_programs", "apptainer", "enroot",
                                    "cmake",         "mpicxx",    "nvcc"};
  if (const auto& run = bench.cluster().container_runtime.run; !run.empty())
    programs.push_back(run.front());
  calls.call(programs);
  reply = bench.run(calls);

  if (const auto accounting = slurm::read_accounting(reply))
    survey.accounting_failure = accounting->failure;
  survey.partitions = partitions_in(reply.get("partitions").at(2));
  survey.accounts = accounts_in(reply.get("accounts"));
  survey.mpi_plugins = mpi_plugins_in(reply.get("mpi").at(2));
  survey.has_pyxis = text::contains(reply.get("srun").at(2), "--container-image");
  for (const auto name : text::lines(reply.get("programs").at(1))) survey.programs.emplace(name);
  return survey;
}

}  // namespace hpclaunch::setup
