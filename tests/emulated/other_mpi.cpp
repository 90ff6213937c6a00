// An MPI that, like MPICH, is not Open MPI and speaks no PMIx. Starting it is always a failure.
#include <stdexcept>

#include "backend/mpi.hpp"

namespace hpclaunch::workload {

bool has_mpi() { return true; }
bool mpi_needs_process_manager() { return false; }
std::string mpi_library_version() { return "another MPI"; }
void abort_mpi_job() {}
void keep_mpi_to_this_process() {}

std::unique_ptr<Team> join_mpi_team() { throw std::runtime_error("the other MPI was started"); }

std::string ask_first_mpi_rank(const std::string& /*text*/, const Answerer& /*answerer*/) {
  return "";
}

std::unique_ptr<Communicator> mpi_communicator(const Options& /*options*/) { return nullptr; }

}  // namespace hpclaunch::workload
