// The MPI back end. A program built without it links no_mpi.cpp.
#pragma once

#include <memory>
#include <string>

#include "backend/communicator.hpp"
#include "flags/options.hpp"

namespace hpclaunch::workload {

bool has_mpi();

/// Starts MPI. Call it once.
std::unique_ptr<Team> join_mpi_team();

/// This rank's answer from rank 0. It needs the team.
std::string ask_first_mpi_rank(const std::string& text, const Answerer& answerer);

/// All ranks, over host memory. It needs the team, and must go before the team leaves.
std::unique_ptr<Communicator> mpi_communicator(const Options& options);

/// Has the launcher kill every rank. Returns if MPI is not running.
void abort_mpi_job();

std::string mpi_library_version();

/// Whether this MPI is known to find other ranks only through PMI or PMIx.
bool mpi_needs_process_manager();

/// For a rank that runs alone: MPI starts no daemon and opens no port. Call it before any thread.
void keep_mpi_to_this_process();

}  // namespace hpclaunch::workload
