// What becomes of a client's writes: its inputs, its mutations and its writes to shared maps.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mirrorbus/entity.h"
#include "mirrorbus/map_value.h"

namespace mirrorbus {

// How long a topic remembers a client that has left, and how many of them.
inline constexpr Duration kDefaultRemember = std::chrono::hours(30 * 24);
inline constexpr size_t kDefaultMaxRemembered = 10'000;

// Inputs and mutations together. A mutation counts once for each kMaxInputBytes of its arguments.
inline constexpr size_t kMaxPendingInputs = 4096;
inline constexpr size_t kMaxInputBytes = 16384;

struct WriteOptions {
  // Unless the authority starts it within this time, it never runs, and is rejected with
  // DeadlineExceeded. The two machines' clocks need not agree.
  std::optional<Duration> timeout;
  // Makes it latest-only: the next write with the same text here replaces it, if it is still
  // unsent.
  std::string latest;
  // Tells the authority which moment the mirror is showing, for PastCollection::SeenBy. It adds 13
  // bytes to an input or a mutation, once Mirror::AdvanceMotion has given a moment.
  bool with_moment = false;
};

enum class Fate {
  kConfirmed,  // The mirror's verified state includes it. On a durable topic, that is stored.
  kRejected,   // It changed nothing.
  kUnknown,    // It may or may not have run, and is not sent again.
  kStored,     // The mirror ended first. It waits in the local store, for the next one to send.
};

struct Outcome {
  Fate fate = Fate::kConfirmed;
  absl::Status reason;             // Unless confirmed.
  std::optional<MapValue> result;  // From Transaction::SetResult on the authority.
  bool replaced = false;           // It was latest-only, and is rejected for a later write.
};
using OnOutcome = std::function<void(const Outcome&)>;

struct PendingWrite {
  uint64_t number = 0;  // Or 0, for one that another mirror left in the local store.
  std::string name;     // Of its mutator, or of an input's type.
  bool mutation = false;
  bool sent = false;  // So it may have run.
  // For a write to a shared map.
  std::string map;
  std::string key;
  std::vector<uint8_t> arguments;  // Read them with Mirror::ArgumentsOf.
};
using OnSettledWrite = std::function<void(const PendingWrite&, const Outcome&)>;

enum class Cancellation {
  kCancelled,  // It will never run.
  kRequested,  // It was sent. Its outcome will say whether it had run by then.
  kTooLate,    // It is not pending.
};

struct UnconfirmedWrite {
  PendingWrite write;
  Outcome outcome;
};

struct CloseReport {
  absl::Status status;  // OK if nothing is unconfirmed, and otherwise why.
  // The writes that had yet to be reported and did not end confirmed, but for replaced ones.
  std::vector<UnconfirmedWrite> unconfirmed;
};

}  // namespace mirrorbus
