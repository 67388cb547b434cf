#include "bindings/cli/io/events.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace mirrorbus::cli {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<bool> reload_requested = false;
// The handler writes here, so that a signal just before poll() is not missed.
int signal_pipe[2] = {-1, -1};

void OnSignal(int signal) {
  const int saved_errno = errno;
  if (!(signal == SIGHUP ? reload_requested : stop_requested).exchange(true)) {
    [[maybe_unused]] const ssize_t written = write(signal_pipe[1], "", 1);
  }
  errno = saved_errno;
}

bool Wait(pollfd file, int bus_fd, Clock::time_point deadline) {
  const Clock::time_point now = Clock::now();
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp(deadline, now, now + std::chrono::hours(1)) - now);
  pollfd files[] = {
      file, {.fd = signal_pipe[0], .events = POLLIN}, {.fd = bus_fd, .events = POLLIN}};
  if (poll(files, std::size(files), static_cast<int>(wait.count())) <= 0) return false;
  if (files[1].revents != 0) {
    char byte = 0;
    [[maybe_unused]] const ssize_t taken = read(signal_pipe[0], &byte, 1);
  }
  return files[0].revents != 0;
}

}  // namespace

absl::Status CatchSignals() {
  if (pipe(signal_pipe) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  struct sigaction action = {};
  action.sa_handler = OnSignal;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
  sigaction(SIGXFSZ, &action, nullptr);
  return absl::OkStatus();
}

bool StopRequested() { return stop_requested; }

void CatchReloadSignal() {
  struct sigaction action = {};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGHUP, &action, nullptr);
}

bool TakeReloadRequest() { return reload_requested.exchange(false); }

bool WaitFor(pollfd file, Clock::time_point deadline) { return Wait(file, -1, deadline); }

bool PollBus(Bus& bus, Clock::time_point deadline, pollfd file) {
  const bool ready = Wait(file, bus.fd(), std::min(deadline, bus.NextDeadline()));
  bus.Poll();
  return ready;
}

}  // namespace mirrorbus::cli
