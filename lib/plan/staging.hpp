// The files that jobs take along, as blobs named by their content, so that each travels once.
#pragma once

#include <map>
#include <string>

#include "plan/plan_data.hpp"

namespace hpclaunch {

class Stager {
 public:
  explicit Stager(std::map<std::string, store::Blob>& blobs) : blobs_(blobs) {}

  /// The name of the blob that lists the job's files; empty when it has none. Throws `InputError`.
  std::string manifest_for(const Job& job);

 private:
  void add(const std::filesystem::path& source, const std::filesystem::path& target,
           std::map<std::string, std::string>& entries);
  const std::string& blob_of(const std::filesystem::path& file);

  std::map<std::string, store::Blob>& blobs_;
  std::map<std::filesystem::path, std::string> blob_of_file_;
  std::map<std::string, std::string> manifest_of_list_;
  std::uintmax_t bytes_ = 0;
};

}  // namespace hpclaunch
