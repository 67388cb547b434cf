// A link of IP packets with a rate, a delay, a queue and random loss, for the kernel's own TCP.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/bench/system.h"
#include "tests/support/descriptor.h"

namespace mirrorbus::bench {

// A TUN device that gives each packet back with its two addresses swapped, so that a connection to
// its far address reaches a server on this host that listens on every address. It adds the device
// to this process's network namespace, which should be a throwaway one.
class PacketLink {
 public:
  // Links that exist together need different numbers, which also seed their losses.
  PacketLink(uint8_t number, uint16_t server_port, uint64_t bytes_per_second,
             Clock::duration round_trip);
  ~PacketLink();

  std::string endpoint() const;
  // The chance that a packet is lost, in each direction.
  void SetLoss(double chance) { loss_ = chance; }
  // With IP and TCP headers, and retransmissions.
  uint64_t bytes_to_clients() const { return bytes_to_clients_; }

 private:
  struct Packet {
    Clock::time_point due;
    std::vector<uint8_t> bytes;
  };
  struct Direction {
    Clock::time_point free_at;
    std::deque<Packet> packets;
  };

  void Run();
  void Accept(std::vector<uint8_t> bytes);

  const uint8_t number_;
  const uint16_t server_port_;
  const uint64_t bytes_per_second_;
  const Clock::duration round_trip_;
  const test::Descriptor device_;
  std::mt19937_64 random_;
  std::array<Direction, 2> directions_;  // To the server, then to the clients.
  std::atomic<double> loss_ = 0;
  std::atomic<uint64_t> bytes_to_clients_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace mirrorbus::bench
