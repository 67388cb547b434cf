// What a peer's subscriber keeps.
#pragma once

#include <algorithm>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "tests/bench/swarm.h"

namespace mirrorbus::bench {

using Held = absl::flat_hash_map<uint32_t, Entity>;

inline bool HoldsExactly(const Held& held, std::span<const Entity> entities) {
  return held.size() == entities.size() &&
         std::ranges::all_of(entities, [&held](const Entity& entity) {
           const auto found = held.find(entity.id);
           return found != held.end() && found->second == entity;
         });
}

}  // namespace mirrorbus::bench
