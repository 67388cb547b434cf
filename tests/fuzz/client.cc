// A broker's or a direct peer's messages, to a client. The first byte chooses its role.
#include "tests/fuzz/scenes.h"
#include "tests/fuzz/shadow.h"

namespace mirrorbus::fuzz {
namespace {

// A socket sends a small piece in its envelope's part, and its peer finds where the envelope ends.
void CheckSharedPart(const sim::Packet& packet) {
  Input part = packet.envelope;
  part.insert(part.end(), packet.piece.bytes.begin(), packet.piece.bytes.end());
  const size_t size = wire::EnvelopeSizeIn(part);
  const bool sound = wire::IsPackedPiece(packet.envelope) &&
                     wire::EnvelopeReader().Open(packet.message()) != nullptr;
  Promise(sound ? size == packet.envelope.size() : size <= part.size(),
          "a part divides where its envelope ends");
}

bool RunClient(InputView input) {
  if (input.empty()) return false;
  Studio studio(/*with_broker=*/false);
  const std::unique_ptr<Actor> actor = studio.Cast(static_cast<Role>(input[0] % kRoles));
  actor->port().on_send = [](const wire::Message& message) {
    Promise(message.envelope.empty() || wire::EnvelopeReader().Open(message) != nullptr,
            "a client sends sound envelopes");
  };
  // It steps once it has all the messages of a beat.
  bool begun = false;
  const auto step = [&](Duration time) {
    if (std::exchange(begun, true)) actor->Step();
    studio.net().Advance(time);
  };
  Sealer sealer;
  for (Cue& cue : ReadScript(input.subspan(1))) {
    Pass(cue.pause, step);
    CheckSharedPart(cue.packet);
    sealer.Seal(cue.packet);
    actor->port().Deliver(std::move(cue.packet));
  }
  actor->Step();
  return actor->Satisfied();
}

std::vector<Input> ClientSeeds() {
  std::vector<Input> seeds;
  for (const Recording& recording : RecordScenes()) {
    for (const auto& [role, script] : recording.to_clients) {
      Input& seed = seeds.emplace_back(WriteScript(script));
      seed.insert(seed.begin(), static_cast<uint8_t>(role));
    }
  }
  return seeds;
}

}  // namespace

Target ClientTarget() { return {ClientSeeds, RunClient}; }

}  // namespace mirrorbus::fuzz
