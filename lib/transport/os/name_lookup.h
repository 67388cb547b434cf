// Turning a host name into addresses, with no thread of the caller's or of ZeroMQ's held up.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/transport/os/poller.h"

namespace mirrorbus::transport {

// The host as an endpoint spells it, "10.0.0.1" or "[::1]". Nothing if it is a name.
std::optional<std::string> NumericHost(const std::string& host);

// One question to the system's resolver, on a thread of its own. The resolver cannot be
// interrupted, so nothing ever waits for that thread, not even the end of the program.
class NameLookup {
 public:
  // Numeric hosts. IPv4 and IPv6 take turns, and IPv4 starts.
  using Result = absl::StatusOr<std::vector<std::string>>;
  // Addresses beyond this many are left out.
  static constexpr size_t kMostAddresses = 32;

  // The answer makes an auxiliary descriptor of `poller` ready.
  NameLookup(const std::string& name, const Poller& poller);
  NameLookup(const NameLookup&) = delete;
  NameLookup& operator=(const NameLookup&) = delete;
  ~NameLookup();

  // Nothing until the resolver has answered.
  std::optional<Result> result() const;

 private:
  struct Shared;

  const Poller& poller_;
  const std::shared_ptr<Shared> shared_;
};

}  // namespace mirrorbus::transport
