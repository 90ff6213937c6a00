#include <fmt/core.h>

#include <algorithm>

#include "hpclaunch/suite.hpp"
#include "model/check_job.hpp"
#include "model/job_fields.hpp"
#include "suite/job_reader.hpp"
#include "suite/layers.hpp"
#include "text/strings.hpp"

namespace hpclaunch {
namespace {

using suite::Entry;
using suite::Node;
using suite::NodePtr;

constexpr std::size_t most_jobs = 100'000;

class SuiteReader {
 public:
  SuiteReader(NodePtr root, const Cluster& cluster, const SuiteOptions& options,
              Diagnostics& diagnostics)
      : root_(std::move(root)),
        cluster_(cluster),
        options_(options),
        diagnostics_(diagnostics),
        layers_(*root_, cluster.name, options.overrides, diagnostics) {
    for (const auto& [name, value] : cluster.defaults.variables) {
      shared_.define(name, {value, origin_of(cluster.defaults, "variables." + name), true});
    }
    suite::define_variables(root_->find("variables"), shared_, diagnostics);
    for (const auto& [name, value] : cluster.variables) {
      shared_.define(name, {value, {"cluster " + cluster.name}});
    }
  }

  Suite read(const std::string& default_name) {
    Suite result{.name = default_name};
    check_top_level_keys();
    if (const auto name = root_->find("name")) {
      auto variables = variables_for(Node{});
      suite::collect(diagnostics_, *name,
                     [&] { result.name = suite::ValueReader(variables).text(*name, "name"); });
    }
    if (const auto jobs = root_->find("jobs")) {
      suite::collect(diagnostics_, *jobs, [&] { read_jobs(*jobs, result.jobs); });
    }
    if (diagnostics_.has_errors()) {
      // `make_plan` will not be reached, and its findings belong in the same list.
      for (const auto& job : result.jobs) check_job(job, diagnostics_);
    } else {
      check_selection(result.jobs.size());
    }
    result.warnings = diagnostics_.finish();
    return result;
  }

  [[nodiscard]] Suite::Unapplied unapplied() const {
    Suite::Unapplied result{.clusters = layers_.clusters()};
    if (const auto variables = root_->find("variables")) {
      for (const auto& entry : variables->entries) result.variables.insert(entry.key);
    }
    return result;
  }

 private:
  void check_top_level_keys() {
    suite::collect(diagnostics_, *root_, [&] { suite::entries_of(*root_, "a suite"); });
    Node visible = *root_;
    std::erase_if(visible.entries, [](const Entry& entry) { return entry.key.starts_with('.'); });
    suite::check_keys(visible, {"name", "variables", "defaults", "jobs"}, "a suite", diagnostics_);
  }

  Variables variables_for(const Node& job) {
    Variables variables = shared_;
    suite::define_variables(job.find("variables"), variables, diagnostics_);
    for (const auto& [name, value] : options_.variables) {
      variables.define(name, {value, {"--var " + name}, true});
    }
    for (const auto& name : layers_.secrets()) variables.mark_secret(name);
    for (const auto& secret : cluster_.defaults.secrets) variables.mark_secret(secret.name);
    return variables;
  }

  void read_jobs(const Node& jobs, std::vector<Job>& selected) {
    if (suite::entries_of(jobs, "jobs").size() > most_jobs) {
      suite::refuse(jobs, fmt::format("a suite holds at most {} jobs; split it", most_jobs));
    }
    for (const auto& entry : jobs.entries) {
      if (entry.key.starts_with('.')) continue;
      names_.push_back(entry.key);
      suite::collect(diagnostics_, *entry.value, [&] {
        if (!has_selected_name(entry.key)) return;
        const auto keys = layers_.merged(entry);
        auto variables = variables_for(*keys);
        if (!has_selected_tag(*keys, variables)) return;
        Job job = suite::read_job(*keys, variables, diagnostics_);
        job.name = entry.key;
        job.origins[""] = entry.mark.location();
        variables.export_to(job, diagnostics_);
        apply_defaults(job, cluster_.defaults);
        selected.push_back(std::move(job));
      });
    }
  }

  bool has_selected_name(const std::string& name) {
    bool matched = options_.jobs.empty();
    for (const auto& pattern : options_.jobs) {
      if (!text::matches_glob(pattern, name)) continue;
      matched_patterns_.insert(pattern);
      matched = true;
    }
    return matched;
  }

  bool has_selected_tag(const Node& job, Variables& variables) {
    if (options_.tags.empty()) return true;
    const auto own = job.find("tags");
    const auto tags =
        own ? suite::ValueReader(variables).texts(own, "tags") : cluster_.defaults.tags;
    tags_.insert(tags.begin(), tags.end());
    return std::find_first_of(tags.begin(), tags.end(), options_.tags.begin(),
                              options_.tags.end()) != tags.end();
  }

  /// A selector that matches nothing would silently shrink what was tested.
  void check_selection(std::size_t selected) {
    if (names_.empty()) {
      diagnostics_.error(
          root_->mark.location(),
          "the suite has no job; add one, such as: jobs: {hello: {command: hostname}}");
      return;
    }
    for (const auto& pattern : options_.jobs) {
      if (matched_patterns_.contains(pattern)) continue;
      diagnostics_.error({"--job"}, fmt::format("no job matches {}; {}", in_quotes(pattern),
                                                text::suggest(pattern, names_)));
    }
    for (const auto& tag : options_.tags) {
      if (tags_.contains(tag)) continue;
      diagnostics_.add({selected == 0 ? Diagnostic::Severity::error : Diagnostic::Severity::warning,
                        {"--tag"},
                        fmt::format("no job has the tag {}; {}", in_quotes(tag),
                                    text::suggest(tag, {tags_.begin(), tags_.end()}))});
    }
  }

  NodePtr root_;
  const Cluster& cluster_;
  const SuiteOptions& options_;
  Diagnostics& diagnostics_;
  suite::Layers layers_;
  Variables shared_;
  std::vector<std::string> names_;
  std::set<std::string> matched_patterns_;
  std::set<std::string> tags_;
};

}  // namespace

Suite load_suite(const std::filesystem::path& file, const Cluster& cluster,
                 const SuiteOptions& options) {
  Diagnostics diagnostics;
  return SuiteReader(suite::read_tree(file, diagnostics), cluster, options, diagnostics)
      .read(file.stem().string());
}

Suite load_suite(const std::filesystem::path& file) {
  Diagnostics diagnostics;
  const Cluster none{.name = ""};
  const SuiteOptions options;
  SuiteReader reader(suite::read_tree(file, diagnostics), none, options, diagnostics);
  Suite result = reader.read(file.stem().string());
  result.unapplied = reader.unapplied();
  return result;
}

Suite single_job_suite(const std::string& name, const Cluster& cluster,
                       const SuiteOptions& options) {
  const auto map_of = [](const std::string& key, const NodePtr& value) {
    return std::make_shared<Node>(Node{.kind = Node::Kind::map, .entries = {{key, {}, value}}});
  };
  Diagnostics diagnostics;
  const auto root = map_of("jobs", map_of(name, std::make_shared<Node>()));
  return SuiteReader(root, cluster, options, diagnostics).read(name);
}

}  // namespace hpclaunch
