// Turns keys into inputs.
#pragma once

#include <string_view>

#include "examples/voxel/client.h"

namespace voxel {

// False for the key that quits.
inline bool Press(Client& client, char key) {
  if (key == 'q') return false;
  const auto self = client.Self();
  if (!self) return true;

  constexpr std::string_view kMoves = "wdsaWDSA";  // In the order of Facing.
  if (const size_t move = kMoves.find(key); move != std::string_view::npos) {
    client.Send<Move>({.facing = static_cast<Facing>(move % 4), .turn_only = move >= 4});
  } else if (key == 'e' || key == 'E') {
    client.Send<Dig>({.aim = key == 'e' ? Aim::Ahead : Aim::Below});
  } else if (key == 'f' || key == 'F') {
    client.Send<Place>({.aim = key == 'f' ? Aim::Ahead : Aim::Below});
  } else if (key == 't') {
    client.Send<Toss>({.item = self->held});
  } else if (const auto item = static_cast<Block>(key - '0'); IsItem(item)) {
    client.Send<Hold>({.item = item});
  }
  return true;
}

}  // namespace voxel
