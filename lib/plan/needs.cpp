#include "plan/needs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "model/job_fields.hpp"
#include "model/job_keys.hpp"
#include "model/outputs.hpp"

namespace hpclaunch {
namespace {

/// Reports a circle of needs. It removes each job whose needs have all been removed; following the
/// needs of any job that is left then leads into a circle.
void check_for_circle(const PlanData& plan, Diagnostics& diagnostics) {
  std::vector<std::size_t> unmet;
  std::vector<std::vector<std::size_t>> needed_by(plan.stored.size());
  std::vector<std::size_t> free;
  for (std::size_t i = 0; i < plan.stored.size(); ++i) {
    unmet.push_back(plan.stored[i].needs.size());
    for (const auto need : plan.stored[i].needs) needed_by[need].push_back(i);
    if (unmet[i] == 0) free.push_back(i);
  }
  for (std::size_t next = 0; next < free.size(); ++next) {
    for (const auto job : needed_by[free[next]]) {
      if (--unmet[job] == 0) free.push_back(job);
    }
  }
  if (free.size() == unmet.size()) return;

  const auto is_left = [&](std::size_t job) { return unmet[job] > 0; };
  const auto step_from = [&](std::size_t job) {
    return *std::find_if(plan.stored[job].needs.begin(), plan.stored[job].needs.end(), is_left);
  };
  std::size_t start = 0;
  while (!is_left(start)) ++start;
  for (std::set<std::size_t> seen; seen.insert(start).second;) start = step_from(start);
  std::vector<std::string> circle{plan.jobs[start].name};
  for (auto job = start; circle.size() == 1 || job != start;)
    circle.push_back(plan.jobs[job = step_from(job)].name);
  diagnostics.error(origin_of(plan.jobs[start], "needs"),
                    fmt::format("jobs need each other in a circle: {}; remove one link",
                                text::join(circle, " -> ")));
}

void check_outputs_used(const Job& job, Diagnostics& diagnostics) {
  std::map<std::string, std::string, std::less<>> job_of_variable;
  for (const auto& need : job.needs) {
    const auto [other, fresh] = job_of_variable.emplace(output_variable(need), need);
    if (fresh || other->second == need) continue;
    diagnostics.error(origin_of(job, "needs"),
                      fmt::format("the outputs of {} and {} would both be ${}; rename one",
                                  in_quotes(other->second), in_quotes(need), other->first));
  }
  for (const auto& key : job_keys()) {
    const bool allowed = key.has(JobKey::takes_outputs);
    for (const auto& [name, value] : key.describe(job)) {
      for (const auto& piece : cut_at_outputs(value)) {
        if (!piece.is_variable || (allowed && job_of_variable.contains(piece.text))) continue;
        diagnostics.error(
            origin_of(job, name),
            allowed ? fmt::format(
                          "job {} uses the output of a job that it does not need; add that job, "
                          "by its full name, under needs",
                          in_quotes(job.name))
                    : fmt::format(
                          "an output folder is known only when the job runs, so {} cannot use one",
                          key.name));
      }
    }
  }
}

}  // namespace

void link_needs(PlanData& plan, Diagnostics& diagnostics) {
  std::map<std::string_view, std::size_t> place_of;
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) place_of[plan.jobs[i].name] = i;
  for (std::size_t i = 0; i < plan.jobs.size(); ++i) {
    const auto& job = plan.jobs[i];
    std::set<std::size_t> needs;
    for (const auto& name : job.needs) {
      if (const auto found = place_of.find(name); found != place_of.end()) {
        needs.insert(found->second);
      } else {
        diagnostics.error(
            origin_of(job, "needs"),
            fmt::format("there is no job {} to need; add it to the suite", in_quotes(name)));
      }
    }
    plan.stored[i].needs.assign(needs.begin(), needs.end());
    check_outputs_used(job, diagnostics);
  }
  check_for_circle(plan, diagnostics);
}

}  // namespace hpclaunch
