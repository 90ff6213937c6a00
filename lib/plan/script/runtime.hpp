// Container runtimes as data: the built-in descriptions, and the rules for a site's own.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hpclaunch/cluster.hpp"
#include "plan/script/template.hpp"

namespace hpclaunch::script {

struct RuntimePart {
  const char* key;
  ContainerRuntime::Words ContainerRuntime::*words;
  /// The placeholders that this part must use. It can use no others.
  std::vector<std::string> placeholders;
};

const std::vector<RuntimePart>& runtime_parts();

/// The key and the message for each mistake in the cluster's own description of its runtime.
std::vector<std::pair<std::string, std::string>> runtime_mistakes(const Cluster& cluster);

/// The full description of a built-in runtime, or a site's own as it is. That of pyxis covers only
/// importing, because its options take lists and do not fit the other members.
const ContainerRuntime& described(const ContainerRuntime& runtime);

/// The words joined by spaces, with `values` in place of their placeholders.
RenderedTemplate fill_words(const ContainerRuntime::Words& words, const TemplateValues& values,
                            const LiteralFilter& quote = {});

}  // namespace hpclaunch::script
