#include "shell/ssh/session.hpp"

#include <fcntl.h>

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shell/ssh/messages.hpp"

namespace hpclaunch::ssh {
namespace {

std::string host_key_order(const Config& config, const std::vector<std::string>& known_types) {
  const std::string allowed = config.get("hostkeyalgorithms");
  auto algorithms = split(allowed.empty() ? "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,"
                                            "ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256"
                                          : allowed,
                          ",");
  std::erase_if(algorithms,
                [](const std::string& name) { return name.ends_with("-v01@openssh.com"); });
  std::stable_partition(algorithms.begin(), algorithms.end(), [&](const std::string& name) {
    const std::string type = name.starts_with("rsa-") ? "ssh-rsa" : name;
    return std::find(known_types.begin(), known_types.end(), type) != known_types.end();
  });
  if (algorithms.empty()) {
    throw Refusal(fmt::format("libssh cannot check host certificates; {}", try_openssh));
  }
  return fmt::to_string(fmt::join(algorithms, ","));
}

}  // namespace

std::string base64_of(ssh_key key) {
  char* text = nullptr;
  if (key == nullptr || ssh_pki_export_pubkey_base64(key, &text) != SSH_OK) return "";
  std::string base64 = text;
  ssh_string_free_char(text);
  return base64;
}

Session::Session(const Config& config, const std::vector<std::string>& known_key_types,
                 ByteStream stream)
    : stream_(std::move(stream)) {
  if (!session_ || !event_) throw Failure("libssh cannot make a session");
  // libssh reads no file of its own: a LogLevel in one would make it write to standard error.
  const bool read_config = false;
  ssh_options_set(get(), SSH_OPTIONS_PROCESS_CONFIG, &read_config);
  set(SSH_OPTIONS_KNOWNHOSTS, "/dev/null");
  set(SSH_OPTIONS_GLOBAL_KNOWNHOSTS, "/dev/null");
  // libssh requires a host name, but uses only the socket that it is given.
  set(SSH_OPTIONS_HOST, "unused");
  set(SSH_OPTIONS_USER, config.get("user"));
  set(SSH_OPTIONS_HOSTKEYS, host_key_order(config, known_key_types));
  set(SSH_OPTIONS_KEY_EXCHANGE, config.get("kexalgorithms"));
  set(SSH_OPTIONS_CIPHERS_C_S, config.get("ciphers"));
  set(SSH_OPTIONS_CIPHERS_S_C, config.get("ciphers"));
  set(SSH_OPTIONS_HMAC_C_S, config.get("macs"));
  set(SSH_OPTIONS_HMAC_S_C, config.get("macs"));
  set(SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES, config.get("pubkeyacceptedalgorithms"));
  ssh_set_blocking(get(), 0);
}

// No ssh_disconnect: whether it closes a given socket differs by version. ssh_free always does.
Session::~Session() { ssh_event_remove_session(event_.get(), get()); }

void Session::set(ssh_options_e option, const std::string& value) {
  if (!value.empty() && ssh_options_set(get(), option, value.c_str()) != SSH_OK) {
    throw Refusal(fmt::format("libssh cannot follow ssh_config: {}; change that, or {}",
                              ssh_get_error(get()), try_openssh));
  }
}

void Session::handshake(Deadline& deadline) {
  const socket_t socket = stream_.socket.release();
  ssh_options_set(get(), SSH_OPTIONS_FD, &socket);
  int status = ssh_connect(get());
  // Only now is there a socket for the event to watch.
  ssh_event_add_session(event_.get(), get());
  if (status == SSH_AGAIN) status = await([&] { return ssh_connect(get()); }, SSH_AGAIN, deadline);
  if (status != SSH_OK) throw_lost();
  // libssh has made the socket blocking, and a write to a frozen peer would never return.
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
  stream_.askpass.reset();
}

int Session::await(const std::function<int()>& call, int again, Deadline& deadline) {
  while (true) {
    // Check before the call, which would overwrite the server's last message with an error of its
    // own.
    if (is_lost()) throw_lost();
    const int status = call();
    if (is_lost()) throw_lost();
    if (status != again) return status;
    if (stream_.askpass) stream_.askpass->serve(deadline);
    if (deadline.passed()) {
      throw Failure(with_output(deadline.reason() + " while logging in",
                                stream_.proxy ? stream_.proxy->err() : ""));
    }
    pump();
  }
}

void Session::pump() {
  if (stream_.proxy) stream_.proxy->pump({});
  if (ssh_event_dopoll(event_.get(), Deadline::poll_interval.count()) == SSH_ERROR)
    poll_failed_ = true;
}

bool Session::is_lost() const {
  return poll_failed_ || (ssh_get_status(get()) & (SSH_CLOSED | SSH_CLOSED_ERROR)) != 0;
}

std::string Session::last_error() {
  std::string error = printable_tail(ssh_get_error(get()));
  if (!stream_.proxy) return error;
  for (const Deadline grace(3 * Deadline::poll_interval);
       !stream_.proxy->ending() && !grace.passed();) {
    stream_.proxy->pump();
  }
  if (stream_.proxy->err().empty()) return error;
  return with_output(error + "; the proxy said", stream_.proxy->err());
}

void Session::throw_lost() {
  const std::string problem = "cannot log in: " + last_error();
  const auto ending = stream_.proxy ? stream_.proxy->ending() : std::nullopt;
  if (ending && ending->ending == Ending::exited && (ending->code == 126 || ending->code == 127)) {
    throw Refusal(problem + "\nCorrect ProxyCommand in ssh_config.");
  }
  throw_failure_or_refusal(problem);
}

}  // namespace hpclaunch::ssh
