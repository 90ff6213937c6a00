// Finding and reading a job's artifacts on the cluster.
#include "store/artifacts.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <map>

#include "base/strings.hpp"
#include "embedded/store_artifacts.hpp"
#include "model/check_job.hpp"
#include "store/run_folder.hpp"

namespace hpclaunch::store {
namespace {

std::string artifact_name_in(const shell::Record& record) {
  return std::filesystem::path(record.at(2)).lexically_normal().string();
}

}  // namespace

void RunFolder::list_artifacts(shell::Program& program, AttemptId id, int restart) const {
  const auto& job = plan_.jobs.at(id.job);
  const auto output =
      fmt::format("{}/jobs/{}{}/output", path_, folder_of(id), restart_suffix(restart));
  std::vector<std::string> words{
      "list_artifacts", is_cluster_path(job.workdir) ? job.workdir : output + "/" + job.workdir};
  words.insert(words.end(), job.keys.artifacts.begin(), job.keys.artifacts.end());
  program.use(embedded::store_artifacts);
  program.call(words);
}

ArtifactListing RunFolder::read_artifacts(const shell::Reply& reply) {
  ArtifactListing listing{reply.get("artifact-folder").at(1)};
  const auto& records = reply.records();
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (records[i].front() == "artifact") listing.files.insert(artifact_name_in(records[i]));
    const bool has_files = i + 1 < records.size() && records[i + 1].front() == "artifact";
    if (records[i].front() == "artifact-glob" && !has_files)
      listing.unmatched.push_back(records[i].at(1));
  }
  for (const auto& record : records) {
    if (record.front() != "artifact-link") continue;
    const auto link = std::filesystem::path(record.at(1)).lexically_normal().string();
    const auto below = listing.files.lower_bound(link + "/");
    if (below == listing.files.end() || !below->starts_with(link + "/"))
      listing.skipped_links.insert(link);
  }
  return listing;
}

std::vector<ListedArtifact> read_artifact_sizes(const shell::Reply& reply) {
  std::map<std::string, std::uint64_t> sizes;
  for (const auto& record : reply.records()) {
    if (record.front() == "artifact")
      sizes[artifact_name_in(record)] = text::parse_digits(record.at(1)).value_or(0);
  }
  std::vector<ListedArtifact> files;
  files.reserve(sizes.size());
  for (const auto& [name, bytes] : sizes) files.push_back({name, bytes});
  return files;
}

bool read_together(shell::Remote& remote, const std::string& folder,
                   std::span<const ListedArtifact> files, const std::stop_token& stop,
                   const std::function<void(const std::string& name, std::string_view)>& sink) {
  std::uint64_t bytes = 0;
  std::string sizes;
  for (const auto& file : files) {
    bytes += file.bytes;
    sizes += fmt::format("{}\n", file.bytes);
  }
  bytes += sizes.size();
  std::vector<std::string> words{"send_artifacts", folder, std::to_string(bytes + 1)};
  for (const auto& file : files) words.push_back(file.name);
  shell::Program program;
  program.use(embedded::store_artifacts);
  program.call_for_data(words);
  const auto reply = remote.run(program, stop, std::chrono::minutes(5));
  std::string_view data = reply.data();
  if (data.size() != bytes || !data.ends_with(sizes)) return false;
  for (const auto& file : files) {
    sink(file.name, data.substr(0, file.bytes));
    data.remove_prefix(file.bytes);
  }
  return true;
}

}  // namespace hpclaunch::store
