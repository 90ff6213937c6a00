#include "plan/staging.hpp"

#include <fmt/format.h>

#include "model/job_fields.hpp"

namespace hpclaunch {
namespace {

constexpr std::size_t most_staged_files = 10'000;
constexpr std::uintmax_t most_staged_mib = 1024;

[[noreturn]] void refuse_staging_size() {
  throw InputError(fmt::format(
      "files is for up to {} files and {} MiB in a run; keep larger inputs on the cluster",
      most_staged_files, most_staged_mib));
}

}  // namespace

const std::string& Stager::blob_of(const std::filesystem::path& file) {
  auto& name = blob_of_file_[file];
  if (!name.empty()) return name;
  bytes_ += std::filesystem::file_size(file);
  if (bytes_ > most_staged_mib << 20 || blob_of_file_.size() > most_staged_files)
    refuse_staging_size();
  const store::Blob blob{.file = file};
  name = blob.read([](std::string_view /*piece*/) {});
  blobs_.emplace(name, blob);
  return name;
}

void Stager::add(const std::filesystem::path& source, const std::filesystem::path& target,
                 std::map<std::string, std::string>& entries) {
  namespace fs = std::filesystem;
  const auto status = fs::status(source);
  if (fs::is_directory(status)) {
    // A link back to a folder above ends with the system's error on too many links.
    for (const auto& entry : fs::directory_iterator(source))
      add(entry.path(), target / entry.path().filename(), entries);
    return;
  }
  if (!fs::is_regular_file(status))
    throw InputError(fmt::format("{} is not a plain file; leave it out", source.string()));
  const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
  const auto entry = fmt::format("{} {} ", blob_of(source), executable ? 755 : 644);
  const auto [other, fresh] = entries.emplace(target.lexically_normal().string(), entry);
  if (!fresh && other->second != entry)
    throw InputError(
        fmt::format("two files would both be {} in the job's folder; rename one", other->first));
  if (entries.size() > most_staged_files) refuse_staging_size();
}

std::string Stager::manifest_for(const Job& job) {
  if (job.files.empty()) return {};
  std::string list;
  for (const auto& file : job.files) list += file.source.string() + '\0' + file.target + '\0';
  if (const auto known = manifest_of_list_.find(list); known != manifest_of_list_.end())
    return known->second;

  std::map<std::string, std::string> entries;
  const auto here = [&](const std::string& message) {
    return InputError({{.where = origin_of(job, "files"), .message = message}});
  };
  try {
    for (const auto& file : job.files) {
      const auto source = std::filesystem::absolute(file.source).lexically_normal();
      const auto own_name =
          source.has_filename() ? source.filename() : source.parent_path().filename();
      add(source, file.target.empty() ? own_name : std::filesystem::path(file.target), entries);
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw here(fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
  } catch (const InputError& error) {
    throw here(error.what());
  }
  if (entries.contains("result.json"))
    throw here("result.json is the name of a workload's result; rename the file");
  store::Blob manifest;
  for (const auto& [target, entry] : entries) manifest.text += entry + target + '\0';
  const auto name = manifest.read([](std::string_view /*piece*/) {});
  blobs_.emplace(name, std::move(manifest));
  return manifest_of_list_[list] = name;
}

}  // namespace hpclaunch
