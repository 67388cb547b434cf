// The durable workloads on mirrorbus.
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "mirrorbus/broker.h"
#include "tests/bench/durable/durable.h"
#include "tests/bench/roles/roles.h"
#include "tests/bench/systems/ours.h"
#include "tests/support/loopback.h"

namespace mirrorbus::bench {
namespace {

class MapIncrementers final : public Incrementers {
 public:
  MapIncrementers(uint16_t port, size_t in_flight) : clients_(port) {
    for (size_t client = 0; client < kWriters; ++client) {
      for (size_t i = 0; i < in_flight; ++i) Issue(client);
      clients_.Poll(client);
    }
  }

  void Step(bool more) override {
    more_ = more;
    clients_.Step(Clock::now() + kCheckEvery);
  }

  int64_t ReadCounter() override {
    int64_t counter = -1;
    Check(clients_.map(0).Increment("counter", 0, [&counter](const Outcome& outcome) {
      CheckConfirmed(outcome);
      counter = std::get<int64_t>(outcome.result.value());
    }));
    for (clients_.Poll(0); counter < 0;) Step(false);
    return counter;
  }

 private:
  void Issue(size_t client) {
    ++issued;
    Check(clients_.map(client).Increment("counter", 1, [this, client](const Outcome& outcome) {
      CheckConfirmed(outcome);
      ++confirmed;
      if (more_) Issue(client);
    }));
  }

  MapClients clients_;
  bool more_ = true;
};

}  // namespace

void CheckConfirmed(const Outcome& outcome) {
  if (outcome.fate != Fate::kConfirmed) throw std::runtime_error(outcome.reason.ToString());
}

MapClients::MapClients(uint16_t port) {
  size_t joined = 0;
  for (size_t i = 0; i < kWriters; ++i) {
    Bus bus = Bus::ViaBroker(test::TcpEndpoint(port), {.linger = {}}).value();
    Mirror mirror = bus.Subscribe<>("writes", {.maps = true}).value();
    SharedMap map = mirror.Map("map").value();
    Check(map.Increment("clients", 1, [&joined](const Outcome& outcome) {
      CheckConfirmed(outcome);
      ++joined;
    }));
    ready_.Add(bus.fd(), i);
    clients_.push_back({std::move(bus), std::move(mirror), std::move(map)});
  }
  while (joined < kWriters) Step(Clock::now() + kCheckEvery);
}

void MapClients::Poll(size_t client) {
  clients_[client].bus.Poll();
  clients_[client].deadline = clients_[client].bus.NextDeadline();
}

void MapClients::Step(Clock::time_point until) {
  const Clock::time_point now = Clock::now();
  for (size_t i = 0; i < kWriters; ++i) {
    if (clients_[i].deadline <= now) Poll(i);
    until = std::min(until, clients_[i].deadline);
  }
  ready_.Wait(std::chrono::ceil<std::chrono::milliseconds>(std::max(until, now) - now),
              [this](size_t i) { Poll(i); });
}

DurableSystem OurDurable() {
  return {[](uint16_t port, const std::string& folder) {
            const Broker broker =
                Broker::Start({.listen = {test::TcpEndpoint(port)}, .data = folder}).value();
            while (true) pause();
          },
          [](uint16_t port, size_t in_flight) {
            return std::make_unique<MapIncrementers>(port, in_flight);
          }};
}

}  // namespace mirrorbus::bench
