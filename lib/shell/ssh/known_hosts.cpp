#include "shell/ssh/known_hosts.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <fmt/format.h>

#include "base/shell.hpp"
#include "shell/ssh/messages.hpp"
#include "shell/ssh/session.hpp"

namespace hpclaunch::ssh {
namespace {

constexpr std::string_view revoked_marker = "@revoked";

// `ssh -G` joins paths with spaces, and a path may hold spaces too: try every run of words.
std::vector<std::string> existing_files(const Config& config, const std::string& setting) {
  const auto words = split(config.get(setting), " ");
  std::vector<std::string> files;
  for (size_t first = 0; first < words.size(); ++first) {
    std::string path = words[first];
    if (path.starts_with("~/")) path = config.expand_path(path);
    // Skip a word that is only the rest of a path with a space. It would be looked up in the
    // current folder.
    if (first > 0 && !path.starts_with('/')) continue;
    for (size_t next = first + 1; next <= words.size(); ++next) {
      if (access(path.c_str(), F_OK) == 0) files.push_back(path);
      if (next < words.size()) path += " " + words[next];
    }
  }
  return files;
}

bool matches_hash(const std::string& name, const std::string& line) {
  ssh_knownhosts_entry* entry = nullptr;
  if (ssh_known_hosts_parse_line(name.c_str(), line.c_str(), &entry) != SSH_OK) return false;
  ssh_knownhosts_entry_free(entry);
  return true;
}

bool matches_patterns(const std::string& name, const std::string& patterns) {
  bool matched = false;
  for (const auto& pattern : split(patterns, ",")) {
    const bool is_negated = pattern[0] == '!';
    std::string glob;
    for (const char c : pattern.substr(is_negated ? 1 : 0)) {
      if (c == '[' || c == '\\') glob += '\\';
      glob += c;
    }
    if (fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) != 0) continue;
    if (is_negated) return false;
    matched = true;
  }
  return matched;
}

std::string fingerprint_of(ssh_key key) {
  unsigned char* hash = nullptr;
  size_t size = 0;
  if (ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &size) != SSH_OK) return "";
  char* text = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, size);
  std::string fingerprint = text == nullptr ? "" : text;
  ssh_string_free_char(text);
  ssh_clean_pubkey_hash(&hash);
  return fingerprint;
}

}  // namespace

KnownHosts::KnownHosts(const Config& config)
    : name_(config.get("hostkeyalias")),
      ssh_may_know_more_(config.is_on("knownhostscommand") || config.is_on("verifyhostkeydns")) {
  const std::string bare_name = name_.empty() ? config.get("hostname") : name_;
  const bool has_port = name_.empty() && config.get("port") != "22";
  name_ = has_port ? fmt::format("[{}]:{}", bare_name, config.get("port")) : bare_name;

  auto files = existing_files(config, "userknownhostsfile");
  user_file_ = files.empty() || files[0] == "/dev/null" ? "your UserKnownHostsFile" : files[0];
  for (auto& file : existing_files(config, "globalknownhostsfile"))
    files.push_back(std::move(file));
  for (const auto& file : files) read_known(file, bare_name);
  if (config.is_on("revokedhostkeys"))
    read_revoked(config.expand_path(config.get("revokedhostkeys")));

  const auto is_exact = [](const Entry& entry) {
    return entry.marker.empty() && !entry.is_portless;
  };
  if (std::any_of(entries_.begin(), entries_.end(), is_exact)) {
    std::erase_if(entries_,
                  [](const Entry& entry) { return entry.marker.empty() && entry.is_portless; });
  }
}

void KnownHosts::read_known(const std::string& file, const std::string& bare_name) {
  std::ifstream stream(file);
  int number = 0;
  for (std::string line; std::getline(stream, line);) {
    ++number;
    auto words = split(line, " \t\r");
    if (words.empty() || words[0][0] == '#') continue;
    if (words[0][0] != '@') words.insert(words.begin(), "");
    if (words.size() < 4) continue;
    const std::string& hosts = words[1];
    const auto matches = [&](const std::string& name) {
      if (hosts[0] != '|') return matches_patterns(name, hosts);
      return matches_hash(name, fmt::format("{} {} {}", hosts, words[2], words[3]));
    };
    const bool is_exact = matches(name_);
    if (is_exact || matches(bare_name)) {
      entries_.push_back({words[0], words[2], words[3], file, number, !is_exact});
    }
  }
}

void KnownHosts::read_revoked(const std::string& file) {
  std::ifstream stream(file);
  if (!stream) {
    throw Refusal(fmt::format("cannot read {}; correct RevokedHostKeys in ssh_config", file));
  }
  int number = 0;
  for (std::string line; std::getline(stream, line);) {
    if (++number == 1 && line == "SSHKRL") {
      throw Refusal(
          fmt::format("libssh cannot read the revocation list {}; {}", file, try_openssh));
    }
    const auto words = split(line, " \t\r");
    if (words.size() < 2 || words[0][0] == '#') continue;
    entries_.push_back({std::string(revoked_marker), words[0], words[1], file, number});
  }
}

std::vector<std::string> KnownHosts::key_types() const {
  std::vector<std::string> types;
  for (const auto& entry : entries_) {
    if (entry.marker.empty()) types.push_back(entry.type);
  }
  return types;
}

void KnownHosts::verify(ssh_session session) const {
  ssh_key shown = nullptr;
  ssh_get_server_publickey(session, &shown);
  const Key key(shown);
  const std::string base64 = base64_of(shown);
  if (base64.empty()) throw Failure("the server showed no host key");
  const std::string subject =
      fmt::format("the host key of {} ({} {})", name_, ssh_key_type_to_char(ssh_key_type(shown)),
                  fingerprint_of(shown));

  const Entry* other_key = nullptr;
  bool is_known = false;
  bool has_authority = false;
  for (const auto& entry : entries_) {
    if (entry.marker == revoked_marker && entry.key == base64) {
      throw Refusal(
          fmt::format("{} is revoked in {}:{}.\nDo not connect; ask the site for its new "
                      "host key.",
                      subject, entry.file, entry.line));
    }
    if (entry.marker == "@cert-authority") has_authority = true;
    if (!entry.marker.empty()) continue;
    if (entry.key == base64) is_known = true;
    if (!entry.is_portless) other_key = &entry;
  }
  if (is_known) return;
  if (has_authority) {
    throw Refusal(
        fmt::format("{} is not known, and libssh cannot check host certificates against "
                    "@cert-authority; {}",
                    subject, try_openssh));
  }
  if (other_key != nullptr) {
    throw Refusal(fmt::format(
        "{} has changed from the one in {}:{}. Someone may be intercepting the connection.\nIf the "
        "site confirms the new key, run `{}` and log in once with ssh.",
        subject, other_key->file, other_key->line,
        text::shell_join({"ssh-keygen", "-R", name_, "-f", other_key->file})));
  }
  throw Refusal(fmt::format(
      "{} is not known.\nLog in once with ssh and compare the fingerprint with the site's, or add "
      "the site's key to {}.{}",
      subject, user_file_,
      ssh_may_know_more_
          ? fmt::format(" For KnownHostsCommand or VerifyHostKeyDNS, {}.", try_openssh)
          : ""));
}

}  // namespace hpclaunch::ssh
