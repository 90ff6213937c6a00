// Plants faults from outside the program, between it and MPI. Preload it, and set
//
//   FAULT="KIND RANK FUNCTION CALL [AMOUNT]"
//
// to strike that rank's CALLth call of MPI_FUNCTION, counted from 1. A RANK of -1 is every rank,
// and a CALL of 0 is every call. AMOUNT is a byte offset, or milliseconds.
#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

struct PlantedFault {
  std::string kind;
  int rank = 0;
  std::string function;
  int call = 0;
  long amount = 0;
};

PlantedFault planted_fault() {
  PlantedFault fault;
  const char* text = std::getenv("FAULT");
  std::istringstream(text != nullptr ? text : "") >> fault.kind >> fault.rank >> fault.function >>
      fault.call >> fault.amount;
  return fault;
}

/// What to do to this call. The kind is empty for nothing.
PlantedFault fault_in(const std::string& function) {
  static const PlantedFault fault = planted_fault();
  static int calls = 0;
  if (function != fault.function) return {};
  ++calls;
  const char* rank = std::getenv("PMIX_RANK");
  const bool here = fault.rank < 0 || std::to_string(fault.rank) == (rank != nullptr ? rank : "0");
  return here && (fault.call == 0 || fault.call == calls) ? fault : PlantedFault();
}

void hold_up(const PlantedFault& fault) {
  if (fault.kind == "stop") std::raise(SIGSTOP);
  if (fault.kind == "kill") std::raise(SIGKILL);
  if (fault.kind == "sleep") usleep(fault.amount * 1000);
  while (fault.kind == "block") pause();
}

template <typename Call>
int intercept(const char* function, const void* input, void* output, const Call& call) {
  const PlantedFault fault = fault_in(function);
  hold_up(fault);
  if (fault.kind == "skip") return MPI_SUCCESS;
  if (fault.kind == "error") return MPI_ERR_OTHER;
  if (fault.kind == "flip-input") static_cast<char*>(const_cast<void*>(input))[fault.amount] ^= 4;
  // AMOUNT is the length of the input here.
  const std::vector<char> zeros(fault.kind == "drop" ? fault.amount : 0);
  const int code = call(fault.kind == "drop" ? zeros.data() : input);
  if (fault.kind == "flip-output") static_cast<char*>(output)[fault.amount] ^= 1;
  return code;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own names.
extern "C" {

/// Open MPI's start-up waits on these. As `Fence`, a fault holds up the news that one is over.
int PMIx_Fence_nb(const void* ranks, size_t rank_count, const void* info, size_t info_count,
                  void (*done)(int, void*), void* context) {
  static const auto real = reinterpret_cast<decltype(&PMIx_Fence_nb)>(
      dlsym(dlopen("libpmix.so.2", RTLD_LAZY), "PMIx_Fence_nb"));
  static auto tell = done;
  tell = done;
  const auto tell_late = [](int status, void* given) {
    const PlantedFault fault = fault_in("Fence");
    if (fault.kind.empty()) return tell(status, given);
    // PMIx's own thread must go on answering.
    std::thread([=] {
      hold_up(fault);
      tell(status, given);
    }).detach();
  };
  return real(ranks, rank_count, info, info_count, tell_late, context);
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  hold_up(fault_in("Init"));
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize() {
  hold_up(fault_in("Finalize"));
  const int code = PMPI_Finalize();
  hold_up(fault_in("AfterFinalize"));
  return code;
}

int MPI_Allreduce(const void* input, void* output, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  if (comm != MPI_COMM_WORLD) hold_up(fault_in("AllreduceInPair"));
  if (fault_in("Allreduce-count").kind == "print") std::printf("count %d\n", count);
  return intercept("Allreduce", input, output, [&](const void* sent) {
    return PMPI_Allreduce(sent, output, count, type, op, comm);
  });
}

int MPI_Alltoall(const void* input, int count, MPI_Datatype type, void* output, int output_count,
                 MPI_Datatype output_type, MPI_Comm comm) {
  return intercept("Alltoall", input, output, [&](const void* sent) {
    return PMPI_Alltoall(sent, count, type, output, output_count, output_type, comm);
  });
}

int MPI_Alltoallv(const void* input, const int* counts, const int* starts, MPI_Datatype type,
                  void* output, const int* output_counts, const int* output_starts,
                  MPI_Datatype output_type, MPI_Comm comm) {
  return intercept("Alltoallv", input, output, [&](const void* sent) {
    return PMPI_Alltoallv(sent, counts, starts, type, output, output_counts, output_starts,
                          output_type, comm);
  });
}

int MPI_Allgather(const void* input, int count, MPI_Datatype type, void* output, int output_count,
                  MPI_Datatype output_type, MPI_Comm comm) {
  return intercept("Allgather", input, output, [&](const void* sent) {
    return PMPI_Allgather(sent, count, type, output, output_count, output_type, comm);
  });
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
