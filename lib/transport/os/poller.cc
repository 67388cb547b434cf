#include "lib/transport/os/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace mirrorbus::transport {
namespace {

enum Tag : uint32_t { kMain, kAuxiliary, kWake };

void Watch(int epoll, int fd, Tag tag) {
  epoll_event event{.events = EPOLLIN, .data = {.u32 = tag}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Poller>> Poller::Make() {
  auto poller = std::make_unique<Poller>(epoll_create1(EPOLL_CLOEXEC),
                                         eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (poller->epoll_ < 0 || poller->wake_ < 0)
    return absl::ErrnoToStatus(errno, "cannot make a poller");
  Watch(poller->epoll_, poller->wake_, kWake);
  return poller;
}

Poller::~Poller() {
  parent_only_.reset();
  close(epoll_);
  close(wake_);
}

void Poller::Add(int fd, bool auxiliary) const {
  Watch(epoll_, fd, auxiliary ? kAuxiliary : kMain);
}

void Poller::Remove(int fd) const { epoll_ctl(epoll_, EPOLL_CTL_DEL, fd, nullptr); }

Poller::Ready Poller::Wait(wire::Time until) const {
  const wire::Time now = std::chrono::steady_clock::now();
  const auto wait = std::clamp<wire::Time>(until, now, now + std::chrono::hours(1)) - now;
  std::array<epoll_event, 8> events;
  const int count = epoll_wait(epoll_, events.data(), events.size(),
                               std::chrono::ceil<std::chrono::milliseconds>(wait).count());
  Ready ready{.interrupted = count < 0, .idle = count == 0};
  for (int i = 0; i < count; ++i) {
    ready.auxiliary |= events[i].data.u32 == kAuxiliary;
    eventfd_t wakes = 0;
    if (events[i].data.u32 == kWake) ready.woken = eventfd_read(wake_, &wakes) == 0;
  }
  return ready;
}

void Poller::Wake() const { eventfd_write(wake_, 1); }

}  // namespace mirrorbus::transport
