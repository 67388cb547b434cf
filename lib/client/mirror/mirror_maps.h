// The shared maps as a mirror has them: turns changes of entities into those of keys, and fetches
// lazy values.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/client/mirror/authority_client.h"
#include "lib/client/mirror/collection_reader.h"
#include "lib/maps/maps.h"
#include "mirrorbus/mirror.h"

namespace mirrorbus::client {

class MirrorMaps final : public Maps {
 public:
  // Lazy values that a mirror holds. Past this it lets go of the one least recently read.
  static constexpr size_t kMaxLazyValues = 4096;

  // `reader` finds the built-in collections. `on_wanted` runs when LazyCells has changed.
  MirrorMaps(BusCore& bus, const bool& closed, const MirrorChannel& subscription,
             AuthorityClient& client, const std::function<CollectionReader*(state::Bytes)>& reader,
             std::function<void()> on_wanted);

  // Collects a frame's changes for Announce. Call it before any callback, since those may write.
  void CollectChanges(CollectionReader::Changes changes);
  void Announce();
  // The cells of the lazy values that the mirror wants, the most recently read first.
  std::vector<Cell> LazyCells() const;

 private:
  // A key as listeners last heard of it.
  struct EarlierKey {
    bool existed = true;
    bool rewritten = false;  // Its entry changed, and not just in who wrote a lazy value.
    bool blob_changed = false;
    std::optional<MapValue> value;
  };
  struct LazyValue {
    Cell cell = 0;
    uint64_t used = 0;
    // Set while a change is not reported until its value arrives.
    std::optional<EarlierKey> awaited;
  };

  // The top bit puts predicted changes after all confirmed ones.
  uint64_t NextSerial() override { return uint64_t{1} << 63 | ++serial_; }
  absl::Status Write(std::string_view mutator, state::Bytes arguments, OnOutcome done,
                     const WriteOptions& options) override;
  absl::Status status() const override { return subscription_.failure; }
  void Follow(std::optional<std::string_view> name) override;
  void Refresh() override { client_.PredictMaps(); }
  void Want(std::string_view path, uint64_t hash) override;

  void Release(std::string_view path);
  void AddEvent(const std::string& path, EarlierKey earlier);
  void AddRemoval(MapEvent event);

  const MirrorChannel& subscription_;
  AuthorityClient& client_;
  CollectionReader& entry_reader_;
  CollectionReader& blob_reader_;
  MirroredCollection<builtin::MapRemoval> removals_;
  const std::function<void()> on_wanted_;
  uint64_t serial_ = 0;

  bool following_ = false;
  std::set<std::string, std::less<>> followed_;
  std::multimap<uint64_t, MapEvent> events_;  // By serial.
  std::map<std::string, LazyValue, std::less<>> wanted_;
  std::map<uint64_t, std::string> by_use_;
  uint64_t uses_ = 0;
};

}  // namespace mirrorbus::client
