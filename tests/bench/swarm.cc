#include "tests/bench/swarm.h"

#include <algorithm>
#include <numeric>

namespace mirrorbus::bench {
namespace {

constexpr int kUnitBits = 21;  // Three to a random number.

// From -1 to 1.
float Unit(uint64_t bits) {
  return static_cast<float>(bits & ((1 << kUnitBits) - 1)) / (1 << (kUnitBits - 1)) - 1;
}

float Walk(float position, uint64_t bits) {
  return std::min(std::max(position + Unit(bits), -kExtent), kExtent);
}

}  // namespace

Swarm::Swarm(const SwarmShape& shape)
    : shape_(shape),
      entities_(shape.entities),
      order_(shape.entities),
      picks_(shape.moves + shape.churn),
      moved_(shape.moves) {
  std::ranges::generate(entities_, [this] { return Create(); });
  std::iota(order_.begin(), order_.end(), 0);
}

// SplitMix64: the workload should cost little beside the systems that it drives.
uint64_t Swarm::Random() {
  uint64_t z = random_state_ += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

Entity Swarm::Create() {
  Entity entity = {.id = ++last_id_,
                   .x = kExtent * Unit(Random()),
                   .y = kExtent * Unit(Random()),
                   .z = kExtent * Unit(Random()),
                   .vx = Unit(Random()),
                   .vy = Unit(Random()),
                   .vz = Unit(Random()),
                   .yaw = 3.14F * Unit(Random()),
                   .hp = static_cast<uint16_t>(1 + Random() % 1000),
                   .kind = static_cast<uint8_t>(Random() % 16),
                   .flags = static_cast<uint8_t>(Random()),
                   .owner = static_cast<uint32_t>(Random() % 1000)};
  for (char& letter : entity.name) letter = static_cast<char>('a' + Random() % 26);
  return entity;
}

void Swarm::Step() {
  ++tick_;
  // Every system waits for this, so it fetches memory ahead.
  constexpr size_t kAhead = 16;
  for (uint32_t i = 0; i < picks_.size(); ++i) {
    picks_[i] = i + ((Random() >> 32) * (order_.size() - i) >> 32);
    __builtin_prefetch(&order_[picks_[i]], 1);
  }
  for (uint32_t i = 0; i < picks_.size(); ++i) std::swap(order_[i], order_[picks_[i]]);
  for (size_t i = 0; i < moved_.size(); ++i) {
    const Entity& next = entities_[order_[std::min(i + kAhead, order_.size() - 1)]];
    __builtin_prefetch(&next, 1);
    __builtin_prefetch(&next.name.back(), 1);
    Entity& entity = entities_[order_[i]];
    Entity& copy = moved_[i] = entity;
    const uint64_t bits = Random();
    const float x = Walk(entity.x, bits);
    const float y = Walk(entity.y, bits >> kUnitBits);
    const float z = Walk(entity.z, bits >> 2 * kUnitBits);
    entity.x = copy.x = x;
    entity.y = copy.y = y;
    entity.z = copy.z = z;
  }
  removed_ids_.clear();
  for (const uint32_t place : created()) {
    removed_ids_.push_back(entities_[place].id);
    entities_[place] = Create();
  }
}

}  // namespace mirrorbus::bench
