// All that a bus needs from outside: a socket, clocks and chance. A simulator can stand in for it.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/transport/security.h"
#include "lib/wire/message.h"

namespace mirrorbus::transport {

enum class Role { kBrokerClient, kDirectPublisher, kDirectSubscriber };

struct Events {
  bool woken = false;
  bool interrupted = false;   // By a signal.
  bool idle = false;          // The time passed with no message and no event.
  bool disconnected = false;  // From the one peer of a socket that connects.
  absl::Status failure;       // The peer is of the wrong kind, or the keys do not fit.
};

class Network : public wire::MessageSink {
 public:
  // Monotonic time that goes on while the machine sleeps, so that the age of a state stays true.
  virtual wire::Time Now() = 0;
  // Converts a time from Now, for a caller that waits by the steady clock.
  virtual wire::Time OnSteadyClock(wire::Time time) { return time; }
  virtual int64_t WallMicros() = 0;
  virtual uint64_t Random() = 0;

  virtual absl::Status Open(Role role) = 0;
  // Drops the connection and what is queued on it, and tries the next endpoint. A bound network
  // does nothing.
  virtual void Reconnect() = 0;
  // Says that nothing has come for `timeout`; say it again after each further `timeout`. True if it
  // has reconnected. It leaves a handshake alone, and gives a new connection longer for its first
  // answer; if it then drops that one, Events::disconnected says so.
  virtual bool ReportSilence(std::chrono::nanoseconds /*timeout*/) {
    Reconnect();
    return true;
  }
  // Says why the present endpoint answers but will not serve. An empty cause takes that back.
  virtual void ReportRefusal(std::string_view /*cause*/) {}
  virtual size_t endpoint_count() const { return 1; }
  // True until a handshake has ended. What is sent meanwhile may be lost.
  virtual bool connecting() const { return false; }
  // Why no peer is heard, as "ENDPOINT: CAUSE" for each endpoint that is being tried.
  virtual absl::Status obstacle() const { return absl::OkStatus(); }
  // Whether the obstacle is more than the time that connecting takes.
  virtual bool troubled() const { return false; }
  // Whether it was made by a parent of this forked process. It then does nothing, and Wait gives
  // that failure.
  virtual bool inherited() const { return false; }
  // For a direct subscriber. Each prefix is counted, and survives Reconnect.
  virtual void Subscribe(std::string_view prefix, bool on) = 0;

  // The route and the envelope are valid until the next call. A direct publisher gets a message
  // with no envelope for each new subscription.
  virtual bool Receive(wire::Message& message) = 0;
  // True if a message waits. It may be false for one that `fd` signals.
  virtual bool Readable() = 0;
  // Returns by `until`, or earlier if there is a message or an event.
  virtual Events Wait(wire::Time until) = 0;
  // Safe from any thread.
  virtual void Wake() = 0;

  virtual int fd() const = 0;
  virtual std::string endpoint() const = 0;
};

}  // namespace mirrorbus::transport
