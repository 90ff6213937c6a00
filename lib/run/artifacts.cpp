#include "run/artifacts.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "host/descriptor.hpp"
#include "model/check_job.hpp"
#include "model/diagnostics.hpp"
#include "run/reconnect.hpp"
#include "run/run_impl.hpp"
#include "text/strings.hpp"

namespace hpclaunch::run {
namespace {

/// One file, written beside its name and then moved there. No step follows a link.
class ArtifactFile {
 public:
  ArtifactFile(const std::filesystem::path& root, const std::filesystem::path& relative)
      : shown_(root / relative),
        name_(relative.filename()),
        folder_(opened(open(root.c_str(), O_DIRECTORY | O_CLOEXEC))) {
    for (const auto& part : relative.parent_path()) {
      check(mkdirat(folder_.get(), part.c_str(), 0777) == 0 || errno == EEXIST);
      folder_ = opened(openat(folder_.get(), part.c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    unlinkat(folder_.get(), draft_.c_str(), 0);
    file_ = opened(
        openat(folder_.get(), draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  ~ArtifactFile() { unlinkat(folder_.get(), draft_.c_str(), 0); }
  ArtifactFile(const ArtifactFile&) = delete;
  ArtifactFile& operator=(const ArtifactFile&) = delete;

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const auto written = write(file_.get(), bytes.data(), bytes.size());
      check(written > 0);
      bytes.remove_prefix(written);
    }
  }

  void publish() {
    check(renameat(folder_.get(), draft_.c_str(), folder_.get(), name_.c_str()) == 0);
  }

 private:
  [[nodiscard]] host::Descriptor opened(int number) const {
    check(number >= 0);
    return host::Descriptor(number);
  }

  void check(bool worked) const {
    if (!worked)
      throw Error(fmt::format("cannot write {}: {}", shown_.string(),
                              std::generic_category().message(errno)));
  }

  std::filesystem::path shown_;
  std::string name_;
  std::string draft_ = fmt::format(".hpclaunch-draft-{}", getpid());
  host::Descriptor folder_;
  host::Descriptor file_;
};

}  // namespace

using namespace std::chrono_literals;

store::ArtifactListing Driver::list_artifacts(std::size_t job) {
  const auto& outcome = state_.jobs[job].outcome;
  auto program = folder_.program();
  folder_.list_artifacts(program, attempt_of(job), outcome ? outcome->requeues : 0);
  return store::RunFolder::read_artifacts(call(program, 5min));
}

std::vector<std::string> fetch_artifacts(Driver& driver, std::size_t job,
                                         const std::filesystem::path& folder) {
  const auto listing = driver.list_artifacts(job);
  const std::filesystem::path job_folder =
      text::file_name_for(driver.folder().plan().jobs[job].name);
  std::error_code ignored;
  if (!listing.files.empty()) std::filesystem::create_directories(folder, ignored);
  for (const auto& name : listing.files) {
    if (!is_inner_path(name))
      throw ClusterError(fmt::format(
          "the cluster listed the artifact {}, which is outside the job's folder", name));
    ArtifactFile file(folder, (job_folder / name).lexically_normal());
    driver.read_file(listing.folder + "/" + name, 0,
                     [&](std::string_view piece) { file.append(piece); });
    file.publish();
  }
  return listing.unmatched;
}

}  // namespace hpclaunch::run

namespace hpclaunch {

void Run::fetch_artifacts(const std::filesystem::path& folder, const WaitOptions& options) {
  auto& driver = impl_->driver;
  driver.bound(options.stop);
  const auto persist = [&](auto attempt) {
    return run::persist(driver.remote(), driver.cluster().reconnect_for, options.stop, attempt);
  };
  persist([&] { driver.read_files(); });
  for (std::size_t i = 0; i < driver.state().jobs.size(); ++i) {
    const auto& planned = driver.folder().plan().jobs[i];
    const auto& done = driver.state().jobs[i].outcome;
    if (planned.artifacts.empty() || !done || done->outcome.nodes.empty()) continue;
    for (const auto& pattern : persist([&] { return run::fetch_artifacts(driver, i, folder); })) {
      if (!options.on_event) continue;
      options.on_event(
          {.message = fmt::format("job {} {} artifact that matches {}", in_quotes(planned.name),
                                  driver.state().pruned ? "was pruned, and has no" : "left no",
                                  in_quotes(pattern))});
    }
  }
}

}  // namespace hpclaunch
