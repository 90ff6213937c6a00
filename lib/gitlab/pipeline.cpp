#include "gitlab/pipeline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/shell.hpp"
#include "base/strings.hpp"

namespace hpclaunch::gitlab {
namespace {

constexpr std::size_t deepest_extends = 11;
constexpr std::size_t deepest_reference_walk = 300;
constexpr std::size_t most_cells = 200;

const std::set<std::string> old_default_keys{"after_script", "before_script", "cache", "image",
                                             "services"};
const std::set<std::string> pipeline_keys{"default", "include", "stages", "variables", "workflow"};

bool is_job(const Entry& entry) {
  return entry.value->kind == Node::Kind::map && !pipeline_keys.contains(entry.key) &&
         !old_default_keys.contains(entry.key);
}

class PipelineResolver {
 public:
  PipelineResolver(const MergedFiles& files, Notes& notes) : files_(files), notes_(notes) {
    for (const auto& entry : files.root->entries) written_[entry.key] = &entry;
  }

  Pipeline resolve() {
    for (const auto& entry : files_.root->entries) {
      if (!is_job(entry) || !entry.key.starts_with('.')) continue;
      for (const auto& key : entry.value->entries) {
        // Find which hidden job each key was written in, to detect `<<: *anchor`. A merged key
        // keeps its anchor's line and column, and the anchor is the first map in the file with that
        // key.
        auto& owner = owners_[{key.mark.file.get(), key.mark.line, key.mark.column}];
        if (owner == nullptr || entry.value->mark.line < owner->value->mark.line) owner = &entry;
      }
    }
    Pipeline pipeline{.is_partial = files_.is_partial};
    for (const auto& entry : files_.root->entries) {
      if (entry.value->is_reference || is_job(entry)) {
        const auto keys = finished(entry.key);
        if (is_job({entry.key, {}, keys}))
          pipeline.jobs.push_back({entry.key, entry.mark.location(), keys, parents_of(entry)});
      }
    }
    for (const auto& [name, where] : missing_) {
      pipeline.jobs.push_back(
          {name, where, std::make_shared<Node>(Node{.kind = Node::Kind::map}), {}, true});
    }
    for (std::size_t i = 0; i < pipeline.jobs.size(); ++i)
      pipeline.index[pipeline.jobs[i].name] = i;
    pipeline.has_runner_tags =
        std::any_of(pipeline.jobs.begin(), pipeline.jobs.end(),
                    [](const PipelineJob& original) { return original.find("tags") != nullptr; });
    read_settings(pipeline);
    return pipeline;
  }

 private:
  void read_settings(Pipeline& pipeline) {
    pipeline.written_variables = finished("variables");
    pipeline.variables = read_variables(pipeline.written_variables, notes_);
    auto defaults = std::make_shared<Node>(Node{.kind = Node::Kind::map});
    if (const auto written = finished("default"))
      defaults->entries = suite::entries_of(*written, "default");
    for (const auto& key : old_default_keys) {
      if (const auto value = finished(key); value && !defaults->find(key))
        defaults->entries.push_back({key, written_.at(key)->mark, value});
    }
    pipeline.defaults = defaults;
    if (const auto workflow = finished("workflow"))
      pipeline.workflow_rules = workflow->find("rules");
    for (const auto& stage : flat_items(finished("stages")))
      pipeline.stages.push_back(suite::raw_text(*stage, "stages"));
    if (pipeline.stages.empty()) pipeline.stages = {"build", "test", "deploy"};
    std::erase(pipeline.stages, ".pre");
    std::erase(pipeline.stages, ".post");
    pipeline.stages.insert(pipeline.stages.begin(), ".pre");
    pipeline.stages.emplace_back(".post");
  }

  /// A top-level key's value with `extends` and `!reference` applied; null when there is no such
  /// key.
  NodePtr finished(const std::string& key) {
    if (!written_.contains(key)) return nullptr;
    auto result = without_references(extended(*written_.at(key)));
    finished_size_.count(*result);
    return result;
  }

  std::vector<std::string> parents_of(const Entry& entry) {
    auto parents = suite::raw_texts(entry.value->find("extends"), "extends");
    for (const auto& key : entry.value->entries) {
      const auto owner = owners_.find({key.mark.file.get(), key.mark.line, key.mark.column});
      if (owner == owners_.end() || owner->second == &entry) continue;
      if (std::find(parents.begin(), parents.end(), owner->second->key) == parents.end())
        parents.push_back(owner->second->key);
    }
    return parents;
  }

  NodePtr extended(const Entry& entry) {
    if (!is_job(entry) || !entry.value->find("extends")) return entry.value;
    if (const auto known = extended_.find(entry.key); known != extended_.end())
      return known->second;
    extending_.push_back(entry.key);
    NodePtr result;
    std::size_t& depth = depth_of_[entry.key];
    for (const auto& item : suite::items_of(entry.value->find("extends"))) {
      if (const auto* parent = parent_named(*item)) {
        result = suite::merge(result, extended(*parent));
        extended_size_.count(*result);
        depth = std::max(depth, depth_of_[parent->key] + 1);
        if (depth > deepest_extends) refuse_depth(*item);
      }
    }
    extending_.pop_back();
    return extended_[entry.key] = suite::merge(result, entry.value);
  }

  [[noreturn]] static void refuse_depth(const Node& item) {
    suite::refuse(
        item, fmt::format("extends goes more than {} levels deep; flatten it", deepest_extends));
  }

  const Entry* parent_named(const Node& item) {
    const auto& name = suite::raw_text(item, "extends");
    if (const auto start = std::find(extending_.begin(), extending_.end(), name);
        start != extending_.end()) {
      suite::refuse(item,
                    fmt::format("jobs extend each other in a circle: {} -> {}; remove one link",
                                text::join({start, extending_.end()}, " -> "), name));
    }
    if (extending_.size() > deepest_extends) refuse_depth(item);
    const auto found = written_.find(name);
    if (found != written_.end() && is_job(*found->second)) return found->second;
    if (found != written_.end() || !files_.is_partial) {
      std::vector<std::string> names;
      for (const auto& entry : files_.root->entries) {
        if (is_job(entry)) names.push_back(entry.key);
      }
      suite::refuse(item, fmt::format("there is no job {} to extend; {}", in_quotes(name),
                                      text::suggest(name, names)));
    }
    missing_.emplace(name, item.mark.location());
    return nullptr;
  }

  NodePtr without_references(const NodePtr& node) {
    if (node->kind != Node::Kind::list && node->kind != Node::Kind::map) return node;
    const auto [known, fresh] = resolved_.emplace(node, nullptr);
    if (!fresh && !known->second)
      suite::refuse(*node, "a !reference leads back to this value; remove one link");
    if (!fresh) return known->second;
    if (++walk_depth_ > deepest_reference_walk)
      suite::refuse(*node, "!reference tags nest too deeply here; flatten them");
    if (node->is_reference) {
      known->second = without_references(target_of(*node));
    } else {
      auto copy = std::make_shared<Node>(*node);
      for (auto& item : copy->items) item = without_references(item);
      for (auto& entry : copy->entries) entry.value = without_references(entry.value);
      known->second = copy;
    }
    --walk_depth_;
    return known->second;
  }

  NodePtr target_of(const Node& reference) {
    std::vector<std::string> path;
    for (const auto& item : reference.items) path.push_back(suite::raw_text(*item, "!reference"));
    if (path.empty()) suite::refuse(reference, "!reference takes a path, such as [.base, script]");
    const auto top = written_.find(path.front());
    NodePtr target = top == written_.end() ? nullptr : extended(*top->second);
    for (std::size_t i = 1; target && i < path.size(); ++i) target = target->find(path[i]);
    if (target) return target;
    const auto name = in_quotes(text::join(path, ", "));
    if (!files_.is_partial)
      suite::refuse(reference, fmt::format("there is nothing at {}; correct the path", name));
    notes_.add(reference, fmt::format("the !reference to {} is dropped, as it is in no file that "
                                      "was read; write its value here",
                                      name));
    // A blank value. `is_reference` tells it from one that was written blank.
    return std::make_shared<Node>(Node{.mark = reference.mark, .is_reference = true});
  }

  const MergedFiles& files_;
  Notes& notes_;
  std::map<std::string, const Entry*> written_;
  std::map<std::tuple<const std::string*, int, int>, const Entry*> owners_;
  std::map<std::string, NodePtr> extended_;
  std::map<std::string, std::size_t> depth_of_;
  std::vector<std::string> extending_;
  std::map<std::string, Location> missing_;
  /// Each node with its references resolved. Null while that is under way, which detects a cycle.
  std::map<NodePtr, NodePtr> resolved_;
  std::size_t walk_depth_ = 0;
  SizeLimit extended_size_;
  SizeLimit finished_size_;
};

}  // namespace

NodePtr PipelineJob::find(std::string_view key) const {
  auto value = keys->find(key);
  return value && has_value(*value) ? value : nullptr;
}

Pipeline resolve_pipeline(const MergedFiles& files, Notes& notes) {
  return PipelineResolver(files, notes).resolve();
}

PipelineJob with_defaults(const PipelineJob& job, const Pipeline& pipeline) {
  auto keys = std::make_shared<Node>(*job.keys);
  for (const auto& entry : pipeline.defaults->entries) {
    if (job.find(entry.key) || !inherits(job, "default", entry.key)) continue;
    std::erase_if(keys->entries, [&](const Entry& own) { return own.key == entry.key; });
    keys->entries.push_back(entry);
  }
  PipelineJob result = job;
  result.keys = keys;
  return result;
}

bool inherits(const PipelineJob& job, std::string_view section, const std::string& name) {
  const auto inherit = job.find("inherit");
  const auto setting = inherit ? inherit->find(section) : nullptr;
  if (!setting || !has_value(*setting)) return true;
  if (setting->kind != Node::Kind::list) return is_true(*setting, section);
  return std::any_of(setting->items.begin(), setting->items.end(),
                     [&](const NodePtr& item) { return item->text == name; });
}

std::vector<MatrixBlock> read_parallel(const NodePtr& parallel) {
  if (!parallel || !has_value(*parallel)) return {};
  const auto bad_parallel =
      fmt::format("parallel takes a number or a matrix, of 1 to {} jobs", most_cells);
  if (parallel->kind == Node::Kind::scalar) {
    const auto count = text::parse_digits(parallel->text).value_or(0);
    if (count < 1 || count > static_cast<std::int64_t>(most_cells))
      suite::refuse(*parallel, bad_parallel);
    Axis axis{"CI_NODE_INDEX"};
    for (int i = 1; i <= count; ++i)
      axis.values.push_back({std::to_string(i), parallel->mark.location()});
    return {{axis}};
  }
  std::vector<MatrixBlock> blocks;
  std::size_t total = 0;
  for (const auto& written : flat_items(parallel->find("matrix"))) {
    std::size_t cells = 1;
    auto& block = blocks.emplace_back();
    for (const auto& entry : suite::entries_of(*written, "an entry of a matrix")) {
      if (!text::is_variable_name(entry.key))
        suite::refuse(*entry.value,
                      fmt::format("{} cannot name a variable; use letters, digits and _",
                                  in_quotes(entry.key)));
      auto& axis = block.emplace_back(Axis{entry.key});
      for (const auto& value : flat_items(entry.value))
        axis.values.push_back({suite::raw_text(*value, entry.key), value->mark.location()});
      cells *= axis.values.size();
      if (cells == 0 || total + cells > most_cells) suite::refuse(*entry.value, bad_parallel);
    }
    if (block.empty()) suite::refuse(*written, bad_parallel);
    total += cells;
  }
  if (blocks.empty()) suite::refuse(*parallel, bad_parallel);
  return blocks;
}

std::vector<Cell> cells_of(const std::vector<MatrixBlock>& blocks) {
  std::vector<Cell> all;
  for (const auto& block : blocks) {
    std::vector<Cell> cells(1);
    for (const auto& axis : block) {
      std::vector<Cell> longer;
      for (const auto& cell : cells) {
        for (const auto& value : axis.values)
          longer.emplace_back(cell).emplace_back(axis.name, value);
      }
      cells = std::move(longer);
    }
    all.insert(all.end(), cells.begin(), cells.end());
  }
  return all;
}

}  // namespace hpclaunch::gitlab
