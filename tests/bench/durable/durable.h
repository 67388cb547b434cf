// 50 clients, in one process, that write to a server which syncs before it confirms.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "mirrorbus/bus.h"
#include "tests/bench/crowd/ready_set.h"
#include "tests/bench/system.h"

namespace mirrorbus::bench {

inline constexpr size_t kWriters = 50;

// Each client keeps some increments of one counter in flight.
class Incrementers {
 public:
  virtual ~Incrementers() = default;
  // Sleeps until there is work, and does it. While `more`, each confirmation brings a new
  // increment.
  virtual void Step(bool more) = 0;
  // As the server has it, once nothing is in flight.
  virtual int64_t ReadCounter() = 0;

  int64_t issued = 0;
  int64_t confirmed = 0;
};

struct DurableSystem {
  // Until the process is killed.
  std::function<void(uint16_t port, const std::string& folder)> serve;
  std::function<std::unique_ptr<Incrementers>(uint16_t port, size_t in_flight)> connect;
};

// A shared map for which the broker is the authority.
DurableSystem OurDurable();
// INCR with `appendfsync always`. Throws Skipped if there is no redis-server.
DurableSystem DurableRedis();
// ZeroMQ alone, with no disk.
DurableSystem BareRouter();

// Runs the server on an empty folder, and then `clients` to its end, each in a process of its own.
void RunAgainst(const DurableSystem& system, const std::function<void(uint16_t port)>& clients);

// Clients of our broker, each with its own connection and its own mirror of the map.
class MapClients {
 public:
  // Returns once each has had a write confirmed.
  explicit MapClients(uint16_t port);

  const SharedMap& map(size_t client) const { return clients_[client].map; }
  // Polls those that have work, after sleeping until one has or the time comes.
  void Step(Clock::time_point until);
  // For a client that wrote outside Step.
  void Poll(size_t client);

 private:
  struct Client {
    Bus bus;
    Mirror mirror;
    SharedMap map;
    Clock::time_point deadline;
  };
  ReadySet ready_;
  std::deque<Client> clients_;
};

// Throws unless it is confirmed.
void CheckConfirmed(const Outcome& outcome);

}  // namespace mirrorbus::bench
