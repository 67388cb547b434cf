// The shared maps as their authority has them: vetoes, listeners and its own writes.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "lib/maps/maps.h"
#include "lib/wire/limits.h"
#include "lib/writes/collection_writer.h"
#include "mirrorbus/published_collection.h"

namespace mirrorbus::client {

class AuthorityMaps final : public Maps {
 public:
  // Who removed a key is kept for at least this many removals, and at most twice as many.
  static constexpr size_t kKeptRemovals = 1024;

  AuthorityMaps(BusCore& bus, const bool& closed, MutatorRunner& runner, const FindWriter& writer,
                bool assigns_views);

  void AfterMutation(bool confirmed, absl::FunctionRef<void()> before_listeners);

  std::deque<std::function<absl::Status(const MapChange&)>> vetoes;
  wire::ReceiverLimits limits;

 private:
  uint64_t NextSerial() override;
  bool Sees(ClientId client, Cell cell) const override;
  absl::Status CheckRoom(size_t bytes, size_t growth, size_t entities) const override;
  bool reviews() const override { return !vetoes.empty() || listening(); }
  bool TryOverwrite(EntityId entry, const MapValue& value, ClientId writer) override;
  absl::Status Review(MapEvent event) override;
  absl::Status Write(std::string_view mutator, const detail::Record& arguments, OnOutcome done,
                     const WriteOptions& options) override;
  void ForgetOldRemovals();

  MutatorRunner& runner_;
  CollectionWriter& entry_writer_;
  PublishedCollection<builtin::MapRemoval> removals_;
  PublishedCollection<builtin::ClientRecord> records_;
  const bool assigns_views_;
  InputCodec codec_{BuiltinType<builtin::MapWrite>()};
  uint64_t serial_ = 0;
  std::vector<MapEvent> unreported_;  // The running mutation's changes, for listeners.
};

}  // namespace mirrorbus::client
