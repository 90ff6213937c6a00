// Preloaded into a rank, holds it for 1.5 s at the end of MPI_Init's first fence, as a busy node
// may.
#include <dlfcn.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <thread>

namespace {

using Callback = void (*)(int status, void* data);

Callback first_callback = nullptr;

void call_back_late(int status, void* data) {
  std::puts("a rank is late");
  std::fflush(stdout);
  // PMIx's own thread must go on, for the rank to accept a peer's connection meanwhile.
  std::thread([=] {
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    first_callback(status, data);
  }).detach();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): PMIx's name.
extern "C" __attribute__((visibility("default"))) int PMIx_Fence_nb(const void* ranks,
                                                                    std::size_t rank_count,
                                                                    const void* info,
                                                                    std::size_t info_count,
                                                                    Callback callback, void* data) {
  // Open MPI loads PMIx privately, where RTLD_NEXT does not look.
  const auto real = reinterpret_cast<decltype(&PMIx_Fence_nb)>(
      dlsym(dlopen("libpmix.so.2", RTLD_LAZY), "PMIx_Fence_nb"));
  if (first_callback == nullptr) {
    first_callback = callback;
    callback = call_back_late;
  }
  return real(ranks, rank_count, info, info_count, callback, data);
}
