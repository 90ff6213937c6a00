// What the parts of the double share. It is a strict stand-in for cudart, CUB and NCCL: where the
// real ones may misbehave, it ends the process with a message and `rejection_code`.
//
// Nothing that is queued runs until the host waits for it. Device memory is out of the host's
// reach, starts as junk, and has gaps that ASan watches.
//
// The environment shapes the machine:
//   CUDA_VISIBLE_DEVICES    which of its eight GPUs show
//   EMULATED_DRIVER         the driver's CUDA version, such as 12040, or 0 for none
//   EMULATED_NCCL           NCCL's version, such as 21801
//   EMULATED_FAULT          `fail FUNCTION`, or one of the faults that `strikes` is asked about
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>

namespace emulated {

constexpr int rejection_code = 70;
/// A NaN in every float type, and a huge index.
constexpr int junk = 0xff;

[[noreturn]] void reject(const std::string& misuse);
inline void require(bool condition, const char* misuse) {
  if (!condition) reject(misuse);
}

std::string variable(const char* name, const std::string& fallback = "");
/// Whether EMULATED_FAULT is this.
bool strikes(const std::string& fault);
inline bool fails(const std::string& function) { return strikes("fail " + function); }

/// Its number among the machine's GPUs. Rejects a process that has not chosen one.
int current_gpu();

// memory.cpp

void require_device(const void* data, size_t bytes, const char* what);
bool overlap(const void* first, size_t first_bytes, const void* second, size_t second_bytes);
/// Device memory can be touched only between a true and a false.
void open_device_memory(bool open);

// stream.cpp

/// Returns false until it is done. Each run starts from a fresh copy.
using Work = std::function<bool()>;

void enqueue(cudaStream_t stream, Work work);
void enqueue_action(cudaStream_t stream, const std::function<void()>& action);
/// While an NCCL call is in progress, nothing else may use the stream.
void lend_stream(bool lent);
void require_no_capture(const char* call);
/// As cudaFree does.
void finish_all_work();
int live_graphs();

}  // namespace emulated
