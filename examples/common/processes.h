// Running functions as processes of their own, with memory that they all share.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <system_error>

namespace examples {

// Runs a function in a child process, which exits 1 if it throws. The child dies with this object,
// and with its parent. Only a process with no threads, so with no Bus or Broker, may make one.
class Process {
 public:
  explicit Process(const std::function<void()>& body) {
    const pid_t parent = getpid();
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pid_ == 0) _exit(RunChild(parent, body));
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (status_) return;
    Signal(SIGKILL);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  pid_t pid() const { return pid_; }
  void Signal(int signal) const {
    if (!status_) kill(pid_, signal);
  }
  bool Ended() {
    int status = 0;
    if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
    return status_.has_value();
  }
  bool Failed() { return Ended() && status_ != 0; }

 private:
  static int RunChild(pid_t parent, const std::function<void()>& body) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) return 1;
    std::signal(SIGINT, SIG_IGN);  // Ctrl-C is for the parent to handle.
    std::signal(SIGTERM, SIG_DFL);
    try {
      body();
      return 0;
    } catch (const std::exception& error) {
      std::fprintf(stderr, "process %d: %s\n", getpid(), error.what());
      return 1;
    }
  }

  pid_t pid_ = 0;
  std::optional<int> status_;
};

// Objects that every Process started later shares with this one. They must hold no pointers.
template <class T>
class Shared {
 public:
  explicit Shared(size_t count = 1) {
    void* memory =
        mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
    objects_ = {static_cast<T*>(memory), count};
    std::uninitialized_value_construct(objects_.begin(), objects_.end());
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(objects_.data(), objects_.size_bytes()); }

  T& operator*() const { return objects_.front(); }
  T* operator->() const { return objects_.data(); }
  std::span<T> all() const { return objects_; }

 private:
  std::span<T> objects_;
};

}  // namespace examples
