// The files that jobs take along: which they are, and a name that stands for their content.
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

  /// What one entry of `files` stands for.
  const Files& files_of(const StagedFile& entry);
  std::shared_ptr<const BlobFile> file_for(const std::filesystem::path& source,
                                           const std::filesystem::path& target);

  std::map<std::string, Blob>& blobs_;
  /// Both by source and target.
  std::map<std::pair<std::string, std::string>, Files> files_of_entry_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const BlobFile>> files_;
  std::map<std::string, std::string> manifest_of_list_;
  std::uintmax_t bytes_ = 0;
};

}  // namespace hpclaunch
