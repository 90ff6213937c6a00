#include <stdexcept>

#include "backend/nccl.hpp"

namespace hpclaunch::workload {

bool has_nccl() { return false; }
bool nccl_is_emulated() { return false; }
void abort_nccl() {}

GpuOffer offer_gpus(const std::string& /*node*/, bool /*is_first_rank*/) {
  throw std::logic_error("this program has no NCCL back end");
}

GpuBackend open_gpu(const GpuAssignment& /*assignment*/, const std::string& /*node*/) {
  throw std::logic_error("this program has no NCCL back end");
}

}  // namespace hpclaunch::workload
