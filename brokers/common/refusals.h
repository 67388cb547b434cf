// Why a broker refuses, and how often it has.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "schemas/status_macros.h"

namespace mirrorbus::broker {

enum class Reason : uint8_t {
  // As the members of Limits.
  kMessageBytes,
  kValueBytes,
  kNesting,
  kTopicEntities,
  kTopicBytes,
  kTopics,
  kConnections,
  kChannels,
  kViewCells,
  kPendingWrites,
  kRequestsPerSecond,

  kUnknownUser,
  kNoRight,
  kNotAdmitted,
  kClientId,
  kTopicTaken,
  kNotDescended,
  kSchema,
  kStorage,
  kVersion,
  kMalformed,
  kBacklog,
};

inline constexpr std::array kReasonNames = {"message_bytes",
                                            "value_bytes",
                                            "nesting",
                                            "topic_entities",
                                            "topic_bytes",
                                            "topics",
                                            "connections",
                                            "channels",
                                            "view_cells",
                                            "pending_writes",
                                            "requests_per_second",
                                            "unknown_user",
                                            "no_right",
                                            "not_admitted",
                                            "client_id",
                                            "topic_taken",
                                            "not_descended",
                                            "schema",
                                            "storage",
                                            "version",
                                            "malformed",
                                            "backlog"};
static_assert(kReasonNames.size() == static_cast<size_t>(Reason::kBacklog) + 1);

struct Refusal {
  Reason reason;
  absl::Status status;
};

// `what` says what was too much: "the view has 20 cells".
inline Refusal OverLimit(Reason reason, size_t limit, std::string_view what) {
  return {reason, absl::ResourceExhaustedError(
                      absl::StrCat(Absl(what), ", and the broker's limit is ", limit, " (limits.",
                                   kReasonNames[static_cast<size_t>(reason)], ")"))};
}

inline absl::Status RelayLoop() {
  return absl::FailedPreconditionError("the relays form a loop: this one is its own upstream");
}

inline absl::Status ReadOnlyRelay() {
  return absl::FailedPreconditionError(
      "this broker relays a direct publisher, so its topics can only be read");
}

using RefusalCounts = std::array<uint64_t, kReasonNames.size()>;

}  // namespace mirrorbus::broker
