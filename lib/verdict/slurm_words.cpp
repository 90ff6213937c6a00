#include "verdict/slurm_words.hpp"

#include "base/strings.hpp"

namespace hpclaunch::verdict {

const Cause& cause_of_refusal(std::string_view message) {
  return *cause_in(Source::sbatch, message);
}

std::string_view fix_for_refusal(std::string_view message) {
  return cause_of_refusal(message).next_step;
}

const Cause* obstacle_for(const SlurmJob& job) {
  if (job.state != "PENDING" || job.reason.empty()) return nullptr;
  const auto* cause = cause_in(Source::pending, job.reason);
  // With several partitions the reason is that of only one, and another may still take the job.
  if (cause != nullptr && cause->id.starts_with("partition-") && text::contains(job.partition, ","))
    return nullptr;
  return cause;
}

}  // namespace hpclaunch::verdict
