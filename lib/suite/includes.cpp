#include "suite/includes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/strings.hpp"
#include "suite/layers.hpp"
#include "suite/value_reader.hpp"

namespace hpclaunch::suite {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_included_files = 1000;
constexpr std::size_t deepest_include = 32;
constexpr std::uintmax_t most_included_mib = 16;

class Includer {
 public:
  explicit Includer(Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  NodePtr read(const fs::path& file) {
    add(file);
    auto root = std::make_shared<Node>(Node{.kind = Node::Kind::map, .mark = jobs_->mark});
    for (auto& entry : std::vector<Entry>{{"name", {}, name_},
                                          {"variables", {}, variables_},
                                          {"defaults", {}, defaults_},
                                          {"jobs", {}, jobs_}}) {
      if (entry.value) root->entries.push_back(std::move(entry));
    }
    return root;
  }

 private:
  void add(const fs::path& file) {
    const auto root = read_tree(file, diagnostics_);
    std::error_code ignored;
    chain_.push_back(fs::weakly_canonical(file, ignored));
    seen_.insert(chain_.back());
    for (const auto& item : items_of(root->find("include"))) {
      collect(diagnostics_, *item,
              [&] { include(*item, file.parent_path() / raw_text(*item, "include")); });
    }
    chain_.pop_back();
    collect(diagnostics_, *root, [&] { take(*root); });
  }

  void include(const Node& item, const fs::path& file) {
    std::error_code ignored;
    const auto identity = fs::weakly_canonical(file, ignored);
    if (auto link = std::find(chain_.begin(), chain_.end(), identity); link != chain_.end()) {
      std::string circle;
      for (; link != chain_.end(); ++link) circle += link->filename().string() + " -> ";
      refuse(item, fmt::format("files include each other in a circle: {}{}; remove one link",
                               circle, identity.filename().string()));
    }
    // A second inclusion would undo what the files in between have overridden.
    if (seen_.contains(identity)) return;
    if (fs::is_regular_file(file, ignored)) included_bytes_ += fs::file_size(file, ignored);
    if (seen_.size() > most_included_files || chain_.size() > deepest_include ||
        included_bytes_ > most_included_mib << 20) {
      refuse(item,
             fmt::format("a suite includes at most {} files, {} deep and {} MiB in all; split it",
                         most_included_files, deepest_include, most_included_mib));
    }
    add(file.lexically_normal());
  }

  void take(const Node& root) {
    jobs_->mark = root.mark;
    Node visible{.entries = entries_of(root, "a suite")};
    std::erase_if(visible.entries, [](const Entry& entry) { return entry.key.starts_with('.'); });
    check_keys(visible, {"name", "include", "variables", "defaults", "jobs"}, "a suite",
               diagnostics_);
    name_ = root.find("name");
    for (const auto& entry : visible.entries) {
      if (entry.key != "variables" && entry.key != "defaults" && entry.key != "jobs") continue;
      collect(diagnostics_, *entry.value, [&] {
        if (entries_of(*entry.value, entry.key).empty()) return;
        if (entry.key == "variables") variables_ = merge(variables_, entry.value);
        if (entry.key == "defaults") defaults_ = stack(defaults_, entry.value);
        if (entry.key == "jobs") take_jobs(*entry.value);
      });
    }
  }

  void take_jobs(const Node& jobs) {
    for (const auto& job : jobs.entries) {
      const auto [place, fresh] = place_of_job_.emplace(job.key, jobs_->entries.size());
      if (fresh) {
        jobs_->entries.push_back(job);
        continue;
      }
      collect(diagnostics_, *job.value, [&] { entries_of(*job.value, "a job"); });
      auto& earlier = jobs_->entries[place->second];
      earlier = {job.key, job.mark, stack(earlier.value, job.value)};
    }
  }

  Diagnostics& diagnostics_;
  std::vector<fs::path> chain_;
  std::set<fs::path> seen_;
  std::uintmax_t included_bytes_ = 0;
  NodePtr name_;
  NodePtr variables_;
  NodePtr defaults_;
  std::shared_ptr<Node> jobs_ = std::make_shared<Node>(Node{.kind = Node::Kind::map});
  std::unordered_map<std::string, std::size_t> place_of_job_;
};

}  // namespace

NodePtr read_with_includes(const fs::path& file, Diagnostics& diagnostics) {
  return Includer(diagnostics).read(file);
}

}  // namespace hpclaunch::suite
