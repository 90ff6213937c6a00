// Preloaded into the tests' sshd, so that it needs no system user and reads no real home folder:
// gives the current user another home and login shell, and points PAM at a private folder.
// It is also a PAM module that asks for a one-time code.
#include <dlfcn.h>
#include <pwd.h>
#include <shadow.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace {

// The little of PAM's interface that is used here, to spare its development package.
constexpr int pam_conversation_item = 5;
constexpr int pam_prompt_with_echo = 2;
constexpr int pam_denied = 7;
struct PamMessage {
  int style;
  const char* text;
};
struct PamResponse {
  char* text;
  int unused;
};
struct PamConversation {
  int (*converse)(int, const PamMessage**, PamResponse**, void*);
  void* data;
};

}  // namespace

extern "C" {

passwd* getpwnam(const char* name) {
  passwd* entry = reinterpret_cast<decltype(&getpwnam)>(dlsym(RTLD_NEXT, "getpwnam"))(name);
  if (entry != nullptr && entry->pw_uid == getuid()) {
    entry->pw_dir = std::getenv("TEST_SSHD_HOME");
    entry->pw_shell = std::getenv("TEST_SSHD_SHELL");
  }
  return entry;
}

int getpwuid_r(uid_t uid, passwd* resultbuf, char* buffer, size_t buflen, passwd** result) {
  const int error = reinterpret_cast<decltype(&getpwuid_r)>(dlsym(RTLD_NEXT, "getpwuid_r"))(
      uid, resultbuf, buffer, buflen, result);
  resultbuf->pw_dir = std::getenv("TEST_SSHD_HOME");
  return error;
}

// The real account may be locked or expired.
spwd* getspnam(const char* /*name*/) { return nullptr; }

int pam_start(const char* /*service*/, const char* user, const void* conversation, void** handle) {
  using Start = int (*)(const char*, const char*, const void*, const char*, void**);
  return reinterpret_cast<Start>(dlsym(RTLD_NEXT, "pam_start_confdir"))(
      "pam", user, conversation, std::getenv("TEST_SSHD_HOME"), handle);
}

int pam_sm_authenticate(void* handle, int /*flags*/, int /*count*/, const char** /*arguments*/) {
  using GetItem = int (*)(void*, int, const PamConversation**);
  const PamConversation* conversation = nullptr;
  reinterpret_cast<GetItem>(dlsym(RTLD_DEFAULT, "pam_get_item"))(handle, pam_conversation_item,
                                                                 &conversation);
  const PamMessage question{pam_prompt_with_echo, "Code: "};
  const PamMessage* questions = &question;
  PamResponse* answer = nullptr;
  if (conversation->converse(1, &questions, &answer, conversation->data) != 0) return pam_denied;
  return std::strcmp(answer->text, "123456") == 0 ? 0 : pam_denied;
}

int pam_sm_setcred(void* /*handle*/, int /*flags*/, int /*count*/, const char** /*arguments*/) {
  return 0;
}
}
