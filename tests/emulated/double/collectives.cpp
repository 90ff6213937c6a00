// NCCL's collectives, and its sends and receives. Faults strike only f32, which the program's own
// messages never use.
#include <algorithm>
#include <cstring>
#include <utility>

#include "double/comm.hpp"
#include "exact/floats.hpp"

using namespace emulated;

namespace {

namespace exact = hpclaunch::workload;

size_t size_of(ncclDataType_t type) {
  if (type == ncclFloat16 || type == ncclBfloat16) return 2;
  if (type == ncclFloat32 || type == ncclInt32) return 4;
  require(type == ncclFloat64 || type == ncclInt64, "that type is not emulated");
  return 8;
}

template <typename Number>
Number reduced(ncclRedOp_t op, Number a, Number b) {
  if constexpr (std::is_class_v<Number>) {
    return exact::narrow<Number>(reduced(op, exact::widen(a), exact::widen(b)));
  } else {
    require(op == ncclSum || op == ncclMin || op == ncclMax, "that operation is not emulated");
    if (op != ncclSum) return (op == ncclMin) == (a < b) ? a : b;
    if constexpr (std::is_integral_v<Number>) {
      using Unsigned = std::make_unsigned_t<Number>;
      return static_cast<Number>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    } else {
      return a + b;
    }
  }
}

template <typename Number>
std::string reduce_as(ncclRedOp_t op, const std::vector<std::string>& inputs) {
  std::string result = inputs.front();
  for (size_t rank = 1; rank < inputs.size(); ++rank) {
    for (size_t at = 0; at < result.size(); at += sizeof(Number)) {
      Number total{};
      Number part{};
      std::memcpy(&total, &result[at], sizeof total);
      std::memcpy(&part, &inputs[rank][at], sizeof part);
      total = reduced(op, total, part);
      std::memcpy(&result[at], &total, sizeof total);
    }
  }
  return result;
}

std::string reduce(ncclDataType_t type, ncclRedOp_t op, const std::vector<std::string>& inputs) {
  if (type == ncclFloat16) return reduce_as<exact::Half>(op, inputs);
  if (type == ncclBfloat16) return reduce_as<exact::BFloat>(op, inputs);
  if (type == ncclFloat32) return reduce_as<float>(op, inputs);
  if (type == ncclFloat64) return reduce_as<double>(op, inputs);
  return type == ncclInt32 ? reduce_as<int32_t>(op, inputs) : reduce_as<int64_t>(op, inputs);
}

std::string subject_of(const char* call, size_t count, ncclDataType_t type, int detail) {
  return std::string(call) + "(count " + std::to_string(count) + ", type " + std::to_string(type) +
         ", operation or root " + std::to_string(detail) + ")";
}

void deliver(void* to, std::string data, ncclDataType_t type) {
  if (type == ncclFloat32 && strikes("flipped bit") && !data.empty()) data[data.size() - 2] ^= 1;
  std::memcpy(to, data.data(), data.size());
}

/// A broken link leaves the kernel waiting, and shows only in the communicator's state.
bool is_stuck(ncclComm_t comm, ncclDataType_t type) {
  return type == ncclFloat32 ? link_is_broken(*comm) : comm->error != ncclSuccess;
}

/// Counts the call, and returns the milliseconds that it takes.
double count_call(ncclComm_t comm, ncclDataType_t type, const void* output) {
  if (type != ncclFloat32) return 0;
  Counts& all = counts();
  all.most_queued_calls = std::max(all.most_queued_calls, ++all.queued_calls);
  all.registered_calls += is_registered(output) ? 1 : 0;
  double slowest = 0;
  for (const Peer& peer : comm->peers) slowest = std::max(slowest, peer.call_milliseconds);
  return all.queued_calls == 1 ? 2 * slowest : slowest;
}

/// The work reaches the stream only when the call is no longer in progress.
ncclResult_t begin_queueing(ncclComm_t comm, cudaStream_t stream, const Work& work) {
  lend_stream(true);
  return comm->begin([=] {
    lend_stream(false);
    enqueue(stream, work);
    return true;
  });
}

struct Collective {
  const char* name;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  int detail;
  /// In blocks of `count` elements.
  size_t input_blocks;
  size_t output_blocks;
  std::function<std::string(const std::vector<std::string>& inputs)> result;
};

struct Transfer {
  bool is_send;
  void* data;
  size_t bytes;
  ncclDataType_t type;
  int peer;
  bool is_done = false;
};

struct OpenGroup {
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> transfers;
};

std::optional<OpenGroup> group;

ncclResult_t start(const Collective& call, ncclComm_t comm, cudaStream_t stream) {
  if (fails(call.name)) return ncclInternalError;
  require(!group, "collectives in a group are not emulated");
  const size_t block = call.count * size_of(call.type);
  const size_t input_bytes = call.input_blocks * block;
  const size_t output_bytes = call.output_blocks * block;
  if (input_bytes != 0) require_device(call.input, input_bytes, "a collective's input");
  require_device(call.output, output_bytes, "a collective's output");
  const auto* input = static_cast<const char*>(call.input);
  const auto* output = static_cast<const char*>(call.output);
  const size_t own_block = comm->mailbox.rank() * block;
  const bool in_place = input + (call.input_blocks > 1 ? own_block : 0) ==
                        output + (call.output_blocks > 1 ? own_block : 0);
  require(in_place || input_bytes == 0 || !overlap(input, input_bytes, output, output_bytes),
          "a collective's buffers overlap, and not in the way that means in place");
  const std::string subject = subject_of(call.name, call.count, call.type, call.detail);
  if (connect_for_call(*comm, false) != ncclSuccess) return comm->error;
  const double milliseconds = count_call(comm, call.type, call.output);
  const bool is_spoilt =
      call.type == ncclFloat32 && counts().queued_calls > 1 && strikes("flipped bit in a batch");
  return begin_queueing(comm, stream, [=, table = RoundTable()]() mutable {
    const auto own_input = [&] { return std::string(input, input + input_bytes); };
    if (is_stuck(comm, call.type) || !table.advance(comm->mailbox, subject, own_input)) {
      return false;
    }
    deliver(call.output, call.result(table.answers()), call.type);
    if (is_spoilt) *static_cast<char*>(call.output) ^= 1;
    advance_clock(milliseconds);
    return true;
  });
}

/// A send ends only when it has been received, so that a wrong order hangs as it may in NCCL.
bool advance_transfers(ncclComm_t comm, std::vector<Transfer>& transfers, bool is_first_try) {
  Mailbox& mailbox = comm->mailbox;
  std::vector<bool> blocked(mailbox.ranks());
  bool all_done = true;
  for (Transfer& transfer : transfers) {
    if (is_stuck(comm, transfer.type)) return false;
    const std::string subject =
        subject_of("a send", transfer.bytes / size_of(transfer.type), transfer.type, 0);
    if (transfer.is_send) {
      const auto* data = static_cast<const char*>(transfer.data);
      if (is_first_try) mailbox.send(transfer.peer, {subject, {data, transfer.bytes}});
      transfer.is_done = mailbox.is_delivered(transfer.peer);
    } else if (!transfer.is_done && !blocked[transfer.peer]) {
      const std::optional<std::string> data = mailbox.take(transfer.peer, subject);
      if (data) deliver(transfer.data, *data, transfer.type);
      transfer.is_done = data.has_value();
      blocked[transfer.peer] = !transfer.is_done;
    }
    all_done &= transfer.is_done;
  }
  return all_done;
}

ncclResult_t start(OpenGroup whole) {
  require(!whole.transfers.empty(), "an empty group crashes NCCL 2.23 to 2.25");
  if (connect_for_call(*whole.comm, true) != ncclSuccess) return whole.comm->error;
  return begin_queueing(whole.comm, whole.stream, [whole, is_first_try = true]() mutable {
    return advance_transfers(whole.comm, whole.transfers, std::exchange(is_first_try, false));
  });
}

ncclResult_t add(const Transfer& transfer, ncclComm_t comm, cudaStream_t stream) {
  require(transfer.peer >= 0 && transfer.peer < ncclComm::ready(comm).mailbox.ranks(),
          "a peer is outside the communicator");
  require_device(transfer.data, transfer.bytes, "a send's or receive's buffer");
  if (!group) return start({comm, stream, {transfer}});
  for (const Transfer& other : group->transfers) {
    require(comm == group->comm && stream == group->stream,
            "a group mixes communicators or streams");
    require((other.is_send && transfer.is_send) ||
                !overlap(other.data, other.bytes, transfer.data, transfer.bytes),
            "a receive overlaps another buffer of its group");
  }
  group->comm = comm;
  group->stream = stream;
  group->transfers.push_back(transfer);
  return ncclSuccess;
}

size_t ranks_of(ncclComm_t comm) { return ncclComm::ready(comm).mailbox.ranks(); }

}  // namespace

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  ncclComm::ready(comm);
  const auto result = [=](const auto& inputs) { return reduce(datatype, op, inputs); };
  return start({"ncclAllReduce", sendbuff, recvbuff, count, datatype, op, 1, 1, result}, comm,
               stream);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  const size_t bytes = recvcount * size_of(datatype);
  const auto result = [=](const auto& inputs) {
    return reduce(datatype, op, inputs).substr(comm->mailbox.rank() * bytes, bytes);
  };
  return start(
      {"ncclReduceScatter", sendbuff, recvbuff, recvcount, datatype, op, ranks_of(comm), 1, result},
      comm, stream);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  const auto result = [](const auto& inputs) {
    std::string joined;
    for (const std::string& input : inputs) joined += input;
    return joined;
  };
  return start(
      {"ncclAllGather", sendbuff, recvbuff, sendcount, datatype, 0, 1, ranks_of(comm), result},
      comm, stream);
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  require(static_cast<size_t>(root) < ranks_of(comm), "the root is outside the communicator");
  const size_t input_blocks = comm->mailbox.rank() == root ? 1 : 0;
  const auto result = [=](const auto& inputs) { return inputs[root]; };
  return start(
      {"ncclBroadcast", sendbuff, recvbuff, count, datatype, root, input_blocks, 1, result}, comm,
      stream);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (fails("ncclSend")) return ncclInternalError;
  return add({true, const_cast<void*>(sendbuff), count * size_of(datatype), datatype, peer}, comm,
             stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (fails("ncclRecv")) return ncclInternalError;
  return add({false, recvbuff, count * size_of(datatype), datatype, peer}, comm, stream);
}

ncclResult_t ncclGroupStart() {
  if (fails("ncclGroupStart")) return ncclInternalError;
  require(!group, "nested groups are not emulated");
  group.emplace();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (fails("ncclGroupEnd")) return ncclInternalError;
  if (!group) reject("no group was started");
  const OpenGroup whole = *group;
  group.reset();
  return start(whole);
}
