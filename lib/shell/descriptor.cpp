#include "shell/descriptor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace hpclaunch::shell {

Descriptor::Descriptor(int number) : number_(number) {
  int error = errno;
  // Move off descriptors 0 to 2. If the program had closed one of them, its later prints would go
  // into this file.
  if (number >= 0 && number <= STDERR_FILENO) {
    number_ = fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    error = errno;
    ::close(number);
  }
  if (number_ < 0) throw std::system_error(error, std::generic_category());
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  const int number = other.release();
  close();
  number_ = number;
  return *this;
}

void Descriptor::close() {
  if (is_open()) ::close(release());
}

void Descriptor::make_nonblocking() const {
  fcntl(number_, F_SETFL, fcntl(number_, F_GETFL) | O_NONBLOCK);
}

void Descriptor::read_available(std::string& text) {
  pollfd readable{.fd = number_, .events = POLLIN, .revents = 0};
  if (poll(&readable, 1, 0) <= 0) return;
  // Read once, and only what is waiting, so that a writer that never pauses cannot block the
  // caller.
  int waiting = 0;
  ioctl(number_, FIONREAD, &waiting);
  const size_t wanted = std::max(waiting, 1);
  const size_t before = text.size();
  text.resize(before + wanted);
  const ssize_t count = read(number_, text.data() + before, wanted);
  const bool ended = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  text.resize(before + std::max<ssize_t>(count, 0));
  if (ended) close();
}

Pipe make_pipe() {
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
  return {.reader = Descriptor(ends[0]), .writer = Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{-1, -1};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace hpclaunch::shell
