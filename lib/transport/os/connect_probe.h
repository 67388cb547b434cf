// Finds out why a connection cannot be opened. ZeroMQ reports that it failed, but not the errno.
#pragma once

#include <optional>
#include <string>

#include "lib/transport/os/poller.h"

namespace mirrorbus::transport {

// A plain connect() that sends nothing. It is an auxiliary descriptor of the poller.
class ConnectProbe {
 public:
  // `address` is ipc://PATH, or tcp://HOST:PORT with a numeric host.
  ConnectProbe(const std::string& address, const Poller& poller);
  ConnectProbe(const ConnectProbe&) = delete;
  ConnectProbe& operator=(const ConnectProbe&) = delete;
  ~ConnectProbe();

  // The errno, or 0 if it connected. Nothing while it is under way. Drop the probe once it has one.
  std::optional<int> result();

 private:
  const Poller& poller_;
  int fd_ = -1;
  std::optional<int> result_;
};

}  // namespace mirrorbus::transport
