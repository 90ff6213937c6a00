#include "gitlab/outline.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t deepest_bases = 50;

/// Merges keys as a suite's `extends` does: `over` wins.
SuiteKeys stacked(SuiteKeys under, const SuiteKeys& over) {
  for (const auto& [key, value] : over.fields) under.fields[key] = value;
  for (const auto& [name, value] : over.variables) under.variables[name] = value;
  return under;
}

template <class Map>
typename Map::mapped_type value_in(const Map& map, const std::string& key,
                                   typename Map::mapped_type absent = {}) {
  const auto found = map.find(key);
  return found == map.end() ? absent : found->second;
}

class Outliner {
 public:
  Outliner(const std::vector<ClusterJob>& jobs, Context& context, Notes& notes)
      : jobs_(jobs), context_(context), notes_(notes) {
    for (const auto& job : jobs) {
      if (!job.is_left_out && job.blocks.empty()) plain_jobs_[job.original.name] = &job;
    }
  }

  Outline outline() {
    const PipelineJob nothing{.keys = std::make_shared<Node>(Node{.kind = Node::Kind::map})};
    const bool some_lack_rules = std::any_of(jobs_.begin(), jobs_.end(), [](const ClusterJob& job) {
      return !job.is_left_out && !has_rules(job.original);
    });
    outline_.defaults = difference(
        keys_of_base(with_defaults(nothing, context_.pipeline), some_lack_rules), {}, {});
    for (const auto& job : jobs_) {
      if (job.is_left_out) {
        SuiteEntry unused;
        inherit(job.original, unused);
      } else if (job.is_split()) {
        for (std::size_t i = 0; i < job.cells.size(); ++i) add_cell(job, i);
      } else {
        add_job(job);
      }
    }
    return std::move(outline_);
  }

 private:
  struct Added {
    std::string name;
    /// The entry's keys, including its bases' but not the suite's defaults.
    SuiteKeys keys;
  };

  /// Translates a base. Warnings and errors are dropped here: a base is incomplete, and they are
  /// reported for the jobs that extend it.
  SuiteKeys keys_of_base(const PipelineJob& base, bool with_rules) {
    Notes unused;
    try {
      const auto rules = with_rules ? rules_of(base, context_.pipeline, context_.repository, unused)
                                    : std::vector<Rule>{};
      auto keys = translate(base, rules, {}, context_, unused).keys;
      std::erase_if(keys.variables,
                    [](const auto& entry) { return entry.first.starts_with("CI_JOB_"); });
      keys.fields.erase("secrets");
      return keys;
    } catch (const InputError&) {
      return {};
    }
  }

  /// The keys to write so that, merged over `defaults` and `inherited`, they give `wanted`. A key
  /// of `defaults` is cleared only if `inherited` has it too.
  [[nodiscard]] SuiteKeys difference(const SuiteKeys& wanted, const SuiteKeys& inherited,
                                     const SuiteKeys& defaults) const {
    const auto under = stacked(defaults, inherited);
    const auto both = stacked(inherited, wanted);
    SuiteKeys own;
    for (const auto& entry : both.fields) {
      const auto value = value_in(wanted.fields, entry.first);
      if (value != value_in(under.fields, entry.first)) own.fields[entry.first] = value;
    }
    for (const auto& entry : both.variables) {
      const auto& name = entry.first;
      std::optional<std::string> global;
      if (context_.suite_variables.contains(name)) global = context_.suite_variables.at(name);
      const auto value = value_in(wanted.variables, name, global);
      if (value != value_in(under.variables, name, global)) own.variables[name] = value;
    }
    return own;
  }

  /// Adds the job's parents to the suite and to `entry.parents`, and returns their merged keys.
  SuiteKeys inherit(const PipelineJob& original, SuiteEntry& entry) {
    SuiteKeys keys;
    in_progress_.push_back(original.name);
    for (const auto& name : original.parents) {
      // Parents include merged anchors, so they can form a cycle or a long chain in a valid
      // pipeline.
      if (std::count(in_progress_.begin(), in_progress_.end(), name) > 0 ||
          in_progress_.size() > deepest_bases || !context_.pipeline.index.contains(name)) {
        continue;
      }
      const auto& parent = plain_jobs_.contains(name) ? add_job(*plain_jobs_.at(name))
                                                      : add_base(context_.pipeline.at(name));
      entry.parents.push_back(parent.name);
      keys = stacked(std::move(keys), parent.keys);
    }
    in_progress_.pop_back();
    return keys;
  }

  const Added& add_base(const PipelineJob& base) {
    if (const auto known = bases_.find(base.name); known != bases_.end()) return known->second;
    SuiteEntry entry{.name = base.name};
    if (!entry.name.starts_with('.')) {
      entry.name.insert(0, ".");
      while (context_.pipeline.index.contains(entry.name) ||
             !hidden_names_.insert(entry.name).second)
        entry.name += '_';
    }
    if (base.is_missing) {
      entry.comment = "In an include that was not read: add here what it sets.";
      notes_.add(base.where,
                 fmt::format("{} is in no file that was read, so it is an empty base; add "
                             "what it sets, such as a partition, to the suite",
                             in_quotes(base.name)));
    }
    const auto inherited = inherit(base, entry);
    if (!base.is_missing)
      entry.keys = difference(keys_of_base(base, has_rules(base)), inherited, outline_.defaults);
    outline_.bases.push_back(entry);
    return bases_[base.name] = {entry.name, stacked(inherited, entry.keys)};
  }

  SuiteKeys add_entry(SuiteEntry entry, const ClusterJob& job, const SuiteKeys& wanted) {
    const auto inherited = inherit(job.original, entry);
    entry.keys = difference(wanted, stacked(outline_.defaults, inherited), {});
    // The matrix sets these, whatever the bases say.
    for (const auto& axis : entry.axes) entry.keys.variables.erase(axis.first);
    auto keys = stacked(inherited, entry.keys);
    outline_.jobs.push_back(std::move(entry));
    return keys;
  }

  const Added& add_job(const ClusterJob& job) {
    const auto& name = job.original.name;
    if (const auto known = added_jobs_.find(name); known != added_jobs_.end()) return known->second;
    SuiteEntry entry{.name = name};
    if (job.blocks.size() == 1) {
      for (const auto& axis : job.blocks.front()) {
        auto& values = entry.axes.emplace_back(axis.name, std::vector<std::string>{}).second;
        for (const auto& value : axis.values) values.push_back(plain_.to_suite_syntax(value));
      }
    }
    for (std::size_t i = 0; job.blocks.size() > 1 && i < job.cells.size(); ++i) {
      auto& cell = entry.cells.emplace_back();
      for (const auto& [axis, value] : job.cells[i])
        cell.push_back({axis, {plain_.to_suite_syntax(value)}});
    }
    auto keys = add_entry(std::move(entry), job, job.translations.front().keys);
    return added_jobs_[name] = {name, std::move(keys)};
  }

  void add_cell(const ClusterJob& job, std::size_t index) {
    auto wanted = job.translations[index].keys;
    for (const auto& [axis, value] : job.cells[index]) {
      if (!context_.given.contains(axis)) wanted.variables[axis] = plain_.to_suite_syntax(value);
    }
    add_entry({.name = job.name_of(job.cells[index])}, job, wanted);
  }

  const std::vector<ClusterJob>& jobs_;
  Context& context_;
  Notes& notes_;
  const Scope plain_{Definitions{}};
  Outline outline_;
  /// The imported jobs with no matrix, which another job can extend directly.
  std::map<std::string, const ClusterJob*> plain_jobs_;
  std::map<std::string, Added> bases_;
  std::map<std::string, Added> added_jobs_;
  std::set<std::string> hidden_names_;
  std::vector<std::string> in_progress_;
};

}  // namespace

Outline outline_of(const std::vector<ClusterJob>& jobs, Context& context, Notes& notes) {
  return Outliner(jobs, context, notes).outline();
}

}  // namespace hpclaunch::gitlab
