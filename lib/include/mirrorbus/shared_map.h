// Maps from strings to values that every client of a topic can write, with no schema.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/map_value.h"
#include "mirrorbus/mutator.h"

namespace mirrorbus {

namespace client {
class Maps;
}

inline constexpr size_t kMaxMapKeyBytes = 1024;

struct MapOptions {
  // Only this cell's viewers get the map. Its first write places it, by default in cell 0. After
  // that a client's write that names another cell is rejected, and the authority's moves the map.
  std::optional<Cell> cell;
  // Values written through this handle reach a mirror only when it asks for them, or when they next
  // change. Their keys reach it at once.
  bool lazy = false;
};

// Valid during the callback only.
struct MapChange {
  ChangeKind kind = ChangeKind::kAdded;
  std::string_view map;
  std::string_view key;
  // Absent where there was or is no such key, and for a lazy value that this mirror does not hold.
  std::optional<MapValue> before;
  std::optional<MapValue> after;
  // Who wrote `after`, or removed the key. Absent for the authority itself.
  std::optional<ClientId> client;
};
using OnMapChange = std::function<void(const MapChange&)>;

// A light handle, valid as long as the mirror or publisher that gave it. Keys are UTF-8.
//
// On a mirror a write is a mutation: it shows at once, an error says that it was not queued, and
// `done` gets its outcome. On the authority it is an open edit: an error says that it failed, and
// otherwise `done` runs before the call returns; `options` make no difference there.
class SharedMap {
 public:
  const std::string& name() const { return name_; }

  // For a lazy value that has yet to arrive this gives nothing, and asks for it.
  std::optional<MapValue> Get(std::string_view key) const;
  // The same, but polls the bus until the value is here. NotFound if there is no such key.
  absl::StatusOr<MapValue> Fetch(std::string_view key, Duration timeout) const;
  bool Contains(std::string_view key) const;
  size_t size() const;
  // In order of key. A lazy value that has yet to arrive is absent, and is not asked for.
  std::vector<std::pair<std::string, std::optional<MapValue>>> Entries() const;

  absl::Status Put(std::string_view key, const MapValue& value, OnOutcome done = {},
                   const WriteOptions& options = {}) const;
  absl::Status Remove(std::string_view key, OnOutcome done = {},
                      const WriteOptions& options = {}) const;
  absl::Status Clear(OnOutcome done = {}, const WriteOptions& options = {}) const;
  // Adds an integer or a double to a number, or to 0. The outcome's result is the sum.
  absl::Status Increment(std::string_view key, const MapValue& by = 1, OnOutcome done = {},
                         const WriteOptions& options = {}) const;
  // Nothing stands for no such key. It is rejected with Aborted unless the key holds `expected`.
  absl::Status CompareAndSet(std::string_view key, const std::optional<MapValue>& expected,
                             const std::optional<MapValue>& desired, OnOutcome done = {},
                             const WriteOptions& options = {}) const;

  // Listeners run inside Poll, and last as long as the mirror or publisher. The authority's hear
  // only of its clients' changes.
  void OnChange(OnMapChange callback) const;
  // For the keys that an RE2 pattern matches as a whole. Its `.` matches a newline too.
  absl::Status OnChange(std::string_view pattern, OnMapChange callback) const;

 private:
  friend class client::Maps;
  SharedMap(client::Maps& maps, std::string_view name, const MapOptions& options)
      : maps_(&maps), name_(name), options_(options) {}

  client::Maps* maps_;
  std::string name_;
  MapOptions options_;
};

}  // namespace mirrorbus
