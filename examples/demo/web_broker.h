// The broker as the `mirrorbus` program, which has the inspector.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace demo {

class WebBroker {
 public:
  WebBroker() : log_(memfd_create("broker", MFD_CLOEXEC)) {
    if (log_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  }
  WebBroker(const WebBroker&) = delete;
  WebBroker& operator=(const WebBroker&) = delete;
  ~WebBroker() { close(log_); }

  // Turns this process into the broker, on free ports.
  void Exec() const {
    const std::string program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("mirrorbus");
    const int terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    setsid();  // Ctrl-C is for the parent to handle.
    dup2(log_, STDERR_FILENO);
    execl(program.c_str(), "mirrorbus", "broker", "--memory", "--listen", "tcp://127.0.0.1:*",
          "--http", "127.0.0.1:*", nullptr);
    const int cause = errno;
    dup2(terminal, STDERR_FILENO);
    throw std::system_error(cause, std::generic_category(), program);
  }

  // These are empty until the broker has said.
  std::string endpoint() const { return After("listening on "); }
  std::string inspector() const { return After("inspector at "); }

 private:
  std::string After(std::string_view words) const {
    std::array<char, 4096> buffer;
    const ssize_t size = pread(log_, buffer.data(), buffer.size(), 0);
    const std::string_view log(buffer.data(), size > 0 ? size : 0);
    const size_t start = log.find(words);
    const size_t end = log.find('\n', start);
    if (end == std::string_view::npos) return "";
    return std::string(log.substr(start + words.size(), end - start - words.size()));
  }

  int log_;
};

}  // namespace demo
