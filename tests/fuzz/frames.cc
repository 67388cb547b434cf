// A baseline and the frames after it, to a store. Each may be in any form that a broker stores.
#include <algorithm>
#include <fstream>
#include <string>

#include "absl/strings/escaping.h"
#include "brokers/storage/compressed_frame.h"
#include "brokers/storage/format_1.h"
#include "brokers/storage/stored_state.h"
#include "lib/state/draft.h"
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

bool TakeStored(const wire::Body& stored, Shadow& shadow) {
  // A compressed frame states its size in its second word, and a large one only makes a run slow.
  if (stored.size() >= 8 && state::Load<uint32_t>(stored.bytes.data()) == UINT32_MAX &&
      state::Load<uint32_t>(stored.bytes.data() + 4) > kFuzzLimits.value_bytes) {
    return false;
  }
  absl::StatusOr<wire::Body> frame = storage::ExpandFrame(stored);
  if (frame.ok()) frame = storage::UpgradeFrame(*frame);
  return frame.ok() && shadow.Take(*frame);
}

bool RunFrames(InputView input) {
  Shadow shadow;
  bool accepted = true;
  for (const Cue& cue : ReadScript(input)) accepted &= TakeStored(cue.packet.piece, shadow);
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

// The frames of a conformance vector.
Script ReadVector(const std::string& path) {
  constexpr std::string_view kStart = R"("frame":")";
  std::ifstream file(MIRRORBUS_TESTS "/" + path);
  Script frames;
  for (std::string line, bytes; std::getline(file, line);) {
    if (line.find(kStart) == std::string::npos) continue;
    line.erase(0, line.find(kStart) + kStart.size());
    Promise(absl::Base64Unescape(line.substr(0, line.find('"')), &bytes), "a frame is base64");
    frames.push_back({.packet = {.piece = wire::Body::Own({bytes.begin(), bytes.end()})}});
  }
  return frames;
}

// A compressed baseline, and a delta whose low bits take several blocks.
Script CompressedCrowd() {
  const schema::TypePtr& keyless = ZooTypes().back();
  state::Draft draft({{keyless}}, /*epoch=*/1);
  std::vector<uint8_t*> rows(2 * state::kBlockEntities + 1);
  for (uint8_t*& row : rows) row = draft.Insert(0, /*cell=*/1).value();
  state::ChangeSet changes;
  draft.Commit(0, 0, changes);
  const wire::Body baseline = sync::Snapshot(draft.store()).value().front();
  Input padded(baseline.bytes.begin(), baseline.bytes.end());
  padded.resize(padded.size() + storage::kLeastCompressedFrameBytes);

  state::Table& table = draft.store().table(0);
  for (uint32_t column = 0; column < keyless->columns.size(); ++column) {
    if (keyless->columns[column].number_sizes.empty()) continue;
    for (uint8_t* row : rows) {
      const state::Bytes held = *table.Read(row, column);
      Input value(held.begin(), held.end());
      value[0] += 1 + state::SlotOf(row);
      table.Write(row, column, state::Bytes(value));
    }
  }
  changes.Clear();
  draft.Commit(0, 0, changes);
  return {
      {.packet = {.piece = storage::CompressFrame(wire::Body::Own(std::move(padded)))}},
      {.packet = {.piece = *wire::EncodeFrame(draft.store(), {.base = 1, .changes = &changes})}}};
}

std::vector<Input> FramesSeeds() {
  std::vector<Input> seeds = {WriteScript(CompressedCrowd())};
  // These have numbers of each size, quaternions, compressed columns, and frames of format 1.
  for (const char* path : {"conformance/vectors/moves.jsonl", "conformance/vectors/fields.jsonl",
                           "conformance/vectors/chunks.jsonl", "released/0.1/frames/types.jsonl",
                           "released/0.1/frames/chunks.jsonl"}) {
    seeds.push_back(WriteScript(ReadVector(path)));
  }
  for (const Recording& recording : RecordScenes()) {
    AddFrameSeeds(recording.to_broker, seeds);
    for (const auto& [role, script] : recording.to_clients) AddFrameSeeds(script, seeds);
  }
  return seeds;
}

}  // namespace

Target FramesTarget() { return {FramesSeeds, RunFrames}; }

}  // namespace mirrorbus::fuzz
