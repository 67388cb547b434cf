// The states of a sender, and the one function that moves between them.
#pragma once

#include <cstdint>

namespace mirrorbus::sync {

enum class SenderState : uint8_t {
  kNew,        // The receiver has had no answer, and has acked nothing.
  kStreaming,  // The receiver is fetching a state in parts. Commits are not pushed.
  kClosing,    // The delta that ends the stream has gone, but is not acked. Commits are pushed.
  kLive,       // Commits are pushed.
};

enum class SenderEvent : uint8_t {
  kSentPart,      // A reply that does not bring the receiver to the present.
  kSentClosing,   // A reply that does, at the end of a stream.
  kSentComplete,  // A reply that does so alone.
  kAckedBusy,     // A correct ack, while a request or a frame is unfinished.
  kAckedIdle,     // A correct ack, with nothing left to send.
};

constexpr bool IsPushing(SenderState state) { return state >= SenderState::kClosing; }
constexpr bool IsInStream(SenderState state) {
  return state == SenderState::kStreaming || state == SenderState::kClosing;
}

constexpr SenderState NextState(SenderState state, SenderEvent event) {
  if (event == SenderEvent::kSentPart) return SenderState::kStreaming;
  if (event == SenderEvent::kSentClosing) return SenderState::kClosing;
  if (event == SenderEvent::kAckedBusy && !IsPushing(state)) return state;
  // kAckedIdle resumes pushes too: a late copy of a request can have stopped them, though the
  // receiver has since caught up.
  return SenderState::kLive;
}

}  // namespace mirrorbus::sync
