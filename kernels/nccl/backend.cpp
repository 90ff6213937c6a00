#include "backend/nccl.hpp"

#include "cuda/device.hpp"
#include "cuda/kernels.hpp"
#include "nccl/communicator.hpp"

namespace hpclaunch::workload {

bool has_nccl() { return true; }
bool nccl_is_emulated() { return kernels_are_emulated(); }
void abort_nccl() { abort_communicators(); }

GpuOffer offer_gpus(const std::string& node, bool is_first_rank) {
  GpuOffer offer;
  offer.node = node;
  offer.cuda_version = cuda_runtime_version();
  try {
    offer.visible = visible_gpus();
    offer.installed = installed_gpus();
    offer.driver_version = driver_version();
    offer.nccl_version = nccl().version;
    if (is_first_rank) {
      ncclUniqueId id{};
      HPCLAUNCH_NCCL(ncclGetUniqueId, &id);
      offer.nccl_id.assign(id.internal, sizeof id.internal);
    }
  } catch (const MissingPrerequisite& missing) {
    offer.problem = missing.what();
  }
  return offer;
}

GpuBackend open_gpu(const GpuAssignment& assignment, const std::string& node) {
  if (assignment.misses_peers) note_hidden_gpus();
  const int ordinal = assignment.ordinal;
  const auto gpu = std::make_shared<Gpu>(ordinal, check_communicators);
  return {cuda_device(gpu, node, assignment.name),
          [gpu](const std::string& nccl_id, int rank, int ranks) {
            ncclUniqueId id{};
            nccl_id.copy(id.internal, sizeof id.internal);
            return nccl_communicator(gpu, NcclHandle::join(id, rank, ranks));
          }};
}

}  // namespace hpclaunch::workload
