// The states of a replica, and the one function that moves between them.
#pragma once

#include <cstdint>

namespace mirrorbus::sync {

// What the replica knows of its source.
enum class SourceState : uint8_t {
  kOffline,  // There is no connection.
  kEmpty,    // The source answers, but has no commit of the topic.
  kServing,  // The source offers an epoch.
  kBehind,   // The source offers an epoch, but only commits older than the replica's.
};

// What the replica needs before live frames alone can keep it verified.
enum class ReplicaPhase : uint8_t {
  kJoining,    // An answer to its first request: until then the source pushes nothing.
  kRepairing,  // Whatever fills a gap or mends damage. An answer or a live frame may do so.
  kLive,       // Nothing.
  kRefused,    // Another epoch, since the listener has refused the types of this one.
};

enum class ReplicaEvent : uint8_t {
  kDisconnected,
  kOfferedNothing,
  kOfferedEpoch,
  kOfferedRefusedEpoch,
  kReplyTooOld,
  kReplyCurrent,
  kReplyApplied,
  kFaultFound,  // A gap, or a wrong digest.
  kVerified,
  kTypesRefused,
};

// The two parts change independently: frames that have arrived are still applied while offline.
struct ReplicaState {
  SourceState source = SourceState::kOffline;
  ReplicaPhase phase = ReplicaPhase::kJoining;
  friend bool operator==(ReplicaState, ReplicaState) = default;
};

constexpr ReplicaState NextState(ReplicaState state, ReplicaEvent event) {
  using enum SourceState;
  using enum ReplicaPhase;
  const auto [source, phase] = state;
  const SourceState not_behind = source == kBehind ? kServing : source;
  switch (event) {
    case ReplicaEvent::kDisconnected:
      return {kOffline, phase};
    case ReplicaEvent::kOfferedNothing:
      return {kEmpty, phase};
    case ReplicaEvent::kOfferedEpoch:
      return {kServing, kJoining};
    case ReplicaEvent::kOfferedRefusedEpoch:
      return {kServing, kRefused};
    case ReplicaEvent::kReplyTooOld:
      return {source == kServing ? kBehind : source, phase};
    case ReplicaEvent::kReplyCurrent:
      return {not_behind, phase};
    case ReplicaEvent::kReplyApplied:
      return {source, phase == kJoining ? kRepairing : phase};
    case ReplicaEvent::kFaultFound:
      return {source, phase == kLive ? kRepairing : phase};
    case ReplicaEvent::kVerified:
      return {not_behind, phase == kRefused ? kRefused : kLive};
    case ReplicaEvent::kTypesRefused:
      return {source, kRefused};
  }
  return state;
}

}  // namespace mirrorbus::sync
