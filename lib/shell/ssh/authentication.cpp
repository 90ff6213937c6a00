#include "shell/ssh/authentication.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <deque>
#include <functional>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "shell/ssh/agent.hpp"
#include "shell/ssh/askpass.hpp"
#include "shell/ssh/messages.hpp"

namespace hpclaunch::ssh {
namespace {

constexpr std::array<std::pair<int, std::string_view>, 5> method_names{{
    {SSH_AUTH_METHOD_PUBLICKEY, "publickey"},
    {SSH_AUTH_METHOD_INTERACTIVE, "keyboard-interactive"},
    {SSH_AUTH_METHOD_PASSWORD, "password"},
    {SSH_AUTH_METHOD_GSSAPI_MIC, "gssapi-with-mic"},
    {SSH_AUTH_METHOD_HOSTBASED, "hostbased"},
}};

// Reads a `.pub` file, a certificate, or the public half of a private key in OpenSSH's format.
Key read_public_key(const std::string& path) {
  ssh_key key = nullptr;
  ssh_pki_import_pubkey_file(path.c_str(), &key);
  return Key(key);
}

struct KeyFile {
  std::string path;
  /// Null for an old-style private key with no `.pub` file beside it.
  Key public_key;
};

class Login {
 public:
  Login(Session& session, const Config& config, const Prompt& prompt, Passphrases& passphrases,
        Deadline& deadline)
      : session_(session),
        config_(config),
        prompt_(config.is_on("batchmode") ? nullptr : prompt),
        passphrases_(passphrases),
        deadline_(deadline) {
    const std::string tries = config.get("numberofpasswordprompts");
    std::from_chars(tries.data(), tries.data() + tries.size(), tries_);
  }

  void run() {
    if (await([&] { return ssh_userauth_none(raw(), nullptr); }) == SSH_AUTH_SUCCESS) return;
    plan_keys();
    plan_questions();
    while (const Attempt attempt = next_attempt()) {
      const int status = attempt();
      if (status == SSH_AUTH_SUCCESS) return;
      if (status == SSH_AUTH_PARTIAL) has_partial_success_ = true;
      // An agent that ran out of time looks like one that declined.
      if (deadline_.passed()) throw Failure(deadline_.reason() + " while logging in");
    }
    throw Refusal(explain_denial());
  }

 private:
  /// Returns an `SSH_AUTH_` code.
  using Attempt = std::function<int()>;

  [[nodiscard]] ssh_session raw() const { return session_.get(); }
  [[nodiscard]] bool is_offered(int methods) const {
    return (ssh_userauth_list(raw(), nullptr) & methods) != 0;
  }
  int await(const Attempt& call) { return session_.await(call, SSH_AUTH_AGAIN, deadline_); }

  // The next login attempt to make; null when none is left. The server's list of methods is read
  // each time, as it changes after each step of a multi-step login.
  Attempt next_attempt() {
    const std::string preferred = config_.get("preferredauthentications");
    for (const auto& wanted :
         split(preferred.empty() ? "publickey,keyboard-interactive,password" : preferred, ",")) {
      for (const auto& [method, name] : method_names) {
        auto& queue = attempts_[method];
        if (name != wanted || !is_offered(method) || queue.empty()) continue;
        Attempt attempt = std::move(queue.front());
        queue.pop_front();
        return attempt;
      }
    }
    return nullptr;
  }

  void find_key_files() {
    std::vector<std::string> certificate_paths;
    for (const auto& setting : config_.all("certificatefile")) {
      certificate_paths.push_back(config_.expand_path(setting));
    }
    for (const auto& setting : config_.all("identityfile")) {
      if (setting == "none") continue;
      const std::string path = config_.expand_path(setting);
      Key key = read_public_key(path);
      if (!key) key = read_public_key(path + ".pub");
      if (key || access(path.c_str(), F_OK) == 0) files_.push_back({path, std::move(key)});
      certificate_paths.push_back(path + "-cert.pub");
    }
    for (const auto& path : certificate_paths) {
      if (Key certificate = read_public_key(path)) certificates_.push_back(std::move(certificate));
    }
  }

  [[nodiscard]] std::vector<ssh_key> certificates_for(const KeyBlob& key) const {
    std::vector<ssh_key> found;
    for (const auto& certificate : certificates_) {
      if (is_certificate_for(blob_of(certificate.get()), key)) found.push_back(certificate.get());
    }
    return found;
  }

  // Servers allow few tries, so the keys that ssh_config names go before the agent's others.
  void plan_keys() {
    if (!config_.is_on("pubkeyauthentication")) return;
    find_key_files();
    agent_ = std::make_unique<Agent>(config_, deadline_);
    std::vector<KeyBlob> others = agent_->keys();
    std::vector<const KeyFile*> locked;
    for (const auto& file : files_) {
      const KeyBlob key = blob_of(file.public_key.get());
      const auto is_same = [&](const KeyBlob& held) {
        return held == key || is_certificate_for(held, key);
      };
      const bool is_held = std::find(others.begin(), others.end(), key) != others.end();
      for (const auto& held : others) {
        if (is_same(held)) plan_agent_key(held);
      }
      std::erase_if(others, is_same);
      if (is_held) continue;
      if (read_private_key(file.path).needs_passphrase) {
        locked.push_back(&file);
      } else {
        plan_key_file(file);
      }
    }
    for (const auto& held : others) {
      if (!config_.is_on("identitiesonly") || !certificates_for(held).empty()) plan_agent_key(held);
    }
    for (const KeyFile* file : locked) plan_key_file(*file);
  }

  void plan_agent_key(const KeyBlob& key) {
    std::vector<KeyBlob> forms;
    for (ssh_key certificate : certificates_for(key)) forms.push_back(blob_of(certificate));
    forms.push_back(key);
    for (const auto& shown : forms) {
      attempts_[SSH_AUTH_METHOD_PUBLICKEY].emplace_back([this, shown, key] {
        note_tried("ssh-agent");
        return agent_->log_in(session_, shown, key, deadline_);
      });
    }
  }

  void plan_key_file(const KeyFile& file) {
    auto certificates = certificates_for(blob_of(file.public_key.get()));
    certificates.push_back(nullptr);
    for (ssh_key certificate : certificates) {
      attempts_[SSH_AUTH_METHOD_PUBLICKEY].emplace_back(
          [this, &file, certificate] { return try_key_file(file, certificate); });
    }
  }

  int try_key_file(const KeyFile& file, ssh_key certificate) {
    note_tried(certificate != nullptr ? file.path + " with its certificate" : file.path);
    // No passphrase is asked for a key that the server would not take.
    if (ssh_key shown = certificate != nullptr ? certificate : file.public_key.get()) {
      const int status = await([&] { return ssh_userauth_try_publickey(raw(), nullptr, shown); });
      if (status != SSH_AUTH_SUCCESS) return SSH_AUTH_DENIED;
    }
    const Key key = unlock(file.path);
    if (!key) return SSH_AUTH_DENIED;
    if (certificate != nullptr) ssh_pki_copy_cert_to_privkey(certificate, key.get());
    return await([&] { return ssh_userauth_publickey(raw(), nullptr, key.get()); });
  }

  struct PrivateKey {
    Key key;
    bool needs_passphrase = false;
  };

  static PrivateKey read_private_key(const std::string& path, const char* passphrase = nullptr) {
    PrivateKey result;
    // Without a callback, OpenSSL would ask on the terminal by itself.
    const auto decline = [](const char*, char*, size_t, int, int, void* asked) {
      *static_cast<bool*>(asked) = true;
      return SSH_ERROR;
    };
    ssh_key key = nullptr;
    ssh_pki_import_privkey_file(path.c_str(), passphrase, decline, &result.needs_passphrase, &key);
    result.key.reset(key);
    return result;
  }

  Key unlock(const std::string& path) {
    PrivateKey plain = read_private_key(path);
    if (plain.key) return std::move(plain.key);
    if (!plain.needs_passphrase) {
      hints_.push_back(
          fmt::format("libssh cannot use {}: load it into ssh-agent, or {}.", path, try_openssh));
      return nullptr;
    }
    if (const auto known = passphrases_.find(path); known != passphrases_.end()) {
      if (Key key = read_private_key(path, known->second.c_str()).key) return key;
    }
    for (int asked = 0; prompt_ && asked < tries_; ++asked) {
      const std::string passphrase =
          ask(prompt_, fmt::format("Enter passphrase for key '{}': ", path), false, deadline_);
      if (passphrase.empty()) break;
      if (Key key = read_private_key(path, passphrase.c_str()).key) {
        passphrases_[path] = passphrase;
        return key;
      }
    }
    hints_.push_back(fmt::format("{} needs its passphrase{}: load it with ssh-add.", path,
                                 prompt_ ? "" : ", and there is nobody to ask"));
    return nullptr;
  }

  void plan_questions() {
    for (int planned = 0; prompt_ && planned < tries_; ++planned) {
      if (config_.is_on("kbdinteractiveauthentication")) {
        attempts_[SSH_AUTH_METHOD_INTERACTIVE].emplace_back([this] { return try_interactive(); });
      }
      if (config_.is_on("passwordauthentication")) {
        attempts_[SSH_AUTH_METHOD_PASSWORD].emplace_back([this] { return try_password(); });
      }
    }
  }

  [[nodiscard]] std::string account() const {
    return fmt::format("{}@{}", config_.get("user"), config_.get("hostname"));
  }

  int try_password() {
    note_tried("a password");
    const std::string password = ask(prompt_, account() + "'s password: ", false, deadline_);
    return await([&] { return ssh_userauth_password(raw(), nullptr, password.c_str()); });
  }

  int try_interactive() {
    note_tried("keyboard-interactive");
    // The server may send instructions with no question. They are shown with the next question.
    std::string preface;
    while (true) {
      const int status = await([&] { return ssh_userauth_kbdint(raw(), nullptr, nullptr); });
      if (status != SSH_AUTH_INFO) return status;
      for (const char* text :
           {ssh_userauth_kbdint_getname(raw()), ssh_userauth_kbdint_getinstruction(raw())}) {
        if (text != nullptr && *text != '\0') preface += fmt::format("{}\n", text);
      }
      for (int index = 0; index < ssh_userauth_kbdint_getnprompts(raw()); ++index) {
        char echo = 0;
        const char* text = ssh_userauth_kbdint_getprompt(raw(), index, &echo);
        const std::string question = fmt::format("{}({}) {}", std::exchange(preface, {}), account(),
                                                 text == nullptr ? "" : text);
        const std::string answer = ask(prompt_, question, echo != 0, deadline_);
        ssh_userauth_kbdint_setanswer(raw(), index, answer.c_str());
      }
    }
  }

  void note_tried(const std::string& what) {
    if (std::find(tried_.begin(), tried_.end(), what) == tried_.end()) tried_.push_back(what);
  }

  [[nodiscard]] std::string explain_denial() const {
    std::vector<std::string_view> offered;
    for (const auto& [method, name] : method_names) {
      if (is_offered(method)) offered.push_back(name);
    }
    std::string text =
        fmt::format("{}: Permission denied ({}). ", account(), fmt::join(offered, ","));
    text += tried_.empty() ? "There was no key to try."
                           : fmt::format("Tried {}.", fmt::join(tried_, ", "));
    if (has_partial_success_) text += " The server accepted one step, and wants another.";
    for (const auto& hint : hints_) text += "\n" + hint;
    if (hints_.empty() && !has_partial_success_) {
      text += "\nCheck User and IdentityFile in ssh_config, and that the site has your key.";
    }
    if (!prompt_ && is_offered(SSH_AUTH_METHOD_INTERACTIVE | SSH_AUTH_METHOD_PASSWORD)) {
      text += fmt::format(
          "\nThere is nobody to ask for a password or code. Run on a terminal, or "
          "log in once with a ControlMaster and {}.",
          try_openssh);
    }
    if (is_offered(SSH_AUTH_METHOD_GSSAPI_MIC | SSH_AUTH_METHOD_HOSTBASED) ||
        config_.is_on("pkcs11provider")) {
      text += fmt::format("\nFor Kerberos, host-based or smart card logins, {}.", try_openssh);
    }
    return text;
  }

  Session& session_;
  const Config& config_;
  Prompt prompt_;
  Passphrases& passphrases_;
  Deadline& deadline_;
  int tries_ = 0;
  std::unique_ptr<Agent> agent_;
  std::vector<KeyFile> files_;
  std::vector<Key> certificates_;
  std::map<int, std::deque<Attempt>> attempts_;
  std::vector<std::string> tried_;
  std::vector<std::string> hints_;
  bool has_partial_success_ = false;
};

}  // namespace

void authenticate(Session& session, const Config& config, const Prompt& prompt,
                  Passphrases& passphrases, Deadline& deadline) {
  Login(session, config, prompt, passphrases, deadline).run();
}

}  // namespace hpclaunch::ssh
