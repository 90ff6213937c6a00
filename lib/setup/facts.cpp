#include "setup/facts.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "slurm/client.hpp"
#include "slurm/login.hpp"
#include "slurm/nodes.hpp"

namespace hpclaunch::setup {
namespace {

/// From `scontrol --oneliner show reservation`.
std::vector<Reservation> reservations_in(std::string_view output) {
  std::vector<Reservation> reservations;
  for (const auto line : text::lines(output)) {
    const auto value_of = [&](const char* key) {
      return text::one_line(slurm::field_in(line, key));
    };
    if (value_of("State") != "ACTIVE" || value_of("Nodes").empty()) continue;
    const auto flags = value_of("Flags");
    reservations.push_back({value_of("ReservationName"), value_of("PartitionName"),
                            value_of("EndTime"), text::contains(flags, "MAINT"),
                            text::contains(flags, "MAGNETIC")});
  }
  return reservations;
}

/// The default partition comes first.
std::vector<Partition> partitions_of(const std::vector<SlurmNode>& nodes) {
  std::vector<Partition> partitions;
  for (const auto& node : nodes) {
    for (const auto& listed : node.partitions) {
      auto partition = std::ranges::find(partitions, listed.name, &Partition::name);
      if (partition == partitions.end()) {
        partition = partitions.insert(
            listed.is_default ? partitions.begin() : partitions.end(),
            {listed.name, listed.is_default, listed.is_up, listed.time_limit_text});
      }
      ++partition->nodes;
      if (node.is_usable()) ++partition->usable_nodes;
      if (node.is_reserved()) ++partition->reserved_nodes;
      partition->gpus = std::max(partition->gpus, node.gpus);
    }
  }
  return partitions;
}

std::vector<std::string> accounts_in(const shell::Record& listing) {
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
  if (usable_nodes < nodes) {
    words += fmt::format(" ({} usable{})", usable_nodes,
                         reserved_nodes > 0 ? fmt::format(", {} reserved", reserved_nodes) : "");
  }
  if (gpus > 0) words += fmt::format(", {} each", text::count_of(gpus, "GPU"));
  words += time_limit == "infinite" ? ", no time limit" : ", up to " + time_limit;
  return is_up ? words : words + ", not up";
}

const Partition* SetupFacts::partition(const std::string& name) const {
  const auto found = std::find_if(partitions.begin(), partitions.end(), [&](const Partition& each) {
    return name.empty() ? each.is_default : each.name == name;
  });
  return found == partitions.end() ? nullptr : &*found;
}

std::string SetupFacts::describe_reservations() const {
  std::vector<std::string> words;
  words.reserve(reservations.size());
  for (const auto& each : reservations) {
    words.push_back(fmt::format("{}{} until {}", each.name,
                                each.is_maintenance ? " (maintenance)" : "", each.end));
  }
  return text::shorten(text::join(words, ", "), 400);
}

bool is_old_apptainer(const std::string& version_line) {
  int first = 0;
  int second = 0;
  return RE2::PartialMatch(version_line, R"(apptainer version (\d{1,4})\.(\d{1,4}))", &first,
                           &second) &&
         std::pair(first, second) < std::pair(1, 1);
}

SetupFacts gather_facts(Workbench& bench) {
  auto calls = bench.program();
  calls.call({"ask_briefly", "version", "sbatch", "--version"});
  calls.call({"ask_briefly", "config", "scontrol", "show", "config"});
  auto reply = bench.run(calls);

  SetupFacts facts;
  int year = 0;
  int month = 0;
  if (RE2::PartialMatch(reply.get("version").at(2), R"((?m)^slurm\S* ((\d\d)\.(\d\d)\S*))",
                        &facts.version, &year, &month))
    facts.release = year * 100 + month;
  const auto& config = reply.get("config");
  if (config.at(1) != "0") {
    facts.controller_failure = slurm::read_sbatch_reply(1, config.at(2) + "\n").message;
    if (config.at(1) == "124") facts.controller_failure = "scontrol got no answer in 30 s";
    return facts;
  }
  RE2::PartialMatch(config.at(2), R"((?m)^ClusterName\s*= ([\w.-]+))", &facts.cluster_name);
  RE2::PartialMatch(config.at(2), R"((?m)^MpiDefault\s*= (?:mpi/)?(\w+))", &facts.default_mpi);
  if (facts.default_mpi == "none") facts.default_mpi.clear();

  calls = bench.program();
  calls.call(slurm::node_list_call());
  calls.call({"ask_briefly", "reservations", "scontrol", "--oneliner", "show", "reservation"});
  calls.call({"ask_accounts"});
  calls.call({"ask_apptainer_version"});
  slurm::ask_whose_jobs_show(calls);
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
    facts.accounting_failure = accounting->failure;
  if (const auto& listing = reply.get("sinfo"); listing.at(1) == "0") {
    facts.partitions = partitions_of(slurm::list_nodes(listing.at(2)));
  } else {
    facts.sinfo_failure = text::trim(listing.at(2)).empty()
                              ? "it exited with code " + listing.at(1)
                              : slurm::read_sbatch_reply(1, listing.at(2)).message;
  }
  facts.reservations = reservations_in(reply.get("reservations").at(2));
  facts.shows_only_own_jobs = slurm::shows_only_own_jobs(reply);
  facts.apptainer_version = text::one_line(reply.get("apptainer").at(1));
  facts.has_container_env = text::contains(reply.get("srun").at(2), "--container-env");
  facts.accounts = accounts_in(reply.get("accounts"));
  facts.mpi_plugins = mpi_plugins_in(reply.get("mpi").at(2));
  facts.has_pyxis = text::contains(reply.get("srun").at(2), "--container-image");
  for (const auto name : text::lines(reply.get("programs").at(1))) facts.programs.emplace(name);
  return facts;
}

}  // namespace hpclaunch::setup
