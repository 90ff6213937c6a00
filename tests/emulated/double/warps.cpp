#include "double/warps.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <set>

#include "double/sanitizers.hpp"
#include "double/state.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 gridDim;

long long clock64() {
  static long long cycles = 0;
  return cycles += 100'000;
}

namespace emulated {
namespace {

constexpr uint32_t warp_size = 32;
/// Warps run one after another, on these many sets of fibers in turn. TSan sees no race between
/// threads that share a fiber, so the number divides no block.
constexpr uint32_t warp_sets = 3;
constexpr size_t stack_bytes = size_t{256} << 10;
constexpr unsigned tsan_no_sync = 1;

struct Fiber {
  ucontext_t context;
  const void* stack;
  size_t stack_size;
  void* tsan;

  enum class State { done, ready, shuffling } state;
  uint32_t mask;
  uint32_t source;
  uint64_t value;
  uint64_t received;
};

using Warp = std::array<Fiber, warp_size>;

Fiber host;
std::array<Warp, warp_sets> warps;
Fiber* running = nullptr;
const std::function<void()>* kernel = nullptr;
/// A kernel comes after all that the host did before it, and before all that it does next.
char kernel_start;
char kernel_end;

// ASan's swapcontext would wipe what it knows of the stack.
__attribute__((noinline)) void jump(Fiber& from, Fiber& to) {
  void* fake_stack = nullptr;
  volatile bool returned = false;
  getcontext(&from.context);
  if (!returned) {
    returned = true;
    hook(__sanitizer_start_switch_fiber, &fake_stack, to.stack, to.stack_size);
    hook(__tsan_switch_to_fiber, to.tsan, tsan_no_sync);
    setcontext(&to.context);
  }
  hook(__sanitizer_finish_switch_fiber, fake_stack, nullptr, nullptr);
}

void fiber_main() {
  hook(__sanitizer_finish_switch_fiber, nullptr, &host.stack, &host.stack_size);
  while (true) {
    hook(__tsan_acquire, &kernel_start);
    (*kernel)();
    hook(__tsan_release, &kernel_end);
    running->state = Fiber::State::done;
    jump(*running, host);
  }
}

void create(Fiber& fiber) {
  void* stack =
      mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fiber.stack = stack;
  fiber.stack_size = stack_bytes;
  fiber.tsan = hook(__tsan_create_fiber, 0U);
  getcontext(&fiber.context);
  fiber.context.uc_stack = {stack, 0, stack_bytes};
  makecontext(&fiber.context, fiber_main, 0);
}

bool has_lane(uint32_t mask, uint32_t lane) { return (mask >> lane & 1) != 0; }

/// Completes the shuffle that `lane` waits in, if all the lanes of its mask have come.
void try_shuffle(Warp& warp, uint32_t lane) {
  const uint32_t mask = warp[lane].mask;
  for (uint32_t i = 0; i < warp_size; ++i) {
    const bool waits = warp[i].state == Fiber::State::shuffling && warp[i].mask == mask;
    if (has_lane(mask, i) && !waits) return;
  }
  for (uint32_t i = 0; i < warp_size; ++i) {
    if (!has_lane(mask, i)) continue;
    warp[i].received = warp[warp[i].source].value;
    warp[i].state = Fiber::State::ready;
  }
}

void run_warp(Warp& warp, uint32_t first_thread) {
  for (Fiber& fiber : warp) {
    if (fiber.stack == nullptr) create(fiber);
    fiber.state = Fiber::State::ready;
  }
  for (bool moved = true; moved;) {
    moved = false;
    // Backwards, as everything here: code that counts on an order must fail.
    for (uint32_t lane = warp_size; lane-- > 0;) {
      if (warp[lane].state != Fiber::State::ready) continue;
      moved = true;
      threadIdx.x = first_thread + lane;
      running = &warp[lane];
      jump(host, warp[lane]);
      if (warp[lane].state == Fiber::State::shuffling) try_shuffle(warp, lane);
    }
  }
  for (const Fiber& fiber : warp) {
    require(fiber.state == Fiber::State::done, "a shuffle waits for a lane that never comes");
  }
}

void run_grid(dim3 grid, uint32_t block_threads, const std::function<void()>& thread) {
  host.tsan = hook(__tsan_get_current_fiber);
  kernel = &thread;
  gridDim = grid;
  hook(__tsan_release, &kernel_start);
  uint32_t turn = 0;
  for (blockIdx.y = grid.y; blockIdx.y-- > 0;) {
    for (blockIdx.x = grid.x; blockIdx.x-- > 0;) {
      for (uint32_t warp = block_threads / warp_size; warp-- > 0;) {
        run_warp(warps[turn++ % warp_sets], warp * warp_size);
      }
    }
  }
  hook(__tsan_acquire, &kernel_end);
}

}  // namespace

void load_kernel(const void* kernel) {
  static const bool is_eager = variable("CUDA_MODULE_LOADING") == "EAGER";
  static auto* const loaded = new std::set<const void*>;
  if (!is_eager && loaded->insert(kernel).second) finish_all_work();
}

cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  if (fails("kernel")) return cudaErrorNoKernelImageForDevice;
  ++counts().launches;
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  require(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535 && grid.z == 1 &&
              block.x >= 1 && block.x <= 1024,
          "a launch has a bad shape");
  require(block.x % warp_size == 0 && block.y * block.z == 1 && config.dynamicSmemBytes == 0,
          "only flat blocks of whole warps, with no shared memory, are emulated");
  enqueue(config.stream, [=] {
    if (strikes("stuck kernel")) return false;
    run_grid(grid, block.x, thread);
    return true;
  });
  return cudaSuccess;
}

uint64_t shuffle(uint32_t mask, uint64_t value, int source_lane) {
  Fiber& self = *running;
  self.mask = mask;
  self.source = static_cast<uint32_t>(source_lane) % warp_size;
  self.value = value;
  require(has_lane(mask, threadIdx.x % warp_size) && has_lane(mask, self.source),
          "a shuffle's mask leaves out its own lane or its source");
  self.state = Fiber::State::shuffling;
  jump(self, host);
  return self.received;
}

}  // namespace emulated
