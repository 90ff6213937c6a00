// Finding a job's artifacts on the cluster.
#include <fmt/format.h>

#include "embedded/store_artifacts.hpp"
#include "model/check_job.hpp"
#include "store/run_folder.hpp"

namespace hpclaunch::store {

void RunFolder::list_artifacts(remote::Program& program, AttemptId id, int restart) const {
  const auto& job = plan_.jobs.at(id.job);
  const auto output =
      fmt::format("{}/jobs/{}{}/output", path_, folder_of(id), restart_suffix(restart));
  std::vector<std::string> words{
      "list_artifacts", is_cluster_path(job.workdir) ? job.workdir : output + "/" + job.workdir};
  words.insert(words.end(), job.artifacts.begin(), job.artifacts.end());
  program.use(embedded::store_artifacts);
  program.call(words);
}

ArtifactListing RunFolder::read_artifacts(const remote::Reply& reply) {
  ArtifactListing listing{reply.get("artifact-folder").at(1)};
  for (const auto& record : reply.records()) {
    if (record.front() == "artifact") listing.files.insert(record.at(1));
    if (record.front() == "unmatched") listing.unmatched.push_back(record.at(1));
  }
  return listing;
}

}  // namespace hpclaunch::store
