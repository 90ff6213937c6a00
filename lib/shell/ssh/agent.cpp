#include "shell/ssh/agent.hpp"

#include <openssl/evp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <thread>

namespace hpclaunch::ssh {
namespace {

// Message numbers of the agent protocol.
constexpr char agent_failure = 5;
constexpr char request_identities = 11;
constexpr char identities_answer = 12;
constexpr char sign_request = 13;

std::string wire_number(size_t number) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::string wire_string(std::string_view text) { return wire_number(text.size()).append(text); }

// Removes an SSH string (a 4-byte length, then the bytes) from the front. No value if it is
// incomplete.
std::optional<std::string_view> take_string(std::string_view& bytes) {
  if (bytes.size() < 4) return {};
  size_t size = 0;
  for (const char byte : bytes.substr(0, 4)) size = size << 8 | static_cast<unsigned char>(byte);
  if (bytes.size() - 4 < size) return {};
  const std::string_view text = bytes.substr(4, size);
  bytes.remove_prefix(4 + size);
  return text;
}

void send_message(const shell::Descriptor& socket, std::string_view message) {
  const std::string bytes = wire_string(message);
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<std::string> receive_message(shell::Descriptor& socket, const Deadline& deadline) {
  std::string bytes;
  while (socket.is_open() && !deadline.passed()) {
    pollfd readable{.fd = socket.get(), .events = POLLIN, .revents = 0};
    poll(&readable, 1, Deadline::poll_interval.count());
    socket.read_available(bytes);
    std::string_view rest = bytes;
    if (const auto message = take_string(rest)) return std::string(*message);
  }
  return {};
}

std::string agent_path(const Config& config) {
  const auto setting = config.all("identityagent");
  std::string path = setting.empty() ? "SSH_AUTH_SOCK" : setting[0];
  if (path == "none") return "";
  if (path != "SSH_AUTH_SOCK" && !path.starts_with('$')) return path;
  const char* value = std::getenv(path.c_str() + (path[0] == '$' ? 1 : 0));
  return value == nullptr ? "" : value;
}

}  // namespace

KeyBlob blob_of(ssh_key key) {
  const std::string base64 = base64_of(key);
  KeyBlob blob(base64.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(blob.data()),
                                   reinterpret_cast<const unsigned char*>(base64.data()),
                                   static_cast<int>(base64.size()));
  // OpenSSL counts a byte for each = of padding.
  blob.resize(size <= 0 ? 0 : size - std::count(base64.begin(), base64.end(), '='));
  return blob;
}

// In wire format, a key is its type and then its public numbers. A certificate is its type, a
// nonce, those same numbers, and more.
bool is_certificate_for(const KeyBlob& certificate, const KeyBlob& key) {
  std::string_view certified = certificate;
  std::string_view numbers = key;
  return take_string(certified) && take_string(certified) && take_string(numbers) &&
         !numbers.empty() && certified.starts_with(numbers);
}

Agent::Agent(const Config& config, const Deadline& deadline) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::string path = agent_path(config);
  if (path.empty()) return;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  socket_ = shell::Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return;

  const auto answer = request({&request_identities, 1}, deadline);
  if (deadline.passed())
    throw Failure(deadline.reason() + " while waiting for ssh-agent at " + path);
  constexpr size_t header_size = 5;
  if (!answer || answer->size() < header_size || answer->front() != identities_answer) return;
  std::string_view rest = std::string_view(*answer).substr(header_size);
  while (const auto key = take_string(rest)) {
    keys_.emplace_back(*key);
    take_string(rest);  // Its comment.
  }
}

std::optional<std::string> Agent::request(std::string_view message, const Deadline& deadline) {
  send_message(socket_, message);
  return receive_message(socket_, deadline);
}

int Agent::log_in(Session& session, const KeyBlob& shown, const KeyBlob& key, Deadline& deadline) {
  if (!proxy_socket_.is_open()) {
    auto [ours, theirs] = shell::make_socket_pair();
    proxy_socket_ = std::move(ours);
    ssh_set_agent_socket(session.get(), theirs.release());
  }
  const auto answer = [&, limit = deadline](std::string_view message) {
    std::optional<std::string> reply;
    if (message.starts_with(request_identities)) {
      reply = identities_answer + wire_number(1) + wire_string(shown) + wire_string("");
    } else if (message.starts_with(sign_request)) {
      message.remove_prefix(1);
      take_string(message);
      reply = request((sign_request + wire_string(key)).append(message), limit);
    }
    return reply.value_or(std::string(1, agent_failure));
  };
  const std::jthread proxy([&](std::stop_token stop) {
    const Deadline until_done(std::chrono::milliseconds::max(), std::move(stop));
    while (const auto message = receive_message(proxy_socket_, until_done)) {
      send_message(proxy_socket_, answer(*message));
    }
  });
  return session.await([&] { return ssh_userauth_agent(session.get(), nullptr); }, SSH_AUTH_AGAIN,
                       deadline);
}

}  // namespace hpclaunch::ssh
