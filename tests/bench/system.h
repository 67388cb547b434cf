// What a replication system must offer to be measured. Failures are exceptions, which end the run.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "tests/bench/swarm.h"

namespace mirrorbus::bench {

using Clock = std::chrono::steady_clock;

// Relayed means through our broker, or through a peer's proxy.
enum class Wiring { kDirect, kRelayed };

// The publisher's side. It starts by publishing the swarm as it stands.
class Source {
 public:
  virtual ~Source() = default;
  // Publishes what the swarm's last step changed.
  virtual void Publish() = 0;
  // Sleeps until there is work, `wake_fd` is readable or the timeout passes, and does the work.
  virtual void Serve(int wake_fd, std::chrono::milliseconds timeout) = 0;
  // Whether a subscriber that started now could be served at once.
  virtual bool Ready() const { return true; }
};

// A subscriber's side.
class Sink {
 public:
  // Called after each message or frame that brings it to a tick, with that message's size.
  using OnTick = std::function<void(uint64_t tick, uint64_t bytes)>;

  virtual ~Sink() = default;
  // Sleeps until there is work or the timeout passes, and does the work.
  virtual void Poll(std::chrono::milliseconds timeout) = 0;
  // Compares what it holds with the publisher's entities, one by one.
  virtual bool Holds(std::span<const Entity> entities) const = 0;
};

struct Endpoints {
  std::string publisher;
  std::string subscribers;  // The same one, unless a relay has two sides.
};

struct System {
  bool relay_has_two_sides = false;
  std::function<void(const Endpoints&)> run_relay;  // Until the process is killed.
  std::function<std::unique_ptr<Source>(const std::string& endpoint, Wiring, const Swarm&)> publish;
  std::function<std::unique_ptr<Sink>(const std::string& endpoint, Wiring, Sink::OnTick)> subscribe;
};

// How a program hands mirrorbus a tick of the swarm.
enum class Writing {
  kEditEach,
  kEdit,  // One call for each entity that moved.
  kEditByKey,
  kPutAll,      // One call for every entity, as from a world that does not track its changes.
  kReplaceAll,  // The same in one pass, which also finds the removals.
};

// mirrorbus, through its public API and with its default settings.
System Ours();
System OursWriting(Writing writing);
// Its subscriber has a listener that reads every change.
System OursListening();
System OursQuantised();
// PUB/SUB with one FlatBuffers table for each changed entity, applied to a hash map.
System HandRolled();
// An opaque message of this size for each tick, and no state.
System Raw(size_t message_bytes);

}  // namespace mirrorbus::bench
