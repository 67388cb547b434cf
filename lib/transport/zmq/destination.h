// One endpoint of a list: its addresses, and the attempts to reach them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/transport/endpoint.h"
#include "lib/transport/os/name_lookup.h"
#include "lib/transport/zmq/attempt.h"

namespace mirrorbus::transport {

class Destination {
 public:
  // The endpoint has passed CheckConnectable.
  Destination(std::string endpoint, const SocketSetup& setup);

  const std::string& endpoint() const { return endpoint_; }

  // Starts the look-up and the attempts that are due, and returns when to call it again.
  wire::Time Advance(wire::Time now);
  // Takes a look-up's answer. Call it whenever an auxiliary descriptor is ready.
  void ReadLookup(wire::Time now);
  // Opens a spare connection beside each that hangs, which may be dead and not merely slow.
  void RenewSpares(wire::Time now);
  // Ends every attempt but `kept`. The addresses stay known, in case the resolver fails later.
  void Stop(const Attempt* kept);

  std::vector<std::shared_ptr<Attempt>> attempts() const;
  // Whether Advance has been called since Stop.
  bool active() const { return begun_.has_value(); }
  // Whether the name is unknown, or no address can be reached.
  bool failed() const;
  // When the next endpoint should be tried too. Only while it is active.
  wire::Time TryNextAt() const;
  // Why no attempt is up.
  std::string cause() const;
  // Why the last socket could not be made.
  const absl::Status& socket_error() const { return socket_error_; }

 private:
  struct Address {
    std::string host;  // Empty unless a look-up gave it.
    std::string address;
    std::shared_ptr<Attempt> attempt;
    std::shared_ptr<Attempt> spare;
  };

  void SetHosts(const std::vector<std::string>& hosts, wire::Time now);
  std::shared_ptr<Attempt> StartAttempt(const Address& address, wire::Time now);

  const std::string endpoint_;
  const SocketSetup setup_;
  std::optional<TcpParts> named_;  // Only if the host is a name.
  std::unique_ptr<NameLookup> lookup_;
  std::string lookup_error_;
  wire::Time next_lookup_;
  std::vector<Address> addresses_;
  std::optional<wire::Time> begun_;
  wire::Time next_address_;
  absl::Status socket_error_;
};

}  // namespace mirrorbus::transport
