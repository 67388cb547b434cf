// Waiting on many descriptors at a cost that follows those that are ready.
#pragma once

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "tests/support/descriptor.h"

namespace mirrorbus::bench {

class ReadySet {
 public:
  void Add(int fd, size_t index) {
    epoll_event event = {.events = EPOLLIN, .data = {.u64 = index}};
    test::Checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
  }

  // Calls `visit` with the index of each readable descriptor.
  template <class Visit>
  void Wait(std::chrono::milliseconds timeout, Visit visit) {
    const int count = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()),
                                 std::max(static_cast<int>(timeout.count()), 0));
    for (int i = 0; i < count; ++i) visit(size_t{events_[i].data.u64});
  }

 private:
  test::Descriptor epoll_{test::Checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  std::array<epoll_event, 256> events_{};
};

}  // namespace mirrorbus::bench
