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

/// Sends `text` to rank 0, and returns its answer for this rank. Call `join_mpi_team` first.
std::string ask_first_mpi_rank(const std::string& text, const Answerer& answerer);

/// Joins all ranks, over host memory. Make it after the team, and destroy it before `Team::leave`.
std::unique_ptr<Communicator> mpi_communicator(const Options& options);

/// Has the launcher kill every rank. Returns if MPI is not running.
void abort_mpi_job();

std::string mpi_library_version();

/// Whether this MPI is known to find other ranks only through PMI or PMIx.
bool mpi_needs_process_manager();

/// For a rank that runs alone: MPI starts no daemon and opens no port. Call it before any thread.
void keep_mpi_to_this_process();

}  // namespace hpclaunch::workload
