// Waits on several descriptors through one, and can be woken from another thread.
#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "lib/transport/os/fork.h"
#include "lib/wire/message.h"

namespace mirrorbus::transport {

class Poller {
 public:
  struct Ready {
    bool woken = false;
    bool interrupted = false;
    bool idle = false;       // No descriptor is ready.
    bool auxiliary = false;  // An auxiliary descriptor (a monitor, timer or probe) is ready.
  };

  static absl::StatusOr<std::unique_ptr<Poller>> Make();
  Poller(int epoll, int wake) : epoll_(epoll), wake_(wake) {}
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  int fd() const { return epoll_; }
  void Add(int fd, bool auxiliary) const;
  void Remove(int fd) const;
  Ready Wait(wire::Time until) const;
  void Wake() const;

 private:
  int epoll_;
  int wake_;
  // A child's copy would keep it in any poller that watches it, after it has been closed here.
  std::optional<ParentOnlyDescriptor> parent_only_{epoll_};
};

}  // namespace mirrorbus::transport
