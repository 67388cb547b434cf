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

void Walk(float& position, uint64_t bits) {
  position = std::clamp(position + Unit(bits), -kExtent, kExtent);
}

}  // namespace

Swarm::Swarm(const SwarmShape& shape)
    : shape_(shape), entities_(shape.entities), order_(shape.entities) {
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
  for (uint32_t i = 0; i < shape_.moves + shape_.churn; ++i) {
    std::swap(order_[i], order_[i + ((Random() >> 32) * (order_.size() - i) >> 32)]);
  }
  for (const uint32_t place : moved()) {
    const uint64_t bits = Random();
    Walk(entities_[place].x, bits);
    Walk(entities_[place].y, bits >> kUnitBits);
    Walk(entities_[place].z, bits >> 2 * kUnitBits);
  }
  removed_ids_.clear();
  for (const uint32_t place : created()) {
    removed_ids_.push_back(entities_[place].id);
    entities_[place] = Create();
  }
}

}  // namespace mirrorbus::bench
