// What the map mutators leave to the side that runs them: a predicting mirror, or the authority.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "mirrorbus/shared_map.h"

namespace mirrorbus::client {

// An entry's path is its map's name, this character, and its key.
inline constexpr char kPathSeparator = '\x1F';

// A MapChange that owns its text.
struct MapEvent {
  MapEvent(std::string path, MapChange change) : path(std::move(path)), change(std::move(change)) {}
  // Points the change's map and key into `path`, which may have moved, and returns the change.
  const MapChange& Named() {
    const std::string_view whole = path;
    change.map = whole.substr(0, whole.find(kPathSeparator));
    change.key = whole.substr(std::min(change.map.size() + 1, whole.size()));
    return change;
  }

  std::string path;
  MapChange change;
};

// The defaults are a mirror's, which leaves every check to the authority.
class MapPolicy {
 public:
  virtual ~MapPolicy() = default;

  // A number that puts this change after all earlier ones, for listeners.
  virtual uint64_t NextSerial() = 0;
  // Whether a client may write to a map in this cell.
  virtual bool Sees(ClientId /*client*/, Cell /*cell*/) const { return true; }
  // Fails unless there is room for a value of `bytes` that adds `growth` bytes and these entities.
  virtual absl::Status CheckRoom(size_t /*bytes*/, size_t /*growth*/, size_t /*entities*/) const {
    return absl::OkStatus();
  }
  // If this is true, Review gets each change that a client makes, and its error rejects the write.
  virtual bool reviews() const { return false; }
  virtual absl::Status Review(MapEvent /*event*/) { return absl::OkStatus(); }  // NOLINT(*-param)
  // Offers a client's write of a value over one of the same kind, as the mutation's only change and
  // its last step. A side that returns true has stored it; otherwise the transaction does.
  virtual bool TryOverwrite(EntityId /*entry*/, const MapValue& /*value*/, ClientId /*writer*/) {
    return false;
  }
};

}  // namespace mirrorbus::client
