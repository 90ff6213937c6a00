#include "suite/layers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"
#include "suite/job_reader.hpp"

namespace hpclaunch::suite {
namespace {

constexpr std::size_t longest_chain_of_bases = 100;

bool has_body_key(const Entry& entry) { return is_body_key(entry.key); }

/// Renumbers the layers from 0 with no gaps. Otherwise the numbers would double with each level of
/// bases, and overflow.
NodePtr number_layers(const NodePtr& map) {
  std::map<int, int> numbers;
  for (const auto& entry : map->entries) numbers[entry.layer] = 0;
  int next = 0;
  for (auto& number : numbers) number.second = next++;
  auto numbered = std::make_shared<Node>(*map);
  for (auto& entry : numbered->entries) entry.layer = numbers[entry.layer];
  return numbered;
}

NodePtr tree_of(const std::vector<Override>& overrides) {
  std::map<std::vector<std::string>, std::vector<NodePtr>> values;
  for (const auto& [key, value, origin] : overrides) {
    values[key].push_back(
        std::make_shared<Node>(Node{.kind = Node::Kind::scalar,
                                    .mark = {std::make_shared<std::string>(origin)},
                                    .text = value,
                                    .literal = true}));
  }
  NodePtr tree = std::make_shared<Node>(Node{.kind = Node::Kind::map});
  for (const auto& [key, items] : values) {
    const Mark mark = items.front()->mark;
    NodePtr node = items.front();
    if (items.size() > 1) {
      node = std::make_shared<Node>(Node{.kind = Node::Kind::list, .mark = mark, .items = items});
    }
    for (auto depth = key.size(); depth > 0; --depth) {
      node = std::make_shared<Node>(
          Node{.kind = Node::Kind::map, .mark = mark, .entries = {{key[depth - 1], mark, node}}});
    }
    tree = merge(tree, node);
  }
  return tree;
}

}  // namespace

NodePtr stack(const NodePtr& under, const NodePtr& over) {
  if (!over || over->kind != Node::Kind::map) return under;
  if (!under) return over;
  int top = 0;
  for (const auto& entry : under->entries) top = std::max(top, entry.layer);
  auto raised = std::make_shared<Node>(*over);
  for (auto& entry : raised->entries) entry.layer += top + 1;
  auto kept = under;
  if (std::any_of(over->entries.begin(), over->entries.end(), has_body_key)) {
    auto bodiless = std::make_shared<Node>(*under);
    std::erase_if(bodiless->entries, has_body_key);
    kept = bodiless;
  }
  return number_layers(merge(kept, raised));
}

Layers::Layers(const Node& root, std::string cluster, const std::vector<Override>& overrides,
               Diagnostics& diagnostics)
    : cluster_(std::move(cluster)),
      diagnostics_(diagnostics),
      defaults_(root.find("defaults")),
      overrides_(tree_of(overrides)) {
  note_definitions(root.find("variables"), "");
  auto keys = job_key_names();
  check(overrides_, "a job", keys);
  keys.emplace_back("matrix");
  keys.emplace_back("clusters");
  check(defaults_, "defaults", keys);
  keys.emplace_back("extends");
  if (const auto jobs = root.find("jobs")) {
    for (const auto& job : jobs->entries) {
      jobs_[job.key] = &job;
      check(job.value, "a job", keys);
    }
  }
}

void Layers::check(const NodePtr& layer, const std::string& what,
                   const std::vector<std::string>& keys) {
  if (!layer) return;
  collect(diagnostics_, *layer, [&] {
    entries_of(*layer, what);
    check_keys(*layer, keys, what, diagnostics_);
    for (auto& name : raw_texts(layer->find("secrets"), "secrets"))
      secrets_.insert(std::move(name));
    note_definitions(layer->find("variables"), "");
    note_definitions(layer->find("matrix"), "");
    const auto clusters = layer->find("clusters");
    if (!clusters) return;
    for (const auto& entry : entries_of(*clusters, "clusters")) {
      clusters_.insert(entry.key);
      auto own_keys = job_key_names();
      own_keys.emplace_back("matrix");
      check(entry.value, "a job's entry for a cluster", own_keys);
    }
  });
}

void Layers::note_definitions(const NodePtr& node, const std::string& name) {
  if (!node) return;
  if (text::contains(node->text, "$")) definitions_.emplace(name, node->text);
  for (const auto& item : node->items) note_definitions(item, name);
  for (const auto& entry : node->entries) note_definitions(entry.value, entry.key);
}

NodePtr Layers::with_bases(const Entry& job) {
  if (const auto known = with_bases_.find(job.key); known != with_bases_.end())
    return known->second;
  in_progress_.push_back(job.key);
  NodePtr result;
  for (const auto& item : items_of(job.value->find("extends"))) {
    const auto& name = raw_text(*item, "extends");
    const auto base = jobs_.find(name);
    if (base == jobs_.end()) {
      std::vector<std::string> names;
      names.reserve(jobs_.size());
      for (const auto& known : jobs_) names.push_back(known.first);
      refuse(*item, fmt::format("there is no base {} under jobs; {}", in_quotes(name),
                                text::suggest(name, names)));
    }
    if (const auto start = std::find(in_progress_.begin(), in_progress_.end(), name);
        start != in_progress_.end()) {
      refuse(*item, fmt::format("bases extend each other in a circle: {} -> {}; remove one link",
                                text::join({start, in_progress_.end()}, " -> "), name));
    }
    if (in_progress_.size() > longest_chain_of_bases) {
      refuse(*item,
             fmt::format("bases nest more than {} deep; flatten them", longest_chain_of_bases));
    }
    result = stack(result, with_bases(*base->second));
  }
  in_progress_.pop_back();
  result = stack(result, job.value);
  if (in_progress_.empty()) return result;
  return with_bases_[job.key] = result;
}

NodePtr Layers::merged(const Entry& job) {
  in_progress_.clear();
  auto result = stack(stack(nullptr, defaults_), with_bases(job));
  if (const auto clusters = result ? result->find("clusters") : nullptr) {
    result = stack(result, clusters->find(cluster_));
  }
  return stack(result, overrides_);
}

}  // namespace hpclaunch::suite
