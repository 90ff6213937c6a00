#include "hpclaunch/host.hpp"
#include "shell/process.hpp"

namespace hpclaunch {
namespace {

class LocalHost final : public Host {
 public:
  CommandResult run(const Command& command) override {
    const shell::Deadline deadline(command.timeout, command.stop);
    if (auto rejection = shell::reject_early(command, deadline)) return *rejection;
    return shell::run_process(command.argv, command.input, deadline);
  }
};

}  // namespace

std::unique_ptr<Host> local_host() { return std::make_unique<LocalHost>(); }

}  // namespace hpclaunch
