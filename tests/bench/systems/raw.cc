// The floor: ZeroMQ moving bytes that mean nothing, but for the tick's number at their start.
#include <algorithm>
#include <cstring>

#include "tests/bench/systems/pub_sub.h"

namespace mirrorbus::bench {
namespace {

class RawSource : public PubSubSource {
 public:
  RawSource(const std::string& endpoint, Wiring wiring, const Swarm& swarm, size_t message_bytes)
      : PubSubSource(endpoint, wiring),
        swarm_(swarm),
        body_(std::max(message_bytes, sizeof(Channel) + sizeof(uint64_t)) - sizeof(Channel)) {}

  void Publish() override { SendTick(kTickChannel); }

 private:
  void Welcome(Channel channel) override { SendTick(channel); }

  void SendTick(Channel channel) {
    const uint64_t tick = swarm_.tick();
    std::memcpy(body_.data(), &tick, sizeof tick);
    Send(channel, body_);
  }

  const Swarm& swarm_;
  std::vector<uint8_t> body_;
};

class RawSink : public PubSubSink {
 public:
  RawSink(const std::string& endpoint, OnTick on_tick)
      : PubSubSink(endpoint), on_tick_(std::move(on_tick)) {}

  bool Holds(std::span<const Entity>) const override { return true; }  // It keeps no state.

 private:
  void Receive(std::span<const uint8_t> body) override {
    uint64_t tick = 0;
    std::memcpy(&tick, body.data(), sizeof tick);
    on_tick_(tick, sizeof(Channel) + body.size());
  }

  OnTick on_tick_;
};

}  // namespace

System Raw(size_t message_bytes) {
  return {.relay_has_two_sides = true,
          .run_relay = RunProxy,
          .publish =
              [message_bytes](const std::string& endpoint, Wiring wiring, const Swarm& swarm) {
                return std::make_unique<RawSource>(endpoint, wiring, swarm, message_bytes);
              },
          .subscribe =
              [](const std::string& endpoint, Wiring, Sink::OnTick on_tick) {
                return std::make_unique<RawSink>(endpoint, std::move(on_tick));
              }};
}

}  // namespace mirrorbus::bench
