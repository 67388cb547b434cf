// The peer to beat: what a careful programmer writes with PUB/SUB and FlatBuffers.
#include <stdexcept>

#include "hand_rolled_generated.h"
#include "tests/bench/held.h"
#include "tests/bench/systems/pub_sub.h"

namespace mirrorbus::bench {
namespace {

// A snapshot goes in pieces that fit the cache, and are decoded while the next are encoded.
constexpr size_t kSnapshotPiece = 1000;

class HandRolledSource : public PubSubSource {
 public:
  HandRolledSource(const std::string& endpoint, Wiring wiring, const Swarm& swarm)
      : PubSubSource(endpoint, wiring), swarm_(swarm) {}

  void Publish() override {
    for (const Entity& entity : swarm_.moved_entities()) Add(entity);
    for (const uint32_t place : swarm_.created()) Add(swarm_.entities()[place]);
    Flush(kTickChannel, swarm_.removed_ids());
  }

 private:
  void Welcome(Channel channel) override {
    for (const Entity& entity : swarm_.entities()) {
      Add(entity);
      if (changed_.size() == kSnapshotPiece) Flush(channel, {});
    }
    if (!changed_.empty()) Flush(channel, {});
  }

  void Add(const Entity& e) {
    const auto name = builder_.CreateString(e.name.data(), e.name.size());
    changed_.push_back(hand_rolled::CreateDrone(builder_, e.id, e.x, e.y, e.z, e.vx, e.vy, e.vz,
                                                e.yaw, e.hp, e.kind, e.flags, e.owner, name));
  }

  void Flush(Channel channel, std::span<const uint32_t> removed_ids) {
    const auto changed = builder_.CreateVector(changed_);
    const auto removed = builder_.CreateVector(removed_ids.data(), removed_ids.size());
    builder_.Finish(hand_rolled::CreateUpdate(builder_, swarm_.tick(), swarm_.entities().size(),
                                              changed, removed));
    Send(channel, {builder_.GetBufferPointer(), builder_.GetSize()});
    builder_.Clear();
    changed_.clear();
  }

  const Swarm& swarm_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<hand_rolled::Drone>> changed_;
};

class HandRolledSink : public PubSubSink {
 public:
  HandRolledSink(const std::string& endpoint, OnTick on_tick)
      : PubSubSink(endpoint), on_tick_(std::move(on_tick)) {}

  bool Holds(std::span<const Entity> entities) const override {
    return HoldsExactly(drones_, entities);
  }

 private:
  void Receive(std::span<const uint8_t> body) override {
    flatbuffers::Verifier verifier(body.data(), body.size());
    if (!hand_rolled::VerifyUpdateBuffer(verifier)) throw std::runtime_error("a bad update");
    const hand_rolled::Update& update = *hand_rolled::GetUpdate(body.data());
    if (drones_.empty()) drones_.reserve(update.population());
    for (const uint32_t id : *update.removed()) drones_.erase(id);
    for (const hand_rolled::Drone* d : *update.changed()) {
      Entity& entity = drones_[d->id()];
      entity = {d->id(), d->x(),   d->y(),  d->z(),    d->vx(),    d->vy(),
                d->vz(), d->yaw(), d->hp(), d->kind(), d->flags(), d->owner()};
      if (d->name()->size() != entity.name.size()) throw std::runtime_error("a bad name");
      std::memcpy(entity.name.data(), d->name()->data(), entity.name.size());
    }
    if (drones_.size() == update.population()) on_tick_(update.tick(), body.size());
  }

  OnTick on_tick_;
  Held drones_;
};

}  // namespace

System HandRolled() {
  return {.relay_has_two_sides = true,
          .run_relay = RunProxy,
          .publish =
              [](const std::string& endpoint, Wiring wiring, const Swarm& swarm) {
                return std::make_unique<HandRolledSource>(endpoint, wiring, swarm);
              },
          .subscribe =
              [](const std::string& endpoint, Wiring, Sink::OnTick on_tick) {
                return std::make_unique<HandRolledSink>(endpoint, std::move(on_tick));
              }};
}

}  // namespace mirrorbus::bench
