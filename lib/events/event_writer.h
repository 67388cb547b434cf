// A publisher's events: those of its open edits, and the batches that its state keeps for a while.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lib/events/event_batch.h"
#include "lib/state/draft.h"
#include "mirrorbus/event.h"
#include "mirrorbus/publish_options.h"

namespace mirrorbus::client {

absl::Status CheckEventOptions(const PublishOptions& options);
absl::Status EventsNotEnabledError();

// It changes the draft only in Commit, so abandoning open edits never undoes what it has noted.
//
// The last batch of a series is emptied instead of removed, so that a mirror which comes late can
// count what it has missed.
class EventWriter {
 public:
  using Time = std::chrono::steady_clock::time_point;
  // A series that has no events left ends after this long, or when there are more than this many.
  static constexpr Duration kIdleSeriesLife = std::chrono::hours(1);
  static constexpr size_t kMaxIdleSeries = 16384;
  // What a batch counts towards PublishOptions::event_bytes, beside its events.
  static constexpr size_t kBytesPerBatch = 64;

  // The draft has a collection of batches, and its first collections are those of `types`.
  EventWriter(state::Draft& draft, const std::vector<schema::TypePtr>& types,
              const PublishOptions& options);

  // The draft continues `held`. The next commit rewrites those batches for this epoch and its
  // types.
  void Inherit(const state::Store& held);

  absl::Status Emit(state::Bytes descriptor, const detail::Record& record,
                    const EmitOptions& options);
  size_t open_events() const { return open_.size(); }
  // Drops the open events after the first `count`.
  void TruncateOpen(size_t count);
  // Call it just before Draft::Commit, with the same time and tick.
  void Commit(int64_t time, uint64_t tick, Time now);

  // Events that went early, because of PublishOptions::event_bytes.
  uint64_t dropped() const { return dropped_; }

 private:
  struct OpenEvent {
    Cell cell = 0;
    Duration kept_for{};
    size_t start = 0;  // In `open_bytes_`. It ends where the next one starts.
  };
  struct InheritedBatch {
    state::Id id;
    Cell cell = 0;
    BatchHeader header;
    bool inherited_before = false;
    std::vector<uint8_t> events;
  };
  using SeriesKey = std::pair<uint64_t, Cell>;  // With the epoch.
  struct Series {
    BatchHeader last;
    state::Id last_id;
    bool last_is_empty = false;
    size_t kept_batches = 0;
    Time idle_since;  // While it has none.
  };
  struct KeptBatch {
    SeriesKey series;
    state::Id id;
    uint32_t events = 0;
    size_t bytes = 0;
    Time expiry;
  };

  void AddOpenBatches(const BatchHeader& commit, Time now);
  uint32_t OpenerOf(Cell cell) const;
  // Writes a series' next batch: to the entity `id` if there is one.
  void AddBatch(const BatchHeader& header, Cell cell, state::Bytes events,
                std::optional<state::Id> id, Time expiry);
  void WriteBatch(state::Id id, const BatchHeader& header, state::Bytes events);
  void DropBatch(uint64_t serial, Time now);
  void EndIdleSeries(Time now);

  state::Draft& draft_;
  state::Table& table_;
  uint32_t collection_ = 0;
  const std::vector<schema::TypePtr>& types_;
  const Duration retention_;
  const size_t most_bytes_;

  std::vector<OpenEvent> open_;
  std::vector<uint8_t> open_bytes_;
  std::vector<InheritedBatch> inherited_;
  std::vector<uint8_t> scratch_;

  std::map<SeriesKey, Series> series_;
  std::set<std::pair<Time, SeriesKey>> idle_;
  uint64_t least_series_ = 0;           // Above that of every series of this epoch that has ended.
  std::map<uint64_t, KeptBatch> kept_;  // By serial, which is in order of age.
  std::set<std::pair<Time, uint64_t>> expiries_;
  uint64_t serial_ = 0;
  size_t kept_bytes_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace mirrorbus::client
