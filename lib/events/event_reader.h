// A mirror's events: which of those in its state are new to it, and how many it has missed.
// docs/reference/protocol-events.md has the rules.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "lib/events/event_batch.h"
#include "lib/events/event_codec.h"
#include "mirrorbus/event.h"

namespace mirrorbus::client {

class EventReader {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // What it needs to know of its mirror.
  struct Subscriber {
    const std::optional<std::vector<Cell>>& wished_view;  // In any order.
    std::optional<ClientId> client;
    uint64_t opener = 0;
    bool opener_is_stored = false;  // An earlier mirror may have had the same one.
  };
  // Valid until the store next changes.
  struct DueEvent {
    EventInfo info;
    PackedEvent packed;
  };
  struct News {
    std::vector<DueEvent> events;  // In the order in which they were emitted.
    uint64_t missed = 0;
  };

  explicit EventReader(Time subscribed_at) : subscribed_at_(subscribed_at) {}

  // The source has said that it has no state.
  void OnAbsent() { was_absent_ = true; }
  // The mirror has another store, which lasts until the next such call. With no `types` of its own,
  // it reads the store's.
  void Rebind(const state::Store& store, const std::vector<schema::TypePtr>& types);
  // Call these around each change that is made to the store in place.
  void BeforeChange();
  void AfterChange();

  // Call it when the store has changed, and is verified.
  News TakeNews(const Subscriber& subscriber, Time now);
  // Whether the mirror has the event's type.
  bool Reads(const DueEvent& event) const { return shown_[event.packed.collection] != nullptr; }
  // For an event that it reads. The row is valid until the next call, and does not exist if the
  // event is malformed.
  detail::RowView Decode(const DueEvent& event);

 private:
  // How far the mirror has got in the series of one epoch and cell.
  struct Progress {
    uint64_t series = 0;
    uint64_t next = 0;
    // A value of `states_`: in that state, its next batch may be from before the mirror joined.
    uint64_t joining_in = 0;
  };

  // In microseconds on the publisher's clock.
  struct JoinTimes {
    int64_t subscribed = 0;  // The best estimate.
    int64_t joined = 0;      // From when it takes the events of a series that it has not followed.
  };

  std::vector<ParsedBatch> TakeChangedBatches();
  // Moves past a batch. False if its events are not for this mirror, or not any more.
  bool Advance(const ParsedBatch& batch, const Subscriber& subscriber, JoinTimes join,
               uint64_t& missed);
  // These are in microseconds on the publisher's clock.
  int64_t PublisherNow(Time now, Duration doubt) const;
  int64_t JoinedAt(Time now) const;
  void FollowView(const std::optional<std::vector<Cell>>& wished_view);
  void ForgetEndedSeries();

  const Time subscribed_at_;
  bool was_absent_ = false;
  const state::Store* store_ = nullptr;
  state::Table* table_ = nullptr;
  std::vector<schema::TypePtr> shown_;  // By collection. Null for a type that the mirror lacks.
  std::vector<std::unique_ptr<EventDecoder>> decoders_;
  absl::flat_hash_set<uint32_t> changed_slots_;

  uint64_t states_ = 0;  // Verified ones, counting the present one.
  uint64_t epoch_ = 0;   // Of the last of those before it.
  // The cells whose events it is owed. Nothing stands for all.
  std::optional<state::CellSet> followed_;
  std::map<std::pair<uint64_t, Cell>, Progress> progress_;
  size_t progress_limit_ = 0;
};

}  // namespace mirrorbus::client
