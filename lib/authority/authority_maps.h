// The shared maps as their authority has them: vetoes, listeners and its own writes.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "lib/maps/maps.h"
#include "lib/wire/limits.h"
#include "lib/wire/log_entry.h"
#include "lib/writes/collection_writer.h"
#include "mirrorbus/published_collection.h"

namespace mirrorbus::client {

class AuthorityMaps final : public Maps {
 public:
  // Who removed a key is kept for at least this many removals, and at most twice as many.
  static constexpr size_t kKeptRemovals = 1024;

  AuthorityMaps(BusCore& bus, const bool& closed, MutatorRunner& runner, const FindWriter& writer,
                bool assigns_views);

  // Does a client's write in place, with no transaction, if it replaces a number with one of the
  // same kind, and nothing can reject it or has to hear of it. Returns its packed result, which is
  // empty for none. For any other entry it does nothing, and the mutator must run.
  std::optional<state::Bytes> TryWriteNumber(ClientId client, const wire::LogEntry& entry);
  void AfterMutation(bool confirmed, absl::FunctionRef<void()> before_listeners);

  std::deque<std::function<absl::Status(const MapChange&)>> vetoes;
  wire::ReceiverLimits limits;

 private:
  static constexpr size_t kPackedNumberBytes = 1 + sizeof(uint64_t);

  uint64_t NextSerial() override;
  bool Sees(ClientId client, Cell cell) const override;
  absl::Status CheckRoom(size_t bytes, size_t growth, size_t entities) const override;
  bool reviews() const override { return !vetoes.empty() || listening(); }
  absl::Status Review(MapEvent event) override;
  absl::Status Write(std::string_view mutator, state::Bytes arguments, OnOutcome done,
                     const WriteOptions& options) override;
  void ForgetOldRemovals();

  MutatorRunner& runner_;
  CollectionWriter& entry_writer_;
  PublishedCollection<builtin::MapRemoval> removals_;
  PublishedCollection<builtin::ClientRecord> records_;
  const bool assigns_views_;
  std::array<uint8_t, kPackedNumberBytes> sum_{};  // The result of the last TryWriteNumber.
  uint64_t serial_ = 0;
  std::vector<MapEvent> unreported_;  // The running mutation's changes, for listeners.
};

}  // namespace mirrorbus::client
