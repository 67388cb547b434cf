#include "brokers/common/limit_checks.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "lib/wire/frame.h"
#include "lib/wire/log_entry.h"
#include "mirrorbus/detail/nested.h"

namespace mirrorbus::broker {

namespace {

// More than any of the libraries gathers into one envelope.
constexpr size_t kBatchBytes = size_t{2} << 20;

}  // namespace

absl::Status CheckLimits(const Limits& limits) {
  constexpr size_t kAny = SIZE_MAX;
  for (const auto& [reason, value, most] : {
           std::tuple(Reason::kMessageBytes, limits.message_bytes, wire::kMaxFrameBytes),
           std::tuple(Reason::kValueBytes, limits.value_bytes, size_t{state::kMaxValueBytes}),
           std::tuple(Reason::kNesting, limits.nesting, size_t{schema::kMaxDepth}),
           std::tuple(Reason::kTopicEntities, limits.topic_entities, kAny),
           std::tuple(Reason::kTopicBytes, limits.topic_bytes, kAny),
           std::tuple(Reason::kTopics, limits.topics, kAny),
           std::tuple(Reason::kConnections, limits.connections, kAny),
           std::tuple(Reason::kChannels, limits.channels, kAny),
           std::tuple(Reason::kViewCells, limits.view_cells, kMaxViewCells),
           std::tuple(Reason::kPendingWrites, limits.pending_writes, kAny),
           std::tuple(Reason::kRequestsPerSecond, limits.requests_per_second, kAny),
       }) {
    if (value != 0 && value <= most) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("limits.", kReasonNames[static_cast<size_t>(reason)], " must be at ",
                     value == 0 ? "least " : "most ", value == 0 ? 1 : most, ", not ", value));
  }
  return absl::OkStatus();
}

size_t MostFrameBytes(const Limits& limits) {
  // Merged commits can rewrite the whole topic, and remove as much again.
  return std::max(limits.message_bytes,
                  2 * std::min(limits.topic_bytes, wire::kMaxFrameBytes) + kBatchBytes);
}

size_t MostEnvelopeBytes(const Limits& limits, size_t channels) {
  constexpr size_t kBytesPerChannel = 256;  // Its ack and its request.
  return limits.message_bytes + kBatchBytes + channels * kBytesPerChannel;
}

size_t MostNoteBytes(const Limits& limits) {
  // The library fills a note with inputs, and with a deadline for each.
  return std::max(limits.message_bytes, 2 * wire::kMaxEntriesBytes);
}

wire::ReceiverLimits FrameLimits(const Limits& limits) {
  return {limits.topic_entities, limits.topic_bytes, limits.value_bytes,
          static_cast<int>(limits.nesting), limits.message_bytes};
}

Refusal RefusalOfFrame(const absl::Status& cause, wire::Limit passed) {
  const Reason reason = passed == wire::Limit::kEntities      ? Reason::kTopicEntities
                        : passed == wire::Limit::kBytes       ? Reason::kTopicBytes
                        : passed == wire::Limit::kValueBytes  ? Reason::kValueBytes
                        : passed == wire::Limit::kCommitBytes ? Reason::kMessageBytes
                                                              : Reason::kNesting;
  return {reason, absl::ResourceExhaustedError(
                      absl::StrCat("the broker refused a commit: ", cause.message(), " (limits.",
                                   kReasonNames[static_cast<size_t>(reason)], ")"))};
}

}  // namespace mirrorbus::broker
