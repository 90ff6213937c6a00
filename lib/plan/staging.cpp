#include "plan/staging.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "model/job_fields.hpp"
#include "model/outputs.hpp"
#include "plan/checkout.hpp"
#include "plan/script/words.hpp"

namespace hpclaunch {
namespace {

/// Whether the job's folder may have `folder`, from the checkout or from `files`. What lies behind
/// a link is known only on the node.
bool may_have_folder(const std::string& folder, const TrackedFiles& checkout, const Blob& files) {
  const auto below = folder + "/";
  for (auto end = below.find('/'); end != std::string::npos; end = below.find('/', end + 1)) {
    const auto* entry = checkout.find(std::string_view(below).substr(0, end));
    if (entry != nullptr && entry->kind != BlobFile::Kind::file) return true;
  }
  return checkout.has_files_below(folder) ||
         std::ranges::any_of(files.files,
                             [&](const auto& file) { return file->target.starts_with(below); });
}

/// Where the job starts, from the top of its checkout. Empty for the top, and for a place outside.
std::string folder_in_checkout(const Job& job, const Request& request) {
  if (script::is_rooted(job.workdir)) return {};
  const auto path = std::filesystem::path(request.value("chdir")) / job.workdir / "";
  const auto folder = path.lexically_normal().parent_path();
  const bool goes_up = std::find(path.begin(), path.end(), "..") != path.end();
  return goes_up || path.is_absolute() || cut_at_outputs(path.native()).size() > 1
             ? ""
             : folder.string();
}

}  // namespace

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
  plan_.blobs.emplace(name, std::move(blob));
  return manifest_of_list_[list] = name;
}

void Stager::read_checkout(const Location& where) {
  checkout_origin_ = where;
  try {
    checkout_ = read_tracked_files(folder_);
  } catch (const std::filesystem::filesystem_error& error) {
    diagnostics_.error(
        where, fmt::format("cannot read {}: {}", error.path1().string(), error.code().message()));
    return;
  } catch (const InputError& error) {
    diagnostics_.add(error, where);
    return;
  }
  checkout_manifest_ = checkout_->blob.manifest_name();
  plan_.blobs.emplace(checkout_manifest_, checkout_->blob);
  for (const auto& path : checkout_->uncommitted)
    plan_.uncommitted_files.push_back(text::one_line(path));
  for (const auto& file : checkout_->blob.files) {
    if (file->kind != BlobFile::Kind::folder) continue;
    diagnostics_.warning(where, fmt::format("the submodule {} is not checked out, so jobs find it "
                                            "empty; run git submodule update --init --recursive",
                                            in_quotes(file->target)));
  }
}

void Stager::check_beside_checkout(const Job& job, const TrackedFiles& checkout,
                                   const Blob& files) {
  for (const auto& path : checkout.credentials) {
    if (std::ranges::any_of(files.files, [&](const auto& file) { return file->target == path; }))
      continue;
    diagnostics_.warning(origin_of(job, "checkout"),
                         fmt::format("the checkout goes without {}, which may hold credentials; "
                                     "list it under files to send it",
                                     in_quotes(path)));
  }
  for (const auto& file : files.files) {
    const auto& target = file->target;
    const auto* same = checkout.find(target);
    std::error_code ignored;
    bool clashes =
        checkout.has_files_below(target) ||
        (same != nullptr && !std::filesystem::equivalent(same->source, file->source, ignored));
    // Through a link, tar would write outside the job's folder.
    for (auto end = target.find('/'); end != std::string::npos; end = target.find('/', end + 1)) {
      const auto* above = checkout.find(std::string_view(target).substr(0, end));
      clashes = clashes || (above != nullptr && above->kind != BlobFile::Kind::folder);
    }
    if (!clashes) continue;
    diagnostics_.error(origin_of(job, "files"),
                       fmt::format("{} clashes with a file or folder of the checkout; rename it, "
                                   "or take it out of files",
                                   in_quotes(target)));
    return;
  }
}

std::string Stager::checkout_for(const Job& job, const Request& request) {
  if (!job.checkout.value_or(false)) return {};
  const auto where = origin_of(job, "checkout");
  // A container may have the copy mounted anywhere.
  const bool mounts_it =
      job.container && !job.mounts.empty() && !std::holds_alternative<Script>(job.body);
  if ((!mounts_it && script::is_rooted(job.workdir)) || request.value("chdir").starts_with('/')) {
    diagnostics_.error(where, fmt::format("job {} would start outside its checkout; make its {} "
                                          "relative, or set checkout to false",
                                          in_quotes(job.name),
                                          script::is_rooted(job.workdir) ? "workdir" : "--chdir"));
  }
  if (!checkout_origin_) read_checkout(where);
  if (!checkout_) return {};
  if (std::holds_alternative<Workload>(job.body) && checkout_->find("result.json") != nullptr) {
    diagnostics_.error(where,
                       "the checkout has a result.json, which is the name of a workload's result; "
                       "set checkout to false for workloads");
  }
  const Blob no_files;
  const auto manifest = manifest_for(job);
  const auto& files = manifest.empty() ? no_files : plan_.blobs.at(manifest);
  if (checked_.insert(manifest).second) check_beside_checkout(job, *checkout_, files);
  if (const auto folder = folder_in_checkout(job, request);
      !folder.empty() && !may_have_folder(folder, *checkout_, files)) {
    diagnostics_.error(
        job.workdir.empty() ? where : origin_of(job, "workdir"),
        fmt::format("the checkout has no folder {} to start in; give its path from {}, and git add "
                    "a file in it",
                    in_quotes(folder), checkout_->top.string()));
  }
  return checkout_manifest_;
}

void Stager::check_edits_for_secret(const std::string& name, const std::string& value) {
  if (!checkout_ || !checkout_origin_) return;
  for (const auto& path : checkout_->uncommitted) {
    const auto* file = checkout_->find(path);
    if (file == nullptr) continue;
    bool found = false;
    std::string window;
    const auto search = [&](std::string_view piece) {
      window.erase(0, window.size() - std::min(window.size(), value.size())).append(piece);
      found = found || text::contains(window, value);
    };
    if (file->bytes) {
      search(*file->bytes);
    } else if (file->kind == BlobFile::Kind::file) {
      read_content(file->source, search);
    }
    if (!found) continue;
    diagnostics_.error(
        *checkout_origin_,
        fmt::format("{} has uncommitted edits and holds the value of the secret {}, "
                    "which the run's folder would store; let the job read ${} instead",
                    in_quotes(path), name, name));
  }
}

}  // namespace hpclaunch
