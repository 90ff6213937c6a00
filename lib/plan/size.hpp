// A job's size: the defaults for what it leaves open, and what follows from its request.
#pragma once

#include <cstdint>
#include <optional>

#include "hpclaunch/cluster.hpp"
#include "model/diagnostics.hpp"
#include "model/request.hpp"

namespace hpclaunch {

/// Sets the nodes, the tasks and a workload's back end, as far as the job leaves them open.
void fill_in_size(Job& job, const Cluster& cluster, Diagnostics& diagnostics);

/// How many tasks a workload or command must run; 0 when the plan cannot tell.
std::int64_t ranks_of(const Job& job, const Request& request);

/// Makes the job's keys say what Slurm is asked for, as `Plan::jobs` promises.
void show_request(Job& job, const Request& request);

/// For a job that `show_request` has seen. No value when Slurm decides its size or its time.
std::optional<double> node_hours_of(const Job& job, const Request& request);

/// Refuses a workload whose options cannot pass on the job's nodes and ranks, or in its walltime.
/// A limit that only Slurm knows is not checked. Call it after `show_request`.
void check_workload_fits(const Job& job, const Request& request, Diagnostics& diagnostics);

}  // namespace hpclaunch
