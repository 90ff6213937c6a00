#include "store/job_programs.hpp"

#include "embedded/guard_log.hpp"
#include "embedded/guard_signals.hpp"
#include "embedded/guard_steps.hpp"
#include "embedded/guard_test_files.hpp"
#include "embedded/job_guard.hpp"
#include "embedded/job_mask.hpp"
#include "embedded/job_srun.hpp"
#include "embedded/job_staging.hpp"

namespace hpclaunch::store {

std::string guard_program() {
  using namespace embedded;
  std::string program;
  for (const auto part :
       {job_mask, job_staging, guard_signals, guard_log, guard_steps, guard_test_files, job_guard})
    program += part;
  return program;
}

std::string stand_in_program() { return std::string(embedded::job_srun); }

}  // namespace hpclaunch::store
