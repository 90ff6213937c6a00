// Collects the files that each job uploads, and names each set of files by its content.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plan/plan_data.hpp"

namespace hpclaunch {

class Stager {
 public:
  explicit Stager(std::map<std::string, Blob>& blobs) : blobs_(blobs) {}

  /// The name of the blob that holds the job's files; empty when it has none. Throws `InputError`.
  std::string manifest_for(const Job& job);

 private:
  using Files = std::vector<std::shared_ptr<const BlobFile>>;

  /// The files that one entry of `files` names: itself, or those in a folder.
  const Files& files_of(const StagedFile& entry);
  std::shared_ptr<const BlobFile> file_for(const std::filesystem::path& source,
                                           const std::filesystem::path& target);

  std::map<std::string, Blob>& blobs_;
  /// Two caches, by source and target.
  std::map<std::pair<std::string, std::string>, Files> files_of_entry_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const BlobFile>> files_;
  std::map<std::string, std::string> manifest_of_list_;
  std::uintmax_t bytes_ = 0;
};

}  // namespace hpclaunch
