#include "nccl/communicator.hpp"

#include <algorithm>
#include <deque>

namespace hpclaunch::workload {
namespace {

/// NCCL_WIN_COLL_SYMMETRIC, which older headers lack.
constexpr int symmetric_window = 1;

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
    // An empty group crashes NCCL 2.23 to 2.25.
    bool has_messages = false;
    for (int peer = 0; peer < size_; ++peer) {
      has_messages |= peer != rank_ && input_counts[peer] + output_counts[peer] != 0;
    }
    if (has_messages) HPCLAUNCH_NCCL(ncclGroupStart, );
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
    if (!has_messages) return;
    HPCLAUNCH_NCCL(ncclGroupEnd, );
    handle_.settle("the all-to-all");
  }

  void line_up(int calls) override {
    gpu_->hold(calls);
    if (size_ == 1) return;
    run({Collective::allreduce, DataType::i32, ReduceOp::sum, 0, 1, token_.get(), token_.get(),
         true});
  }

  void connect(Collective collective) override {
    if (size_ == 1) return;
    const size_t bytes = size_ * sizeof(int32_t);
    const Buffer words = gpu_->allocate(2 * bytes);
    gpu_->set(words.get(), 0, 2 * bytes);
    run({collective, DataType::i32, ReduceOp::sum, 0, 1, words.get(), words.get() + bytes});
    gpu_->wait();
  }

  std::byte* allocate_registered(size_t bytes, Registration how) override {
    if (how == Registration::none || bytes == 0) return nullptr;
    const bool is_window = how == Registration::symmetric;
    if (is_window && nccl().ncclCommWindowRegister == nullptr) {
      throw CommunicationError(
          "--register symmetric needs NCCL 2.27 or later, and this is " + nccl().version,
          ErrorOrigin::setup);
    }
    Registered& buffer = registered_.emplace_back(Registered{is_window});
    HPCLAUNCH_NCCL(ncclMemAlloc, &buffer.data, bytes);
    if (is_window) {
      HPCLAUNCH_NCCL(ncclCommWindowRegister, comm(), buffer.data, bytes, &buffer.handle,
                     symmetric_window);
    } else {
      HPCLAUNCH_NCCL(ncclCommRegister, comm(), buffer.data, bytes, &buffer.handle);
    }
    handle_.settle("the registration of a buffer");
    return static_cast<std::byte*>(buffer.data);
  }

  void free_registered() override {
    gpu_->wait();
    for (; !registered_.empty(); registered_.pop_back()) {
      const Registered& buffer = registered_.back();
      if (buffer.handle == nullptr) {
        // NCCL's settings had it skip the registration.
      } else if (buffer.is_window) {
        HPCLAUNCH_NCCL(ncclCommWindowDeregister, comm(), buffer.handle);
      } else {
        HPCLAUNCH_NCCL(ncclCommDeregister, comm(), buffer.handle);
      }
      HPCLAUNCH_NCCL(ncclMemFree, buffer.data);
    }
  }

  std::function<void()> record(const CollectiveCall& call, int calls) override {
    // The first call of a kind connects ranks and allocates, which a capture does not allow.
    run(call);
    gpu_->wait();
    return gpu_->capture([&] {
      for (int i = 0; i < calls; ++i) run(call);
    });
  }

  [[nodiscard]] int in_place_block(Collective /*collective*/) const override { return rank_; }

  [[nodiscard]] uint64_t scratch_bytes(Collective collective, bool in_place,
                                       uint64_t bytes) const override {
    // Larger calls may take algorithms that connect only then: about 300 MiB for a ring of 24
    // channels, and more for trees and NVLS. Smaller GPUs have fewer channels.
    const uint64_t later_connections = std::min(uint64_t{2} << 30, gpu_->total_bytes() / 16);
    return (size_ > 1 ? later_connections : 0) +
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
  struct Registered {
    bool is_window = false;
    void* data = nullptr;
    void* handle = nullptr;
  };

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
  /// NCCL's own thread fills in a handle, so these never move.
  std::deque<Registered> registered_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> nccl_communicator(std::shared_ptr<Gpu> gpu, NcclHandle handle) {
  return std::make_unique<NcclCommunicator>(std::move(gpu), handle);
}

}  // namespace hpclaunch::workload
