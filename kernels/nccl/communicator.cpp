#include "nccl/communicator.hpp"

namespace hpclaunch::workload {
namespace {

/// NCCL connects ranks when they first talk, which is after the check of free memory.
constexpr uint64_t connection_bytes = uint64_t{256} << 20;

ncclDataType_t nccl_type(DataType type) {
  constexpr std::array types{ncclFloat64,  ncclFloat32, ncclFloat16,
                             ncclBfloat16, ncclInt32,   ncclInt64};
  return types[static_cast<size_t>(type)];
}

ncclRedOp_t nccl_op(ReduceOp op) {
  constexpr std::array ops{ncclSum, ncclMin, ncclMax};
  return ops[static_cast<size_t>(op)];
}

/// NCCL has no send that its receive may overwrite, so in place these send from a copy.
bool sends_from_a_copy(Collective collective, bool in_place) {
  return in_place && (collective == Collective::alltoall || collective == Collective::sendrecv);
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(std::shared_ptr<Gpu> gpu, NcclHandle handle)
      : gpu_(std::move(gpu)), handle_(handle), copy_(*gpu_), token_(gpu_->allocate(token_bytes)) {
    HPCLAUNCH_NCCL(ncclCommUserRank, comm(), &rank_);
    HPCLAUNCH_NCCL(ncclCommCount, comm(), &size_);
    gpu_->set(token_.get(), 0, token_bytes);
  }

  void run(const CollectiveCall& call) override {
    const ncclDataType_t type = nccl_type(call.type);
    switch (call.collective) {
      case Collective::allreduce:
        HPCLAUNCH_NCCL(ncclAllReduce, call.input, call.output, call.count, type, nccl_op(call.op),
                       comm(), gpu_->stream());
        break;
      case Collective::allgather:
        HPCLAUNCH_NCCL(ncclAllGather, call.input, call.output, call.count, type, comm(),
                       gpu_->stream());
        break;
      case Collective::reduce_scatter:
        HPCLAUNCH_NCCL(ncclReduceScatter, call.input, call.output, call.count, type,
                       nccl_op(call.op), comm(), gpu_->stream());
        break;
      case Collective::broadcast:
        HPCLAUNCH_NCCL(ncclBroadcast, call.input, call.output, call.count, type, call.root, comm(),
                       gpu_->stream());
        break;
      case Collective::alltoall:
      case Collective::sendrecv:
        send_and_receive(call);
        break;
    }
    handle_.settle(name_of(call.collective));
  }

  void exchange(const void* input, const std::vector<uint64_t>& input_counts, void* output,
                const std::vector<uint64_t>& output_counts, uint64_t /*most_words*/) override {
    const auto* from = static_cast<const uint32_t*>(input);
    auto* to = static_cast<uint32_t*>(output);
    HPCLAUNCH_NCCL(ncclGroupStart, );
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) {
        gpu_->copy(to, from, input_counts[peer] * sizeof *from);
      } else {
        send(from, input_counts[peer], DataType::f32, peer);
        receive(to, output_counts[peer], DataType::f32, peer);
      }
      from += input_counts[peer];
      to += output_counts[peer];
    }
    HPCLAUNCH_NCCL(ncclGroupEnd, );
    handle_.settle("the all-to-all");
  }

  void line_up() override {
    gpu_->hold();
    if (size_ == 1) return;
    run({Collective::allreduce, DataType::i32, ReduceOp::sum, 0, 1, token_.get(), token_.get(),
         true});
  }

  std::function<void()> record(const CollectiveCall& call) override {
    // The first call of a kind connects ranks and allocates, which a capture does not allow.
    run(call);
    gpu_->wait();
    return gpu_->capture([&] { run(call); });
  }

  [[nodiscard]] int in_place_block(Collective /*collective*/) const override { return rank_; }

  [[nodiscard]] uint64_t scratch_bytes(Collective collective, bool in_place,
                                       uint64_t bytes) const override {
    return (size_ > 1 ? connection_bytes : 0) +
           (sends_from_a_copy(collective, in_place) ? bytes : 0);
  }

  std::unique_ptr<Communicator> split(int group) override {
    gpu_->wait();
    return std::make_unique<NcclCommunicator>(gpu_, handle_.split(group, rank_));
  }

  void close() override {
    gpu_->wait();
    handle_.close();
  }

 private:
  static constexpr size_t token_bytes = sizeof(int32_t);

  [[nodiscard]] ncclComm_t comm() const { return handle_.get(); }

  // Both sides know the count, so both skip an empty message.
  void send(const void* data, uint64_t count, DataType type, int peer) {
    if (count == 0) return;
    HPCLAUNCH_NCCL(ncclSend, data, count, nccl_type(type), peer, comm(), gpu_->stream());
  }
  void receive(void* data, uint64_t count, DataType type, int peer) {
    if (count == 0) return;
    HPCLAUNCH_NCCL(ncclRecv, data, count, nccl_type(type), peer, comm(), gpu_->stream());
  }

  void send_and_receive(const CollectiveCall& call) {
    const bool is_ring = call.collective == Collective::sendrecv;
    const int blocks = is_ring ? 1 : size_;
    const size_t block_bytes = call.count * size_of(call.type);
    const auto* from = static_cast<const std::byte*>(call.input);
    auto* to = static_cast<std::byte*>(call.output);
    if (sends_from_a_copy(call.collective, call.in_place)) {
      auto* copy = copy_.reserve<std::byte>(blocks * block_bytes);
      gpu_->copy(copy, from, blocks * block_bytes);
      from = copy;
    }
    HPCLAUNCH_NCCL(ncclGroupStart, );
    for (int block = 0; block < blocks; ++block) {
      send(from + block * block_bytes, call.count, call.type,
           is_ring ? (rank_ + 1) % size_ : block);
      receive(to + block * block_bytes, call.count, call.type,
              is_ring ? (rank_ + size_ - 1) % size_ : block);
    }
    HPCLAUNCH_NCCL(ncclGroupEnd, );
  }

  std::shared_ptr<Gpu> gpu_;
  NcclHandle handle_;
  Scratch copy_;
  Buffer token_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> nccl_communicator(std::shared_ptr<Gpu> gpu, NcclHandle handle) {
  return std::make_unique<NcclCommunicator>(std::move(gpu), handle);
}

}  // namespace hpclaunch::workload
