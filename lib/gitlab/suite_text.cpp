// Writes the suite. Its defaults, bases and jobs each list only what differs from what they
// inherit. That keeps the pipeline's structure, and gives each job the right values whatever its
// bases say.
#include <span>

#include "base/strings.hpp"
#include "base/unicode.hpp"
#include "gitlab/cluster_job.hpp"
#include "suite/yaml_text.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t longest_yaml_key = 1000;
constexpr std::size_t deepest_bases = 50;

const std::vector<std::string> keys_after_the_mapped{
    "srun", "files", "needs", "retries", "allow_failure", "secrets", "tags", "changes"};
const std::set<std::string> list_keys{"changes", "files",   "mounts", "needs",
                                      "sbatch",  "secrets", "srun",   "tags"};

std::string yaml_key(const std::string& name) {
  auto key = suite::yaml_scalar(name);
  if (key.size() > longest_yaml_key)
    refuse(Location{}, "the name {} is longer than {} bytes; shorten it", in_quotes(name),
           longest_yaml_key);
  return key;
}

std::string yaml_line(std::size_t depth, std::string_view text) {
  return fmt::format("{:{}}{}\n", "", text.empty() ? 0 : 2 * depth, text);
}

/// A script is written as a `|` block, which is easier to read and edit.
std::string yaml_value(std::size_t depth, const std::string& key, const std::string& value) {
  const auto is_plain = [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); };
  if (!value.starts_with("#!") || !value.ends_with('\n') || value.ends_with("\n\n") ||
      !std::all_of(value.begin(), value.end(), is_plain))
    return yaml_line(depth, yaml_key(key) + ": " + suite::yaml_scalar(value));
  auto text = yaml_line(depth, yaml_key(key) + ": |");
  for (const auto line : text::split({value.data(), value.size() - 1}, '\n'))
    text += yaml_line(depth + 1, line);
  return text;
}

std::string yaml_entry(std::size_t depth, const std::string& key, std::vector<std::string> items,
                       bool is_list) {
  if (items.empty()) return yaml_line(depth, yaml_key(key) + ": null");
  if (!is_list) return yaml_value(depth, key, items.front());
  auto block = yaml_line(depth, yaml_key(key) + ":");
  for (auto& item : items) {
    block += yaml_line(depth + 1, "- " + suite::yaml_scalar(item));
    item = suite::yaml_scalar(item, true);
  }
  const auto line =
      yaml_line(depth, fmt::format("{}: [{}]", yaml_key(key), text::join(items, ", ")));
  return line.size() <= line_width + 1 ? line : block;
}

std::string yaml_keys(std::size_t depth, const Keys& keys) {
  std::string text;
  for (const auto* order : {&mapped_keys(), &keys_after_the_mapped}) {
    for (const auto& key : *order) {
      if (keys.contains(key)) text += yaml_entry(depth, key, keys.at(key), list_keys.contains(key));
    }
  }
  std::string variables;
  for (const auto& [key, value] : keys) {
    if (key.starts_with('$')) variables += yaml_entry(depth + 1, key.substr(1), value, false);
  }
  return variables.empty() ? text : text + yaml_line(depth, "variables:") + variables;
}

/// A matrix by its axes if the cells are every combination of their values, and else cell by cell.
std::string yaml_matrix(std::span<const ClusterJob> jobs) {
  const auto& axes = jobs.front().cell.axes;
  if (axes.empty()) return "";
  std::vector<std::vector<std::string>> values(axes.size());
  auto by_cell = yaml_line(3, "include:");
  bool is_grid = true;
  for (const auto& job : jobs) {
    std::vector<std::string> pairs;
    is_grid = is_grid && job.cell.axes.size() == axes.size();
    for (const auto& [axis, written] : job.cell.axes) {
      const auto value = to_suite_syntax(written);
      is_grid = is_grid && axis == axes[pairs.size()].first;
      if (is_grid && !has_item(values[pairs.size()], value)) values[pairs.size()].push_back(value);
      pairs.push_back(yaml_key(axis) + ": " + suite::yaml_scalar(value, true));
    }
    by_cell += yaml_line(4, fmt::format("- {{{}}}", text::join(pairs, ", ")));
  }
  std::string by_axis;
  std::size_t combinations = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    by_axis += yaml_entry(3, axes[i].first, values[i], true);
    combinations = std::min(combinations * values[i].size(), jobs.size() + 1);
  }
  return yaml_line(2, "matrix:") + (is_grid && combinations == jobs.size() ? by_axis : by_cell);
}

/// Merges keys as a suite's `extends` does.
Keys stacked(const Keys& under, Keys over) {
  over.insert(under.begin(), under.end());
  return over;
}

/// The keys that, merged over `under`, give `wanted`.
Keys difference(Keys wanted, const Keys& under) {
  for (const auto& [key, value] : under) {
    if (wanted[key] == value) wanted.erase(key);
  }
  return wanted;
}

class SuiteWriter {
 public:
  SuiteWriter(const std::vector<ClusterJob>& jobs, Context& context, Notes& notes)
      : jobs_(jobs), context_(context), notes_(notes) {
    for (const auto& job : jobs) {
      if (notes.is_left_out(job.original->name)) continue;
      if (job.cell.axes.empty()) plain_jobs_[job.original->name] = &job;
      some_lack_rules_ = some_lack_rules_ || !has_rules(*job.original);
      predefined_.insert(job.predefined.begin(), job.predefined.end());
    }
  }

  std::string write() {
    common_ = context_.suite_variables;
    const auto defaults =
        difference(keys_of_base(context_.pipeline.defaults, jobs_.front()), common_);
    common_ = stacked(common_, defaults);
    for (const auto& job : jobs_) {
      if (notes_.is_left_out(job.original->name)) {
        // The bases of a job that is left out are kept, for the user to build on.
        for (const auto& name : job.original->parents) parent_named(name, job);
      } else if (job.is_split || job.cell.number == 1) {
        add_job(job);
      }
    }
    return variables() + (defaults.empty() ? "" : "\ndefaults:\n" + yaml_keys(1, defaults)) +
           "\njobs:" + bases_text_ + jobs_text_;
  }

 private:
  struct Written {
    std::string name;
    /// With its bases' keys, but not with the suite's defaults.
    Keys keys;
  };

  [[nodiscard]] std::string variables() const {
    std::map<std::tuple<std::string, int, std::string>, std::string> in_file_order;
    for (const auto& [key, value] : context_.suite_variables) {
      const auto& where = context_.globals.at(key.substr(1)).where;
      in_file_order[{where.file, where.line, key}] = yaml_value(1, key.substr(1), value.front());
    }
    std::string text;
    if (!predefined_.empty())
      text = "  # GitLab's own, from the environment at submit time. Elsewhere, pass --var.\n";
    for (const auto& name : predefined_)
      text += fmt::format("  {}: ${{env:{}}}\n", yaml_key(name), name);
    if (!text.empty() && !in_file_order.empty()) text += '\n';
    for (const auto& entry : in_file_order) text += entry.second;
    return text.empty() ? "" : "\nvariables:\n" + text;
  }

  /// Translates a base as the kind of job that `heir` is. A base is incomplete, so its warnings and
  /// errors are dropped: they are reported for the jobs that extend it.
  Keys keys_of_base(const PipelineJob& base, const ClusterJob& heir) {
    Notes unused;
    ClusterJob job{.original = &base, .is_runner_job = heir.is_runner_job};
    try {
      const auto rules = has_rules(base) || some_lack_rules_
                             ? rules_of(base, context_.pipeline, context_.repository, unused)
                             : std::vector<Rule>{};
      translate(job, rules, context_, unused);
    } catch (const InputError&) {
      return common_;
    }
    std::erase_if(job.keys, [](const auto& entry) {
      return entry.first.starts_with("$CI_JOB_") || entry.first == "secrets";
    });
    return job.keys;
  }

  /// Writes the parent, unless that is done. Null for one that is left aside: parents include
  /// merged anchors, so they can form a cycle or a long chain in a valid pipeline.
  const Written* parent_named(const std::string& name, const ClusterJob& heir) {
    const auto* base = context_.pipeline.find(name);
    if (base == nullptr || has_item(in_progress_, base) || in_progress_.size() > deepest_bases)
      return nullptr;
    if (plain_jobs_.contains(name)) return &add_job(*plain_jobs_.at(name));
    if (bases_.contains(name)) return &bases_.at(name);
    auto hidden = name.starts_with('.') ? name : "." + name;
    while (hidden != name &&
           (context_.pipeline.index.contains(hidden) || !hidden_names_.insert(hidden).second))
      hidden += '_';
    if (base->is_missing) {
      notes_.add(
          base->where,
          "{} is in no file that was read, so it is an empty base; add what it sets, such as "
          "a partition, to the suite",
          in_quotes(name));
    }
    const auto wanted = base->is_missing ? common_ : keys_of_base(*base, heir);
    return &(bases_[name] = add_entry(hidden, *base, wanted, heir, {}));
  }

  const Written& add_job(const ClusterJob& job) {
    const auto name = job.is_split ? job.name() : job.original->name;
    if (written_jobs_.contains(name)) return written_jobs_.at(name);
    auto wanted = job.keys;
    for (const auto& [axis, value] : job.is_split ? job.cell.axes : Cell{}.axes)
      wanted["$" + axis] = {
          to_suite_syntax(context_.given.contains(axis) ? context_.given.at(axis) : value)};
    const std::span cells(&job, job.is_split ? 0 : job.cell.total);
    return written_jobs_[name] = add_entry(name, *job.original, wanted, job, cells);
  }

  /// `cells` are those of the entry's matrix; none for a base.
  Written add_entry(const std::string& name, const PipelineJob& original, const Keys& wanted,
                    const ClusterJob& heir, std::span<const ClusterJob> cells) {
    Keys inherited;
    std::vector<std::string> parents;
    in_progress_.push_back(&original);
    for (const auto& written : original.parents) {
      if (const auto* parent = parent_named(written, heir)) {
        parents.push_back(parent->name);
        inherited = stacked(inherited, parent->keys);
      }
    }
    in_progress_.pop_back();
    auto own = difference(wanted, stacked(common_, inherited));
    std::erase_if(own, [&](const auto& entry) {
      const auto has_axis = [&](const ClusterJob& job) {
        return job.cell.has_axis(entry.first.substr(1));
      };
      return entry.first[0] == '$' && !cells.empty() &&
             std::all_of(cells.begin(), cells.end(), has_axis);
    });
    const auto body =
        (parents.empty() ? "" : yaml_entry(2, "extends", parents, parents.size() > 1)) +
        (cells.empty() ? "" : yaml_matrix(cells)) + yaml_keys(2, own);
    auto& text = name.starts_with('.') ? bases_text_ : jobs_text_;
    text += original.is_missing ? "\n  # In an include that was not read: add here what it sets.\n"
                                : "\n";
    text += yaml_line(1, yaml_key(name) + (body.empty() ? ": {}" : ":")) + body;
    return {name, stacked(inherited, own)};
  }

  const std::vector<ClusterJob>& jobs_;
  Context& context_;
  Notes& notes_;
  bool some_lack_rules_ = false;
  std::set<std::string> predefined_;
  /// What every entry inherits: the suite's variables and defaults.
  Keys common_;
  /// The imported jobs with no matrix, which another job can extend directly.
  std::map<std::string, const ClusterJob*> plain_jobs_;
  std::map<std::string, Written> bases_;
  std::map<std::string, Written> written_jobs_;
  std::set<std::string> hidden_names_;
  std::vector<const PipelineJob*> in_progress_;
  std::string bases_text_;
  std::string jobs_text_;
};

}  // namespace

std::string suite_text(const std::vector<ClusterJob>& jobs, Context& context, Notes& notes) {
  return SuiteWriter(jobs, context, notes).write();
}

std::string comment_text(const std::string& paragraph) {
  const auto safe = text::one_line(paragraph);
  std::string text;
  std::string line = "#";
  for (const auto word : text::split(safe, ' ')) {
    if (line.size() + word.size() >= line_width && line.size() > 3) {
      text += line + '\n';
      line = safe.starts_with("- ") ? "#  " : "#";
    }
    if (!safe.empty()) line.append(" ").append(word);
  }
  return text + line + '\n';
}

}  // namespace hpclaunch::gitlab
