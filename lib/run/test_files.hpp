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

}  // namespace hpclaunch::run
