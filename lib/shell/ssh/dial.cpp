#include "shell/ssh/dial.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <future>
#include <system_error>
#include <thread>

#include <fmt/format.h>

#include "shell/ssh/messages.hpp"

namespace hpclaunch::ssh {
namespace {

struct Addresses {
  int error = 0;
  std::shared_ptr<addrinfo> first;
};

Addresses look_up(const Config& config, const Deadline& deadline) {
  const std::string family = config.get("addressfamily");
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  if (family == "inet") hints.ai_family = AF_INET;
  if (family == "inet6") hints.ai_family = AF_INET6;
  const std::string name = config.get("hostname");
  std::packaged_task<Addresses()> task([hints, name, port = config.get("port")] {
    addrinfo* first = nullptr;
    const int error = getaddrinfo(name.c_str(), port.c_str(), &hints, &first);
    if (error != 0) return Addresses{error, nullptr};
    return Addresses{0, {first, freeaddrinfo}};
  });
  auto answer = task.get_future();
  // getaddrinfo cannot be interrupted, so it runs on a thread that is abandoned at the deadline.
  std::thread(std::move(task)).detach();
  while (answer.wait_for(Deadline::poll_interval) != std::future_status::ready) {
    if (deadline.passed()) throw Failure(deadline.reason() + " while looking up " + name);
  }
  Addresses addresses = answer.get();
  // Even "no such name" is worth a retry: a resolver says that while the VPN is down.
  if (addresses.error != 0) {
    throw Failure(fmt::format("cannot resolve {}: {}; check the name and the network", name,
                              gai_strerror(addresses.error)));
  }
  return addresses;
}

// Throws `std::system_error`.
shell::Descriptor connect_to(const addrinfo& address, const Deadline& deadline,
                             const Deadline& own_limit) {
  shell::Descriptor stream(
      socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  setsockopt(stream.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(stream.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  int error = connect(stream.get(), address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  while (error == EINPROGRESS) {
    pollfd writable{.fd = stream.get(), .events = POLLOUT, .revents = 0};
    if (poll(&writable, 1, Deadline::poll_interval.count()) > 0) {
      socklen_t size = sizeof error;
      getsockopt(stream.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    } else if (deadline.passed() || own_limit.passed()) {
      error = ETIMEDOUT;
    }
  }
  if (error != 0) throw std::system_error(error, std::generic_category());
  return stream;
}

shell::Descriptor connect_directly(const Config& config, const Deadline& deadline) {
  const Addresses addresses = look_up(config, deadline);
  std::string reason;
  for (const addrinfo* next = addresses.first.get(); next != nullptr; next = next->ai_next) {
    // One name often stands for several login nodes; a dead one must not use up all the time.
    const Deadline own_limit(next->ai_next != nullptr ? std::chrono::seconds(5)
                                                      : std::chrono::milliseconds::max());
    try {
      return connect_to(*next, deadline, own_limit);
    } catch (const std::system_error& error) {
      reason = deadline.passed() ? deadline.reason() : error.code().message();
    }
  }
  throw Failure(fmt::format("cannot connect to {} port {}: {}", config.get("hostname"),
                            config.get("port"), reason));
}

std::vector<std::string> proxy_command(const Config& config) {
  const std::string command = config.get("proxycommand");
  if (command.empty()) return {};
  if (config.is_on("proxyusefdpass")) {
    throw Refusal(fmt::format("libssh cannot follow ProxyUseFdpass; {}", try_openssh));
  }
  const char* shell = std::getenv("SHELL");
  return {shell != nullptr && *shell != '\0' ? shell : "/bin/sh", "-c",
          "exec " + config.expand_tokens(command)};
}

}  // namespace

ByteStream dial(const Config& config, const Prompt& prompt, const Deadline& deadline) {
  auto argv = config.jump_command(prompt != nullptr, deadline);
  if (argv.empty()) argv = proxy_command(config);
  if (argv.empty()) {
    if (config.is_on("bindaddress") || config.is_on("bindinterface")) {
      throw Refusal(fmt::format("BindAddress and BindInterface need ssh; {}", try_openssh));
    }
    return {.socket = connect_directly(config, deadline)};
  }
  auto [ours, theirs] = shell::make_socket_pair();
  ByteStream stream{.socket = std::move(ours), .askpass = std::make_unique<Askpass>(prompt)};
  stream.proxy =
      std::make_unique<shell::Process>(argv, stream.askpass->environment(), std::move(theirs));
  return stream;
}

}  // namespace hpclaunch::ssh
