// The workload that every system replicates.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace mirrorbus::bench {

inline constexpr float kExtent = 1000;  // Positions stay this close to 0.

struct Entity {
  uint32_t id;
  float x, y, z;
  float vx, vy, vz;
  float yaw;
  uint16_t hp;
  uint8_t kind;
  uint8_t flags;
  uint32_t owner;
  std::array<char, 12> name;

  std::string_view Name() const { return {name.data(), name.size()}; }
  bool operator==(const Entity&) const = default;
};

struct SwarmShape {
  uint32_t entities = 10'000;
  uint32_t moves = 1'000;  // Entities that take a step each tick.
  uint32_t churn = 10;     // Entities removed, and others created, each tick.
};

// The same seeded history for everyone. The members that name entities do so by place in
// entities().
class Swarm {
 public:
  explicit Swarm(const SwarmShape& shape);

  void Step();

  uint64_t tick() const { return tick_; }  // The first state is tick 1.
  std::span<const Entity> entities() const { return entities_; }

  // What the last Step did. Each created entity has the place of a removed one, in the same order.
  std::span<const uint32_t> moved() const { return std::span(order_).first(shape_.moves); }
  std::span<const Entity> moved_entities() const { return moved_; }  // In the order of moved().
  std::span<const uint32_t> created() const {
    return std::span(order_).subspan(shape_.moves, shape_.churn);
  }
  std::span<const uint32_t> removed_ids() const { return removed_ids_; }

 private:
  uint64_t Random();
  Entity Create();

  SwarmShape shape_;
  uint64_t tick_ = 1;
  uint64_t random_state_ = 2024;
  uint32_t last_id_ = 0;
  std::vector<Entity> entities_;
  std::vector<uint32_t> order_;  // A permutation of the places, whose front is shuffled each tick.
  std::vector<uint32_t> picks_;
  std::vector<Entity> moved_;
  std::vector<uint32_t> removed_ids_;
};

}  // namespace mirrorbus::bench
