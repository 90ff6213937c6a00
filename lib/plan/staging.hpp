// Collects the files that each job uploads, and names each set of files by its content.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model/diagnostics.hpp"
#include "model/request.hpp"
#include "plan/plan_data.hpp"
#include "plan/tracked_files.hpp"

namespace hpclaunch {

class Stager {
 public:
  /// Adds to the plan's `blobs` and `uncommitted_files`. `folder` is as in `Suite`.
  Stager(PlanData& plan, std::filesystem::path folder, Diagnostics& diagnostics)
      : plan_(plan), folder_(std::move(folder)), diagnostics_(diagnostics) {}

  /// The name of the blob that holds the job's files; empty when it has none. Throws `InputError`.
  std::string manifest_for(const Job& job);
  /// The name of the blob that holds the job's checkout, which is read once for all jobs.
  std::string checkout_for(const Job& job, const Request& request);

  /// Refuses a secret's value in an uncommitted edit, since the run's folder would store it. A
  /// committed file is in every clone already.
  void check_edits_for_secret(const std::string& name, const std::string& value);

 private:
  using Files = std::vector<std::shared_ptr<const BlobFile>>;

  /// The files that one entry of `files` names: itself, or those in a folder.
  const Files& files_of(const StagedFile& entry);
  std::shared_ptr<const BlobFile> file_for(const std::filesystem::path& source,
                                           const std::filesystem::path& target);

  void read_checkout(const Location& where);
  void check_beside_checkout(const Job& job, const TrackedFiles& checkout, const Blob& files);

  PlanData& plan_;
  std::filesystem::path folder_;
  Diagnostics& diagnostics_;
  /// Where the first job asked for the checkout. If it could not be read, it has no value.
  std::optional<Location> checkout_origin_;
  std::optional<TrackedFiles> checkout_;
  std::string checkout_manifest_;
  /// The manifests of `files` that `check_beside_checkout` has seen.
  std::set<std::string> checked_;
  /// Two caches, by source and target.
  std::map<std::pair<std::string, std::string>, Files> files_of_entry_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const BlobFile>> files_;
  std::map<std::string, std::string> manifest_of_list_;
  std::uintmax_t bytes_ = 0;
};

}  // namespace hpclaunch
