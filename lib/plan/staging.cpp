#include "plan/staging.hpp"

#include <fmt/format.h>

#include "model/job_fields.hpp"
#include "plan/checkout.hpp"

namespace hpclaunch {

std::shared_ptr<const BlobFile> Stager::file_for(const std::filesystem::path& source,
                                                 const std::filesystem::path& target) {
  namespace fs = std::filesystem;
  constexpr std::size_t most_files = 10'000;
  constexpr std::uintmax_t most_mib = 1024;
  const auto name = target.lexically_normal().string();
  auto& file = files_[{source.string(), name}];
  if (file) return file;
  if (std::error_code ignored; fs::is_symlink(source) && !fs::exists(source, ignored)) {
    throw InputError(fmt::format(
        "{} is a link to {}, which leads to no file on this machine; fix or remove the link, or "
        "have the job make it",
        source.string(), fs::read_symlink(source).string()));
  }
  const auto status = fs::status(source);
  if (!fs::is_regular_file(status))
    throw InputError(fmt::format("{} is not a plain file; leave it out", source.string()));
  bytes_ += fs::file_size(source);
  if (bytes_ > most_mib << 20 || files_.size() > most_files) {
    throw InputError(fmt::format(
        "files is for up to {} files and {} MiB in a run; keep larger inputs on the cluster",
        most_files, most_mib));
  }
  return file = std::make_shared<const BlobFile>(
             BlobFile{source, name, read_content(source, [](std::string_view) {}),
                      (status.permissions() & fs::perms::owner_exec) != fs::perms::none});
}

const Stager::Files& Stager::files_of(const StagedFile& entry) {
  namespace fs = std::filesystem;
  const auto source = fs::absolute(entry.source).lexically_normal();
  const auto own_name = source.has_filename() ? source.filename() : source.parent_path().filename();
  const auto target = entry.target.empty() ? own_name : fs::path(entry.target);
  const std::pair key(source.string(), target.string());
  if (const auto known = files_of_entry_.find(key); known != files_of_entry_.end())
    return known->second;
  Files files;
  if (fs::is_directory(source)) {
    for_each_project_file(source, [&](const fs::path& path) {
      files.push_back(file_for(source / path, target / path));
    });
  } else {
    files.push_back(file_for(source, target));
  }
  return files_of_entry_[key] = std::move(files);
}

std::string Stager::manifest_for(const Job& job) {
  if (job.files.empty()) return {};
  std::string list;
  for (const auto& file : job.files) list += file.source.string() + '\0' + file.target + '\0';
  if (const auto known = manifest_of_list_.find(list); known != manifest_of_list_.end())
    return known->second;

  std::map<std::string_view, std::shared_ptr<const BlobFile>> by_target;
  const auto here = [&](const std::string& message) {
    return InputError({{.where = origin_of(job, "files"), .message = message}});
  };
  try {
    for (const auto& entry : job.files) {
      for (const auto& file : files_of(entry)) {
        const auto& first = *by_target.emplace(file->target, file).first->second;
        if (first.content.name == file->content.name && first.is_executable == file->is_executable)
          continue;
        throw InputError(fmt::format("two files would both be {} in the job's folder; rename one",
                                     file->target));
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw here(fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
  } catch (const InputError& error) {
    throw here(error.what());
  }
  if (by_target.contains("result.json"))
    throw here("result.json is the name of a workload's result; rename the file");
  Blob blob;
  blob.files.reserve(by_target.size());
  for (const auto& entry : by_target) blob.files.push_back(entry.second);
  const auto name = blob.manifest_name();
  blobs_.emplace(name, std::move(blob));
  return manifest_of_list_[list] = name;
}

}  // namespace hpclaunch
