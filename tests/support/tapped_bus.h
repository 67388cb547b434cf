// A broker's client, on real sockets, that shows every message it exchanges.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "lib/client/access.h"
#include "lib/transport/zmq/zmq_network.h"

namespace mirrorbus::test {

enum class Direction { kSent, kReceived };
using Tap = std::function<void(Direction, const wire::Message&)>;

class TappedNetwork final : public transport::Network {
 public:
  TappedNetwork(std::unique_ptr<Network> real, Tap tap)
      : real_(std::move(real)), tap_(std::move(tap)) {}

  bool Send(const wire::Message& message) override {
    tap_(Direction::kSent, message);
    return real_->Send(message);
  }
  bool Receive(wire::Message& message) override {
    if (!real_->Receive(message)) return false;
    tap_(Direction::kReceived, message);
    return true;
  }

  wire::Time Now() override { return real_->Now(); }
  int64_t WallMicros() override { return real_->WallMicros(); }
  uint64_t Random() override { return real_->Random(); }
  absl::Status Open(transport::Role role) override { return real_->Open(role); }
  void Reconnect() override { real_->Reconnect(); }
  bool ReportSilence(Duration timeout) override { return real_->ReportSilence(timeout); }
  bool connecting() const override { return real_->connecting(); }
  void Subscribe(std::string_view prefix, bool on) override { real_->Subscribe(prefix, on); }
  bool Readable() override { return real_->Readable(); }
  transport::Events Wait(wire::Time until) override { return real_->Wait(until); }
  void Wake() override { real_->Wake(); }
  int fd() const override { return real_->fd(); }
  std::string endpoint() const override { return real_->endpoint(); }

 private:
  std::unique_ptr<Network> real_;
  Tap tap_;
};

// As Bus::ViaBroker, with the default options.
inline Bus TappedBus(const std::string& endpoint, Tap tap) {
  const BusOptions options;
  auto real = transport::MakeNetwork(endpoint, /*bind=*/false, options.high_water_mark).value();
  return detail::Access::OnNetwork(std::make_unique<TappedNetwork>(std::move(real), std::move(tap)),
                                   /*via_broker=*/true, options)
      .value();
}

}  // namespace mirrorbus::test
