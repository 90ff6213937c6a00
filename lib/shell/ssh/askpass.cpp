#include "shell/ssh/askpass.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "embedded/askpass.hpp"
#include "shell/ssh/messages.hpp"

namespace hpclaunch::ssh {
namespace {

// Opens the FIFO for both reading and writing, so that neither opening nor writing waits for the
// other side.
shell::Descriptor make_fifo(const std::filesystem::path& path) {
  if (mkfifo(path.c_str(), S_IRUSR | S_IWUSR) != 0) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  return shell::Descriptor(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

void write_whole(const shell::Descriptor& file, std::string_view text) {
  if (write(file.get(), text.data(), text.size()) != std::ssize(text)) {
    throw Failure("cannot write in the temporary folder; check TMPDIR");
  }
}

}  // namespace

std::string ask(const Prompt& prompt, const std::string& question, bool echo, Deadline& deadline) {
  const auto start = Deadline::Clock::now();
  const std::optional<std::string> answer = prompt(printable_tail(question), echo);
  deadline.postpone(Deadline::Clock::now() - start);
  if (!answer) throw Refusal(with_output("the login was given up at the question", question));
  return *answer;
}

PrivateFolder::PrivateFolder() {
  // A Unix socket's path holds at most 107 bytes, and ssh adds 17 to the name that it is given.
  constexpr size_t longest_parent = 60;
  const char* preferred = std::getenv("TMPDIR");
  for (const std::string parent : {preferred == nullptr ? "" : preferred, "/tmp"}) {
    if (!parent.starts_with('/') || parent.size() > longest_parent) continue;
    std::string pattern = parent + "/hpclaunch-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) continue;
    path_ = pattern;
    return;
  }
  throw std::system_error(errno, std::generic_category(), "cannot make a folder in TMPDIR or /tmp");
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Askpass::Askpass(Prompt prompt) : prompt_(std::move(prompt)) {
  if (!prompt_) return;
  folder_ = std::make_unique<PrivateFolder>();
  questions_ = make_fifo(folder_->path() / "questions");
  answers_ = make_fifo(folder_->path() / "answers");
  const auto program = folder_->path() / "askpass";
  write_whole(shell::Descriptor(open(program.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU)),
              embedded::askpass);
}

std::vector<std::string> Askpass::environment() const {
  std::vector<std::string> entries{
      "SSH_ASKPASS_REQUIRE=force",
      "SSH_ASKPASS=" + (folder_ ? (folder_->path() / "askpass").string() : "false")};
  // Before version 8.4, ssh uses the program only where there is a display.
  if (folder_ && std::getenv("DISPLAY") == nullptr) entries.emplace_back("DISPLAY=none");
  return entries;
}

void Askpass::serve(Deadline& deadline) {
  questions_.read_available(question_);
  if (!question_.ends_with('\0')) return;
  const std::string answer = ask(prompt_, std::exchange(question_, {}), false, deadline);
  write_whole(answers_, answer.substr(0, answer.find('\n')) + "\n");
}

}  // namespace hpclaunch::ssh
