// Clients' messages, to a broker that has storage and no socket.
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "lib/client/access.h"
#include "tests/fuzz/scenes.h"
#include "tests/fuzz/shadow.h"

namespace mirrorbus::fuzz {
namespace {

// A client's end of a connection. It puts the session that it was given into its messages.
class Connection {
 public:
  explicit Connection(sim::Net& net) : port_(net) {
    port_.Open(transport::Role::kBrokerClient).IgnoreError();
  }

  void Send(sim::Packet& packet) {
    constexpr size_t kTagBytes = 3;
    const fb::Envelope* envelope = reader_.Open(packet.message());
    if (envelope != nullptr && wire::IsPacked(packet.envelope)) {
      std::memcpy(&packet.envelope[1], &session_, kTagBytes);
    } else if (envelope != nullptr && envelope->version() == 0) {
      flatbuffers::GetMutableRoot<flatbuffers::Table>(packet.envelope.data())
          ->SetField<uint64_t>(fb::Envelope::VT_SESSION, session_, 0);
    }
    port_.Send(packet.message());
  }

  void Drain() {
    for (wire::Message message; port_.Receive(message);) {
      const fb::Envelope* envelope = reader_.Open(message);
      Promise(envelope != nullptr, "the broker sends sound envelopes");
      const fb::Greeting* greeting = envelope->greeting();
      if (greeting != nullptr && greeting->kind() == fb::GreetingKind::Welcome)
        session_ = envelope->session();
      if (envelope->piece() == nullptr || envelope->piece()->total() != message.piece.size())
        continue;
      const absl::StatusOr<wire::Frame> frame = wire::OpenFrame(message.piece);
      Promise(frame.ok(), "the broker sends sound frames");
      got_delta |= frame->kind == wire::FrameKind::kDelta;
    }
  }

  bool got_delta = false;

 private:
  sim::Port port_;
  wire::EnvelopeReader reader_;
  uint64_t session_ = 0;
};

void CheckStillServes(sim::Net& net) {
  Bus bus = detail::Access::OnNetwork(std::make_unique<sim::Port>(net), true, {}).value();
  Directory directory = bus.Watch().value();
  for (int beat = 0; !directory.WaitListed({}).ok(); ++beat) {
    Promise(beat < 100, "the broker still serves a newcomer");
    net.Advance(kBeat);
  }
}

bool RunHub(InputView input) {
  Studio studio(/*with_broker=*/true);
  sim::Net& net = studio.net();
  std::array<Connection, 3> connections = {Connection(net), Connection(net), Connection(net)};
  const auto step = [&](Duration time) {
    net.Advance(time);
    for (Connection& connection : connections) connection.Drain();
  };
  Sealer sealer;
  for (Cue& cue : ReadScript(input)) {
    Pass(cue.pause, step);
    sealer.Seal(cue.packet);
    connections[static_cast<uint8_t>(cue.packet.route[0]) % connections.size()].Send(cue.packet);
  }
  CheckStillServes(net);
  Promise(!absl::IsDataLoss(net.hub()->health()), "what a broker stored, it can load");
  return std::ranges::any_of(connections, &Connection::got_delta);
}

std::vector<Input> HubSeeds() {
  std::vector<Input> seeds;
  for (const Recording& recording : RecordScenes()) {
    if (!recording.to_broker.empty()) seeds.push_back(WriteScript(recording.to_broker));
  }
  return seeds;
}

}  // namespace

Target HubTarget() { return {HubSeeds, RunHub}; }

}  // namespace mirrorbus::fuzz
