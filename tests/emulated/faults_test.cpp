// A GPU or a link that goes wrong is reported with its rank, its node and its GPU.
#include <gmock/gmock.h>

#include "emulated/emulation.hpp"
#include "run/system.hpp"

namespace hpclaunch::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string small_embedding = "embedding --tables 2 --rows 50 --dim 8 --batch 6 -n 1 -w 0";

std::string fault_in_rank(int rank, const std::string& fault) {
  return in_rank(rank, "EMULATED_FAULT=" + fault);
}

TEST(EmulatedFaults, AWrongValueNamesItsRankGpuAndElement) {
  const WorkloadRun drill = run_emulated(
      3, "allgather --sizes 12KiB -d i32 --inject corrupt:rank=2", "CUDA_VISIBLE_DEVICES=3");
  EXPECT_EQ(drill.verdict, "wrong") << drill.err;
  EXPECT_THAT(drill.suspects, ElementsAre("2@n2"));
  EXPECT_EQ(drill.text("/suspects/0/gpu"),
            R"({"bus_id":"0000:4a:00.0","index":0,"model":"Emulated GPU"})");
  EXPECT_THAT(drill.reason, testing::EndsWith("; rank 2 has GPU 0 (0000:4a:00.0, Emulated GPU)"));
  EXPECT_EQ(drill.number("/mismatch/element"), 2560);
  EXPECT_EQ(drill.number("/mismatch/count"), 1);
  EXPECT_EQ(std::abs(drill.number("/mismatch/expected") - drill.number("/mismatch/actual")), 1);

  const WorkloadRun replayed =
      run_emulated(2, "allreduce --sizes 64 --graph-up-to 1KiB", fault_in_rank(1, "flipped bit"));
  EXPECT_THAT(replayed.reason, ContainsRegex("^rank 1 on n1 saw a wrong value .* element 15 is"));
}

TEST(EmulatedFaults, TheEmbeddingSaysWhichLinkBroke) {
  EXPECT_THAT(run_emulated(2, small_embedding + " --inject corrupt:rank=1").reason,
              ContainsRegex("^rank 1 on n1 .* in the output .*table 0, sample 3, element 0 is"));
  EXPECT_THAT(run_emulated(2, small_embedding, fault_in_rank(0, "flipped bit")).reason,
              ContainsRegex("^rank 0 on n0 .* in the key exchange .*sample 5, element 9 is .*"
                            "sent by rank 1 on n1"));
  EXPECT_THAT(run_emulated(2, small_embedding + " --sharding replicated --optimizer adagrad",
                           fault_in_rank(1, "flipped bit"))
                  .reason,
              ContainsRegex("^rank 1 on n1 .* in the update .*table 1, row 49, .*element 7 is"));
}

// Time-outs here are long enough for a start-up on a loaded machine.
TEST(EmulatedFaults, AHungRankIsNamedAndEveryCommunicatorIsAborted) {
  const WorkloadRun run =
      run_emulated(3, "allreduce --sizes 8 --timeout 8s --inject hang:rank=1", "", "tsan");
  EXPECT_EQ(run.code, 1) << run.err;
  EXPECT_EQ(run.verdict, "hung");
  EXPECT_THAT(run.suspects, ElementsAre("1@n1"));
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_THAT(run.err, HasSubstr(workload::format("rank %d aborted its communicator", rank)));
  }
}

TEST(EmulatedFaults, AStuckGpuIsNamedEvenIfItsAbortHangsToo) {
  const WorkloadRun run =
      run_emulated(2, small_embedding + " --timeout 8s", fault_in_rank(1, "stuck kernel"));
  EXPECT_EQ(run.code, 1) << run.err;
  EXPECT_EQ(run.verdict, "hung");
  EXPECT_THAT(run.suspects, ElementsAre("1@n1"));
}

TEST(EmulatedFaults, AStartUpThatHangsIsEnded) {
  const WorkloadRun absent =
      run_emulated(2, "allreduce --timeout 8s --inject hang:rank=1,at=startup");
  EXPECT_THAT(absent.reason, testing::StartsWith("rank 1 on n1 did not arrive at start-up"));
  const WorkloadRun inside =
      run_emulated(2, "allreduce --timeout 8s", fault_in_rank(1, "stuck start-up"));
  EXPECT_EQ(inside.verdict, "hung");
  EXPECT_THAT(inside.reason, HasSubstr("NCCL's start-up"));
  EXPECT_THAT(inside.err, HasSubstr("rank 0 aborted its communicator"));
}

const std::string patient_alltoall = "alltoall --sizes 64 --timeout 1h";

TEST(EmulatedFaults, ADeadLinkFailsAtOnceAndItsReporterIsNotBlamed) {
  const WorkloadRun run = run_emulated(3, patient_alltoall, fault_in_rank(0, "lost peer 2"));
  EXPECT_EQ(run.verdict, "failed");
  EXPECT_EQ(run.text("/cause"), "network");
  EXPECT_THAT(run.reason, ContainsRegex("^n0 cannot reach n2, .*rank 0 on n0 failed in alltoall .*"
                                        "remote process exited"));
  EXPECT_THAT(run.suspects, IsEmpty());
}

TEST(EmulatedFaults, TheNodeThatSeveralCannotReachIsBlamed) {
  const WorkloadRun run =
      run_emulated(3, patient_alltoall, in_ranks("[01]", "EMULATED_FAULT=lost peer 2"));
  EXPECT_THAT(run.suspects, ElementsAre("2@n2")) << run.reason;
}

TEST(EmulatedFaults, ARankWithAnErrorOfItsOwnIsBlamedBeforeThoseThatReportIt) {
  const WorkloadRun run = run_emulated(
      2, patient_alltoall, fault_in_rank(0, "lost peer 1") + fault_in_rank(1, "broken nic"));
  EXPECT_THAT(run.suspects, ElementsAre("1@n1")) << run.reason;
}

TEST(EmulatedFaults, AStartUpThatCannotConnectGivesTheAddressWithinTheTimeOut) {
  const std::string arguments = "allreduce --sizes 8 --timeout 8s";
  const std::string blocked = fault_in_rank(1, "unreachable peer 0");
  const WorkloadRun run = run_emulated(2, arguments, blocked);
  EXPECT_EQ(run.verdict, "failed");
  EXPECT_THAT(run.reason,
              ContainsRegex("^n1 cannot reach n0, .*10.0.0.0<40000> returned No route"));
  EXPECT_THAT(run.suspects, IsEmpty());
  // The site's own count stands, and the hang then quotes NCCL.
  const WorkloadRun patient = run_emulated(2, arguments, "NCCL_SOCKET_RETRY_CNT=34 " + blocked);
  EXPECT_EQ(patient.verdict, "hung");
  EXPECT_THAT(patient.reason, HasSubstr("10.0.0.0<40000> returned No route to host, retrying"));
  EXPECT_THAT(patient.suspects, IsEmpty());
}

TEST(EmulatedFaults, AHangInTheFirstExchangeIsNotTakenForSlowRanks) {
  const WorkloadRun run = run_emulated(2, small_embedding + " --timeout 8s",
                                       "CUDA_MODULE_LOADING=LAZY EMULATED_FAULT='silent link'");
  EXPECT_THAT(run.reason, ContainsRegex("waited 8s in the key exchange .*suspect the network"));
  EXPECT_THAT(run.suspects, IsEmpty());
}

TEST(EmulatedFaults, ACrashIsNamed) {
  const WorkloadRun run = run_ranks(2, "sendrecv --backend nccl --sizes 8 --inject crash:rank=1",
                                    emulated_prefix(), emulated_program("asan"));
  EXPECT_THAT(run.reason, testing::StartsWith("rank 1 on n1 crashed with signal 6"));
}

TEST(EmulatedFaults, NoFailedCallGoesUnreported) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> calls = {
      {"allreduce --sizes 8,16 --graph-up-to 8 -n 1 -w 0",
       {"cudaDriverGetVersion",
        "cudaGetDeviceProperties",
        "cudaSetDevice",
        "cudaDeviceGetAttribute",
        "cudaStreamCreateWithFlags",
        "cudaStreamQuery",
        "cudaMemGetInfo",
        "cudaMalloc",
        "cudaHostAlloc",
        "cudaMemsetAsync",
        "cudaMemcpyAsync",
        "cudaEventCreateWithFlags",
        "cudaEventRecord",
        "cudaEventQuery",
        "cudaEventElapsedTime",
        "cudaStreamBeginCapture",
        "cudaStreamEndCapture",
        "cudaGraphInstantiateWithFlags",
        "cudaGraphUpload",
        "cudaGraphLaunch",
        "cudaGraphDestroy",
        "cudaGraphExecDestroy",
        "cudaFree",
        "kernel",
        "ncclGetVersion",
        "ncclGetUniqueId",
        "ncclCommInitRankConfig",
        "ncclCommGetAsyncError",
        "ncclCommCount",
        "ncclCommUserRank",
        "ncclAllReduce",
        "ncclCommFinalize",
        "ncclCommDestroy"}},
      {"allreduce --sizes 8 -n 1 -w 0 -R 1",
       {"ncclMemAlloc", "ncclMemFree", "ncclCommRegister", "ncclCommDeregister"}},
      {"allreduce --sizes 8 -n 1 -w 0 -R 2",
       {"ncclCommWindowRegister", "ncclCommWindowDeregister"}},
      {"allgather --sizes 8", {"ncclAllGather"}},
      {"reduce-scatter --sizes 8", {"ncclReduceScatter"}},
      {"broadcast --sizes 8", {"ncclBroadcast"}},
      {"sendrecv --sizes 8", {"ncclGroupStart", "ncclSend", "ncclRecv", "ncclGroupEnd"}},
      {small_embedding, {"cub::DeviceScan", "cub::DeviceRadixSort"}}};
  for (const auto& [arguments, names] : calls) {
    for (const std::string& name : names) {
      const WorkloadRun run = run_emulated(1, arguments, fault_in_rank(0, "fail " + name));
      EXPECT_EQ(run.verdict, "failed") << name << ": " << run.err;
      EXPECT_THAT(run.reason, HasSubstr(name));
    }
  }
  const std::string search = "allreduce --sizes 8 -n 1 -w 0";
  EXPECT_THAT(run_emulated(3, search, "EMULATED_FAULT='fail ncclCommSplit'").reason,
              ContainsRegex("in the search for stragglers: ncclCommSplit failed"));
}

}  // namespace
}  // namespace hpclaunch::test
