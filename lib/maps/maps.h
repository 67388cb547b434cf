// What a mirror and the authority have in common in reading, writing and listening to shared maps.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/loop/bus_core.h"
#include "lib/maps/map_write_codec.h"
#include "lib/rows/builtin.h"
#include "lib/writes/mutator_runner.h"
#include "mirrorbus/shared_map.h"

namespace mirrorbus::client {

// An entry's path is its map's name, this character, and its key.
inline constexpr char kPathSeparator = '\x1F';

inline std::string PathOf(std::string_view map, std::string_view key) {
  return std::string(map).append(1, kPathSeparator).append(key);
}

// The collections that hold the maps, and last the one that only says who removed what.
std::vector<schema::TypePtr> MapCollections();

absl::Status CheckMapName(std::string_view name);
absl::Status CheckMapKey(std::string_view key);
uint64_t LazyHash(std::string_view path, state::Bytes packed);
// The value that an entry itself holds. Nothing if the value is lazy.
std::optional<MapValue> InlineValue(const builtin::mb::MapEntryView& entry);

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

class Maps {
 public:
  virtual ~Maps() = default;

  absl::StatusOr<SharedMap> Open(std::string_view name, const MapOptions& options);
  // Adds a listener for one map or, with no name, for every map.
  void Listen(std::optional<std::string_view> name, OnMapChange callback);

  // ---- For the map mutators. The defaults are a mirror's, which leaves checks to the authority.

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

 protected:
  // `target` finds the built-in collections.
  Maps(BusCore& bus, const bool& closed, const MutatorRunner::FindTarget& target);

  bool listening() const { return !on_any_change_.empty() || !on_change_.empty(); }
  bool listens_to_all() const { return !on_any_change_.empty(); }
  void NotifyListeners(MapEvent& event);
  std::optional<builtin::mb::MapEntryView> FindEntry(std::string_view path) const;
  // Nothing for a lazy value that is not here.
  std::optional<MapValue> HeldValue(const builtin::mb::MapEntryView& entry) const;

  // `arguments` are an encoded MapWrite.
  virtual absl::Status Write(std::string_view mutator, state::Bytes arguments, OnOutcome done,
                             const WriteOptions& options) = 0;
  virtual absl::Status status() const { return absl::OkStatus(); }
  // Runs when the application starts to listen to a map or, with no name, to every map.
  virtual void Follow(std::optional<std::string_view> /*name*/) {}
  // Runs before the application reads a map.
  virtual void Refresh() {}
  // Runs when the application needs a lazy value.
  virtual void Want(std::string_view /*path*/, uint64_t /*hash*/) {}

  BusCore& bus_;
  const bool& closed_;
  MapWriteCodec write_codec_;

 private:
  friend class mirrorbus::SharedMap;
  struct Operands {
    std::string_view key;
    const MapValue* value = nullptr;
    const MapValue* expected = nullptr;
  };
  absl::Status Submit(const SharedMap& map, std::string_view mutator, const Operands& operands,
                      OnOutcome done, const WriteOptions& options);

  TransactionTarget& infos_;
  TransactionTarget& entries_;
  TransactionTarget& blobs_;
  std::deque<OnMapChange> on_any_change_;
  std::map<std::string, std::deque<OnMapChange>, std::less<>> on_change_;
  // Submit reuses these.
  std::string path_;
  std::vector<uint8_t> packed_value_;
  std::vector<uint8_t> packed_expected_;
};

}  // namespace mirrorbus::client
