#include "model/job_fields.hpp"

#include <algorithm>

#include "model/diagnostics.hpp"
#include "model/job_keys.hpp"
#include "model/settings.hpp"

namespace hpclaunch {
namespace {

template <class T>
std::size_t bytes_in(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return sizeof value + value.size();
  } else if constexpr (requires { value.text; }) {
    return bytes_in(value.text);
  } else if constexpr (requires { value.names; }) {
    return bytes_in(value.names);
  } else if constexpr (requires { value.second; }) {
    return sizeof value + bytes_in(value.first) + bytes_in(value.second);
  } else if constexpr (requires { value.to_string(); }) {
    return sizeof value + value.to_string().size();
  } else if constexpr (requires { value.begin(); }) {
    std::size_t size = 0;
    for (const auto& item : value) size += bytes_in(item);
    return size;
  } else {
    return sizeof value;
  }
}

/// Takes one default, unless the job has the key or cleared it on purpose.
class DefaultTaker {
 public:
  DefaultTaker(Job& job, const Job& defaults) : job_(job), defaults_(defaults) {}

  template <class T>
  void take(const std::string& key, T& value, const T& fallback) {
    if (is_unset(value) && !is_unset(fallback) && claim(key)) value = fallback;
  }

  template <class T>
  void take(const std::string& key, std::map<std::string, T>& values,
            const std::map<std::string, T>& fallbacks) {
    for (const auto& [name, fallback] : fallbacks) {
      if (!values.contains(name) && claim(key + "." += name)) values[name] = fallback;
    }
  }

  void take(const std::string& /*key*/, std::vector<Secret>& secrets,
            const std::vector<Secret>& fallbacks) {
    for (const auto& secret : fallbacks) {
      if (!has_secret(job_, secret.name)) secrets.push_back(secret);
    }
  }

  /// The job's templates go after the cluster's, and so win.
  void take(const std::string& key, std::vector<Template>& templates,
            const std::vector<Template>& fallbacks) {
    if (!fallbacks.empty() &&
        (templates.empty() ? claim(key) : templates.front().file != fallbacks.front().file)) {
      templates.insert(templates.begin(), fallbacks.begin(), fallbacks.end());
    }
  }

  bool claim(const std::string& key) {
    if (job_.origins.contains(key)) return false;
    if (is_slurm_key(key)) job_.layers[key] = cluster_layer;
    if (key == "gpus_per_node" && job_.gpu_type.empty()) job_.gpu_type = defaults_.gpu_type;
    if (const auto origin = defaults_.origins.find(key); origin != defaults_.origins.end()) {
      job_.origins.insert(*origin);
    }
    return true;
  }

 private:
  Job& job_;
  const Job& defaults_;
};

}  // namespace

void apply_defaults(Job& job, const Job& defaults) {
  DefaultTaker taker(job, defaults);
  if (job.body.index() == 0 && taker.claim("body")) job.body = defaults.body;
  for (const auto& key : job_keys())
    key.with_member([&](auto member) { taker.take(key.name, job.*member, defaults.*member); });
}

Location origin_of(const Job& job, const std::string& key) {
  for (const auto& candidate : {key, key.substr(0, key.find('.')), std::string()}) {
    if (const auto found = job.origins.find(candidate); found != job.origins.end()) {
      if (!found->second.file.empty()) return found->second;
    }
  }
  return {"job " + in_quotes(job.name)};
}

std::vector<std::string> reduce_names() {
  return {"first", "last", "mean", "median", "min", "max"};
}

bool has_secret(const Job& job, std::string_view name) {
  return std::any_of(job.secrets.begin(), job.secrets.end(),
                     [&](const Secret& secret) { return secret.name == name; });
}

std::size_t approximate_size(const Job& job) {
  std::size_t size = sizeof job + job.name.size() +
                     std::visit([](const auto& body) { return bytes_in(body); }, job.body);
  for (const auto& key : job_keys())
    key.with_member([&](auto member) { size += bytes_in(job.*member); });
  return size + bytes_in(job.origins) + bytes_in(job.layers);
}

}  // namespace hpclaunch
