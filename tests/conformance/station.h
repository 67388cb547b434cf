// A bus whose messages and clock are moved by hand.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lib/client/access.h"
#include "tests/support/unpacked_envelope.h"

namespace mirrorbus::conformance {

struct Letter {
  std::string route;
  fb::EnvelopeT envelope;
  std::string piece;
};

struct StationOptions {
  bool via_broker = false;
  // Every random number that the bus draws, so that epochs and salts do not depend on their order.
  uint64_t random = 0;
  Duration tick = std::chrono::milliseconds(5);  // The time that passes before each Poll.
  Duration timeout = BusOptions().timeout;
};

class Station {
 public:
  explicit Station(const StationOptions& options)
      : Station(std::make_unique<Wires>(options.random), options) {}
  explicit Station(uint64_t seed) : Station(StationOptions{.random = seed * 0x9E3779B97F4A7C15}) {}

  Bus& bus() { return bus_; }

  void Deliver(const Letter& letter) {
    wires_.route = letter.route;
    wires_.envelope = wire::Body::Copy(wire::EnvelopeWriter().Write(letter.envelope));
    wires_.piece = wire::Body::Own({letter.piece.begin(), letter.piece.end()});
    wires_.readable = true;
    Run();
  }
  void Disconnect() {
    wires_.disconnected = true;
    Run();
  }
  // Lets a little time pass: enough for the bus to look for events, and for no timeout.
  void Run() {
    for (int i = 0; i < 3; ++i) {
      wires_.now += tick_;
      bus_.Poll();
    }
  }
  void Wait(Duration time) { wires_.now += time; }
  std::vector<Letter> TakeSent() { return std::exchange(wires_.sent, {}); }

 private:
  struct Wires final : transport::Network {
    explicit Wires(uint64_t seed) : chance(seed) {}

    bool Send(const wire::Message& message) override {
      Letter& letter = sent.emplace_back();
      letter.route = message.route;
      letter.piece.assign(message.piece.bytes.begin(), message.piece.bytes.end());
      letter.envelope = test::UnpackedEnvelope(message);
      return true;
    }
    bool Receive(wire::Message& message) override {
      message = {.route = route, .envelope = envelope.bytes, .piece = piece};
      return std::exchange(readable, false);
    }
    bool Readable() override { return readable; }
    transport::Events Wait(wire::Time) override {
      return {.disconnected = std::exchange(disconnected, false)};
    }
    wire::Time Now() override { return now; }
    int64_t WallMicros() override { return 1'700'000'000'000'000; }
    uint64_t Random() override { return chance; }
    absl::Status Open(transport::Role) override { return absl::OkStatus(); }
    void Reconnect() override {}
    void Subscribe(std::string_view, bool) override {}
    void Wake() override {}
    int fd() const override { return -1; }
    std::string endpoint() const override { return "by hand"; }

    uint64_t chance;
    wire::Time now = wire::Time() + std::chrono::hours(1);
    std::vector<Letter> sent;
    std::string route;
    wire::Body envelope;
    wire::Body piece;
    bool readable = false;
    bool disconnected = false;
  };

  Station(std::unique_ptr<Wires> wires, const StationOptions& options)
      : tick_(options.tick),
        wires_(*wires),
        bus_(detail::Access::OnNetwork(std::move(wires), options.via_broker,
                                       {.timeout = options.timeout, .linger = {}})
                 .value()) {}

  Duration tick_;
  Wires& wires_;
  Bus bus_;
};

}  // namespace mirrorbus::conformance
