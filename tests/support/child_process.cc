#include "tests/support/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <stdexcept>

namespace mirrorbus::test {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    Checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    read_end = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
  }
  Descriptor read_end;
  Descriptor write_end;
};

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& s) { return s.data(); });
  return pointers;
}

void InheritEnvironment(std::vector<std::string>& environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('=') + 1);
    const auto overrides = [name](const std::string& set) { return set.starts_with(name); };
    if (std::ranges::none_of(environment, overrides)) environment.emplace_back(text);
  }
}

pid_t Spawn(std::vector<std::string>& command, std::vector<std::string>& environment,
            const std::array<int, 3>& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < 3; ++fd) posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);

  // Ignored and blocked signals are inherited, and the child should start as from a fresh shell.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  for (const int signal : {SIGPIPE, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.at(0).c_str(), &actions, &attributes,
                                 Pointers(command).data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
  return pid;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> environment)
    : stop_(Checked(eventfd(0, EFD_CLOEXEC), "eventfd")) {
  std::signal(SIGPIPE, SIG_IGN);  // Writing to a dead child must not end the test.
  const std::string state_home = "XDG_STATE_HOME=";
  if (std::ranges::none_of(environment,
                           [&](const auto& set) { return set.starts_with(state_home); }))
    environment.push_back(state_home + state_home_.path());
  InheritEnvironment(environment);
  Pipe input;
  Pipe output;
  Pipe errors;
  pid_ = Spawn(command, environment,
               {input.read_end.get(), output.write_end.get(), errors.write_end.get()});
  input_ = std::move(input.write_end);
  output_.pipe = std::move(output.read_end);
  errors_.pipe = std::move(errors.read_end);
  collector_ = std::thread([this] { Collect(); });
}

ChildProcess::~ChildProcess() {
  Signal(SIGKILL);
  while (!exit_code_ && waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  eventfd_write(stop_.get(), 1);  // A grandchild may still hold the pipes open.
  collector_.join();
}

void ChildProcess::Collect() {
  const std::array<Stream*, 2> streams = {&output_, &errors_};
  std::array<pollfd, 3> watched = {
      {{output_.pipe.get(), POLLIN}, {errors_.pipe.get(), POLLIN}, {stop_.get(), POLLIN}}};
  std::array<char, 1 << 16> buffer{};
  while (watched[2].revents == 0) {
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (watched[i].revents == 0) continue;
      const ssize_t size = read(watched[i].fd, buffer.data(), buffer.size());
      const std::lock_guard lock(mutex_);
      if (size > 0) {
        streams[i]->text.append(buffer.data(), size);
      } else if (size == 0 || errno != EINTR) {
        streams[i]->ended = true;
        watched[i].fd = -1;
      }
      arrived_.notify_all();
    }
  }
}

bool ChildProcess::Write(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(input_.get(), text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(written);
  }
  return true;
}

std::optional<std::string> ChildProcess::NextLine(Stream& stream, Timeout timeout) {
  std::unique_lock lock(mutex_);
  size_t end = std::string::npos;
  const auto ready = [&] {
    end = stream.text.find('\n', stream.consumed);
    return end != std::string::npos || stream.ended;
  };
  if (!ready() && timeout > Timeout::zero()) arrived_.wait_for(lock, timeout, ready);
  if (end == std::string::npos) return std::nullopt;
  const size_t start = std::exchange(stream.consumed, end + 1);
  return stream.text.substr(start, end - start);
}

std::optional<std::string> ChildProcess::ReadLine(Timeout timeout) {
  return NextLine(output_, timeout);
}

std::optional<std::string> ChildProcess::ReadErrorLine(Timeout timeout) {
  return NextLine(errors_, timeout);
}

std::string ChildProcess::output() const {
  const std::lock_guard lock(mutex_);
  return output_.text;
}

std::string ChildProcess::errors() const {
  const std::lock_guard lock(mutex_);
  return errors_.text;
}

void ChildProcess::Signal(int signal) {
  if (!exit_code_) kill(pid_, signal);  // Once reaped, the id may be another process's.
}

void ChildProcess::Pause() {
  Signal(SIGSTOP);
  siginfo_t info{};
  while (!exit_code_ && waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT) < 0 &&
         errno == EINTR) {
  }
}

void ChildProcess::Resume() { Signal(SIGCONT); }

void ChildProcess::Kill() {
  Signal(SIGKILL);
  if (!Wait()) throw std::runtime_error("a child process outlived SIGKILL");
}

bool ChildProcess::Reap() {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return exit_code_.has_value();
}

std::optional<int> ChildProcess::Wait(Timeout timeout) {
  if (!WaitFor([this] { return Reap(); }, timeout)) return std::nullopt;
  std::unique_lock lock(mutex_);
  arrived_.wait_for(lock, kPatience, [this] { return output_.ended && errors_.ended; });
  return exit_code_;
}

size_t ChildProcess::ResidentBytes() const { return test::ResidentBytes(pid_); }

size_t ResidentBytes(pid_t pid) {
  const std::string path = "/proc/" + std::to_string(pid) + "/statm";
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  if (!(std::ifstream(path) >> mapped_pages >> resident_pages)) {
    throw std::runtime_error("cannot read " + path);
  }
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace mirrorbus::test
