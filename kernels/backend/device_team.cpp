#include "backend/device_team.hpp"

#include <cstring>
#include <numeric>

namespace hpclaunch::workload {
namespace {

class DeviceTeam final : public Team {
 public:
  DeviceTeam(Device& device, Communicator& communicator, int rank, int ranks)
      : device_(device), communicator_(communicator), rank_(rank), ranks_(ranks) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return ranks_; }

  void barrier() override {
    double nothing = 0;
    sum(&nothing, 1);
  }

  void sum(double* values, size_t count) override {
    run_on_host_words(Collective::allreduce, DataType::f64, count, values, count);
  }

  // Texts differ in length, so each rank puts its own in place among zeros, and those are summed.
  std::vector<std::string> gather(const std::string& text) override {
    std::vector<uint64_t> starts(ranks_ + 1);
    starts[rank_ + 1] = text.size();
    run_on_host_words(Collective::allreduce, DataType::i64, starts.size(), starts.data(),
                      starts.size());
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const size_t words = starts.back() / word_bytes + 1;
    std::string joined(words * word_bytes, '\0');
    joined.replace(starts[rank_], text.size(), text);
    run_on_host_words(Collective::allreduce, DataType::i64, words, joined.data(), words);
    std::vector<std::string> texts(ranks_);
    for (int i = 0; i < ranks_; ++i) texts[i] = joined.substr(starts[i], starts[i + 1] - starts[i]);
    return texts;
  }

  std::vector<uint64_t> trade(const std::vector<uint64_t>& words) override {
    std::vector<uint64_t> traded = words;
    run_on_host_words(Collective::alltoall, DataType::i64, 1, traded.data(), traded.size());
    return traded;
  }

  void leave() override {}

 private:
  static constexpr size_t word_bytes = 8;

  /// Runs a collective in place on `words` of the host's.
  void run_on_host_words(Collective collective, DataType type, uint64_t count, void* data,
                         size_t words) {
    if (ranks_ == 1) return;
    const size_t bytes = words * word_bytes;
    if (bytes > capacity_) {
      capacity_ = 2 * bytes;
      buffer_ = device_.allocate(capacity_);
    }
    device_.write(buffer_.get(), data, bytes);
    communicator_.run(
        {collective, type, ReduceOp::sum, 0, count, buffer_.get(), buffer_.get(), true});
    device_.read(data, buffer_.get(), bytes);
  }

  Device& device_;
  Communicator& communicator_;
  int rank_;
  int ranks_;
  Buffer buffer_;
  size_t capacity_ = 0;
};

}  // namespace

std::unique_ptr<Team> device_team(Device& device, Communicator& communicator, int rank, int ranks) {
  return std::make_unique<DeviceTeam>(device, communicator, rank, ranks);
}

}  // namespace hpclaunch::workload
