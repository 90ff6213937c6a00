// The XML artifacts that a job wrote, as the guard kept them: with secrets masked.
#pragma once

#include <functional>
#include <string>

#include "run/driver.hpp"

namespace hpclaunch::run {

/// Hands on each file of the attempt's last start, by its name relative to the job's folder.
void read_test_files(
    Driver& driver, std::size_t job, const std::stop_token& stop,
    const std::function<void(const std::string& name, const std::string& xml)>& sink);

/// Whether the guard of the job's last start looked at this artifact. It kept a copy if the job
/// wrote it, so any other file with test cases is left over from an earlier job.
bool was_screened(const Driver& driver, std::size_t job, std::string_view name);

}  // namespace hpclaunch::run
