#include "verdict/output_causes.hpp"

namespace hpclaunch::verdict {

std::vector<Cause> make_unclear_causes() {
  using namespace rows;
  using enum Owner;
  using enum Clue;
  using enum Source;
  return {
      // Lines that leave the cause open.
      with(
          vague, "",
          {"gpu-kernel-error", job, "made a bad access or failed an assertion on a GPU",
           "run it with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer; suspect the node only if "
           "other programs fail there too",
           output,
           R"(illegal memory access|device-side assert triggered|misaligned address|CUDA_ERROR_ILLEGAL_ADDRESS|)"
           R"(cudaErrorIllegalAddress|Illegal address during kernel|MEMORY_APERTURE_VIOLATION|)"
           R"(Memory access fault by GPU|Xid \(PCI:[^)]*\): (13|31|32|43|69),)",
           "RuntimeError: CUDA error: an illegal memory access was encountered"}),
      with(vague, "gpu-kernel-error",
           {"gpu-error", unknown, "met a GPU error that the program or the GPU may have caused",
            "run it on other nodes, and test this one with check-nodes", output,
            R"(unspecified launch failure|launch timed out|CUDA error: unknown error|GPU Hang|)"
            R"(Invalid access of peer GPU memory|illegal instruction was encountered|)"
            R"(ZE_RESULT_ERROR_DEVICE_LOST|Xid \(PCI:[^)]*\): 109,|)"
            R"(CUDA_ERROR_LAUNCH_FAILED|CU(BLAS|DNN)_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR))",
            "RuntimeError: CUDA error: unspecified launch failure"}),
      with(
          vague, "",
          {"not-a-number", job, "computed a NaN or an infinity",
           "look at the data and the learning rate; suspect the node only if it is always the same",
           output,
           R"(Unexpected result (nan|inf)|found (NaN|Inf) in local|Error: .*(?i:loss is nan))",
           "RuntimeError: Rank 3, node n1, device 3, iteration 7: Unexpected result nan"}),
      with(vague, "",
           {"container-failed", site, "could not start its container",
            "read the container's lines in the log, and ask the administrators", output,
            "pyxis: (failed to import|container start failed|couldn't start container)|"
            "srun: unrecognized option '--container-|"
            "container creation failed|FATAL: .*(while (extracting|mounting)|Unable to handle "
            "docker)",
            "slurmstepd: error: pyxis: failed to import docker image"}),
      with(
          vague, "",
          {"slurm-unreachable", site, "could not reach Slurm",
           "set retries, and tell the administrators if it goes on", output,
           R"(error: .*(Munge (en|de)code failed|Unable to contact slurm controller|)"
           R"(Socket timed out on send/recv|Protocol authentication error|Zero Bytes were transmitted))",
           "squeue: error: Unable to contact slurm controller (connect failure)", is_retried}),
      with(
          consequence, "",
          {"rendezvous-failed", job, "had ranks that never found each other",
           "check the master's address and port, and that the ranks started are as many as "
           "expected",
           output,
           R"(\d+/\d+ (clients|workers) joined|Timed out initializing process group|)"
           R"(Barrier timed out.*Client_Connect|DEADLINE_EXCEEDED.*RegisterTask|)"
           R"(RendezvousTimeoutError|client socket has (timed out|failed to connect to any))",
           "DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined."}),
      with(
          consequence, "",
          {"collective-timeout", unknown, "waited in vain for a rank",
           "look at the ranks that print no timeout; TORCH_NCCL_TRACE_BUFFER_SIZE records their "
           "calls",
           output,
           R"(collective operation timeout|[lL]ast enqueued (NCCL )?work|collective timeout|)"
           R"(dump signal|Timed out waiting \d+ ?ms|failed to pass monitoredBarrier|wait contrib: |)"
           R"(watchdog got stuck|[hH]eartbeat monitor timed out|Socket Timeout|wait timeout after|)"
           R"(operations have failed or timed out|Timeout at NCCL work|Barrier timed out|)"
           R"(Expected \d+ threads to join the rendezvous|One or more tensors were submitted to be reduced)",
           "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=A"}),
      with(consequence, "",
           {"daemon-lost", node, "lost mpirun's daemon on a node",
            "read the node's kernel log, and test it with check-nodes", output,
            "Remote daemon: .* on node", "  Remote daemon: [[7,0],2] on node n3"}),
      with(
          consequence, "",
          {"peer-lost", unknown, "lost a peer, and the log does not say why",
           "read that peer's own output, or its node's kernel log", output,
           R"(Connection (closed|reset) by (remote )?peer|Broken ?[pP]ipe|remote process exited|)"
           R"(Dist(Network|Store)Error|Rendezvous\w*Error|communicator was aborted|ncclRemoteError|)"
           R"(recvValue failed|[fF]ailed to recv, got 0 bytes|Got completion .*(error 5,|status=(\w+\()?5\b)|)"
           R"((NCCL WARN|[gG]loo).*(Connection refused|connection abort)|connectFullMesh failed|)"
           R"((?i:heartbeat timeout)|stopped sending heartbeats|missed too many heartbeats|(Node|Actor)DiedError|)"
           R"(MPI_ERR_PROC_FAILED|^ *Peer host: )",
           "RuntimeError: Connection closed by peer [10.0.0.2]:4711"}),
      with(
          vague, "",
          {"library-error", unknown, "met an error of NCCL, MPI or CUDA that gives no cause",
           "run it with NCCL_DEBUG=INFO, and test the nodes with check-nodes", output,
           R"(unhandled (system|cuda) error|nccl(System|Internal|UnhandledCuda)Error|)"
           R"(NCCL (error|failure).*internal error|socketFinalizeAccept: wrong type|UCX +ERROR|error occurred in MPI_Init|)"
           R"(Fatal error in P?MPI_\w+: (Other|Unknown|Internal)|NCCL WARN Cuda failure)",
           "DistBackendError: NCCL error in: a.cpp:1, unhandled system error"}),

      // What only the shape of a log shows.
      {"node-silent", node, "had a node that fell silent while the others waited", check_the_nodes,
       records, "", "", is_retried},
      {"node-repeats", node, "met an error that other jobs met on the same node", check_the_nodes,
       records, "", "", is_retried},
      {"node-found-bad", node, "failed as a node was found to be bad", "see `sinfo -R`", records,
       "", "", is_retried},
      {"unkillable-process", node, "left a process stuck in a node's kernel",
       "have the node's GPUs and mounts checked, and the node rebooted", slurm_line,
       "STEPD TERMINATED ON",
       "slurmstepd: error: *** STEP 7.0 STEPD TERMINATED ON n2 AT 2030 DUE TO JOB NOT ENDING WITH "
       "SIGNALS ***",
       is_retried},
      {"killed", unknown, "had a process killed from outside",
       "compare its memory with the limit, and read the node's kernel log"},
      {"hang", unknown, "stood still until its walltime ran out",
       "look at the log's last lines, and at what each rank was doing"},
      {"cancelled", unknown, "got cancelled", "ask who cancelled it: `sacct -o state%30` says"},
      {"unexplained", unknown, "failed, and the log does not say why", "look at the code"},
  };
}

}  // namespace hpclaunch::verdict
