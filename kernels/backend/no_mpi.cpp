#include <stdexcept>

#include "backend/mpi.hpp"

namespace hpclaunch::workload {

bool has_mpi() { return false; }
bool mpi_needs_process_manager() { return false; }
std::string mpi_library_version() { return ""; }
void abort_mpi_job() {}
void keep_mpi_to_this_process() {}

std::unique_ptr<Team> join_mpi_team() { throw std::logic_error("this program has no MPI"); }

std::string ask_first_mpi_rank(const std::string& /*text*/, const Answerer& /*answerer*/) {
  throw std::logic_error("this program has no MPI");
}

std::unique_ptr<Communicator> mpi_communicator(const Options& /*options*/) {
  throw std::logic_error("this program has no MPI");
}

}  // namespace hpclaunch::workload
