#include "host/process.hpp"
#include "hpclaunch/host.hpp"

namespace hpclaunch {
namespace {

class LocalHost final : public Host {
 public:
  CommandResult run(const Command& command) override {
    const host::Deadline deadline(command.timeout, command.stop);
    if (auto rejection = host::reject_early(command, deadline)) return *rejection;
    return host::run_process(command.argv, command.input, deadline);
  }
};

}  // namespace

std::unique_ptr<Host> local_host() { return std::make_unique<LocalHost>(); }

}  // namespace hpclaunch
