#include "store/job_programs.hpp"

#include "embedded/job_guard.hpp"
#include "embedded/job_log.hpp"
#include "embedded/job_mask.hpp"
#include "embedded/job_signals.hpp"
#include "embedded/job_staging.hpp"
#include "embedded/job_stand_in.hpp"
#include "embedded/job_steps.hpp"
#include "embedded/job_test_files.hpp"

namespace hpclaunch::store {

std::string guard_program() {
  using namespace embedded;
  std::string program;
  for (const auto part :
       {job_mask, job_staging, job_signals, job_log, job_steps, job_test_files, job_guard})
    program += part;
  return program;
}

std::string stand_in_program() { return std::string(embedded::job_stand_in); }

}  // namespace hpclaunch::store
