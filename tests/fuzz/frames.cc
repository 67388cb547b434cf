// A baseline and the frames after it, to a store.
#include <algorithm>

#include "brokers/storage/stored_state.h"
#include "tests/fuzz/scenes.h"
#include "tests/fuzz/shadow.h"
#include "tests/fuzz/zoo.h"

namespace mirrorbus::fuzz {
namespace {

void CheckStore(state::Store& store) {
  const uint64_t digest = store.Digest();
  store.ScrubAll();
  Promise(store.Digest() == digest, "the running digest is that of the contents");
  for (uint32_t collection = 0; collection < store.collections(); ++collection) {
    const state::Table& table = store.table(collection);
    for (const uint8_t* row = table.From(0); row != nullptr;
         row = table.From(state::SlotOf(row) + 1))
      Examine(*table.type(), [&](size_t field) { return table.Read(row, field); });
  }
  if (store.view) return;
  const std::vector<wire::Body> snapshot = sync::Snapshot(store).value();
  Shadow copy;
  if (std::ranges::all_of(snapshot, [&copy](const wire::Body& frame) { return copy.Take(frame); }))
    Promise(copy.store()->Digest() == digest, "a state that is passed on stays the same");
}

bool RunFrames(InputView input) {
  Shadow shadow;
  bool accepted = true;
  for (const Cue& cue : ReadScript(input)) accepted &= shadow.Take(cue.packet.piece);
  if (shadow.store() == nullptr) return false;
  CheckStore(*shadow.store());
  return accepted;
}

// One for each start of a stream of frames.
void AddFrameSeeds(const Script& messages, std::vector<Input>& seeds) {
  Script frames;
  for (const Cue& cue : messages) {
    const absl::StatusOr<wire::Frame> frame = wire::OpenFrame(cue.packet.piece);
    if (!frame.ok()) continue;
    if (frame->kind == wire::FrameKind::kBaseline) {
      frames.clear();
    } else if (frames.empty()) {
      continue;
    }
    frames.push_back({.packet = {.piece = cue.packet.piece}});
    seeds.push_back(WriteScript(frames));
  }
}

std::vector<Input> FramesSeeds() {
  std::vector<Input> seeds;
  for (const Recording& recording : RecordScenes()) {
    AddFrameSeeds(recording.to_broker, seeds);
    for (const auto& [role, script] : recording.to_clients) AddFrameSeeds(script, seeds);
  }
  return seeds;
}

}  // namespace

Target FramesTarget() { return {FramesSeeds, RunFrames}; }

}  // namespace mirrorbus::fuzz
