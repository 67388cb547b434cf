// One input or mutation, from when it is made until it is settled.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "lib/wire/log_entry.h"
#include "lib/writes/log_format.h"
#include "mirrorbus/write.h"

namespace mirrorbus::client {

// How many entries of the log a write with this many bytes of fields takes.
inline size_t EntriesFor(size_t bytes) {
  return bytes <= kMaxInputBytes ? 1 : (bytes - 1) / kMaxInputBytes + 1;
}

// Why a client has taken a write back. Local stores hold these numbers.
enum class Withdrawal : uint8_t { kNone = 0, kCancelled = 1, kLate = 2 };

// Times are in microseconds.
struct WriteDeadline {
  int64_t at = 0;  // On this process's ElapsedClock.
  // These two are for the next process, which shares only the wall clock with this one.
  int64_t made_on_wall = 0;
  int64_t timeout = 0;
};

// The options that few writes have, kept apart so that a LoggedWrite stays small.
struct WriteTerms {
  std::string latest;
  std::optional<WriteDeadline> deadline;
};

struct LoggedWrite {
  wire::LogEntry entry() const {
    wire::LogEntry entry;
    wire::Bytes bytes = packed;
    entry.Read(bytes);
    return entry;
  }
  void Pack(const wire::LogEntry& entry) {
    mutation = entry.mutation;
    call = IsCall(entry);
    entries = EntriesFor(entry.fields.size());
    entry.AppendTo(packed);
  }
  std::string_view latest() const { return terms ? terms->latest : std::string_view(); }
  bool withdrawn() const { return withdrawal != Withdrawal::kNone; }
  // Null if the write has no deadline, or has been withdrawn.
  const WriteDeadline* deadline() const {
    return terms && terms->deadline && !withdrawn() ? &*terms->deadline : nullptr;
  }

  uint64_t number = 0;
  bool mutation = false;
  bool call = false;
  Withdrawal withdrawal = Withdrawal::kNone;
  uint32_t entries = 1;
  absl::InlinedVector<uint8_t, 64> packed;  // One wire::LogEntry, however long its fields are.
  std::shared_ptr<const WriteTerms> terms;
  OnOutcome done;
};

// Where a client's log stands.
struct LogPosition {
  friend bool operator==(const LogPosition&, const LogPosition&) = default;

  // From the authority's record of this client, if it has one.
  std::optional<uint64_t> log;
  uint64_t taken = 0;
  // These three are numbers of writes.
  uint64_t last = 0;
  uint64_t sent_through = 0;
  uint64_t settled_through = 0;  // The last write that was sent and has been settled.
  // Writes were lost with a record, and the later ones wait for the application.
  bool held = false;
  bool ended = false;  // The authority may have been told that it need not remember this log.
  std::string user;    // Who made the pending writes, if a record has named a user.
};

}  // namespace mirrorbus::client
