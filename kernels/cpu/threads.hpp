// The threads of one rank.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hpclaunch::workload {

class Threads {
 public:
  /// The calling thread is one of the `count`.
  explicit Threads(int count);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;

  [[nodiscard]] int count() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `work` once on each thread, with its number, and waits. Passes on an exception.
  void run(const std::function<void(int thread)>& work);

 private:
  void serve(int thread);
  void attempt(int thread);
  void stop();

  std::mutex mutex_;
  std::condition_variable wake_;
  const std::function<void(int)>* work_ = nullptr;
  uint64_t generation_ = 0;
  std::exception_ptr failure_;
  std::atomic<size_t> busy_{0};
  std::vector<std::thread> workers_;
};

}  // namespace hpclaunch::workload
