#include "store/job_programs.hpp"

#include "embedded/job_guard.hpp"
#include "embedded/job_mask.hpp"
#include "embedded/job_srun.hpp"
#include "embedded/job_staging.hpp"

namespace hpclaunch::store {

std::string guard_program() {
  return std::string(embedded::job_mask).append(embedded::job_staging).append(embedded::job_guard);
}

std::string stand_in_program() { return std::string(embedded::job_srun); }

}  // namespace hpclaunch::store
