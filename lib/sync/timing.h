// Every timing of the replication protocol. Those of connecting are in transport/zmq/dial_timing.h.
#pragma once

#include <algorithm>
#include <chrono>

#include "lib/wire/message.h"
#include "mirrorbus/entity.h"

namespace mirrorbus::sync {

using namespace std::chrono_literals;
using wire::kNever;
using wire::Time;

// ---- Links and senders.
// A silent peer is given up on after this many heartbeats.
inline constexpr int kBeatsPerTimeout = 6;
// An ack goes at once after a quiet spell, and otherwise this long after the last.
inline constexpr Duration kAckInterval = 5ms;
// While a client's inputs come no further apart than this, its acks wait to go with the next.
inline constexpr Duration kMostInputGap = 60ms;
// A receiver that never acks sooner than this is treated as slow, not as far away.
inline constexpr Duration kMostAckTime = 4s;
// Both ends keep what an unfinished transfer needs for this long after it last moved.
inline constexpr Duration kTransferLife = 60s;
inline constexpr Duration kPinRenewal = kTransferLife / 4;

// ---- Tiers.
// A tier that is due waits this long for a commit, in whose frame it can go.
inline constexpr Duration kTierCommitWait = 50ms;
// A far tier yields to nearer ones for no longer than this at a time.
inline constexpr Duration kMostTierRest = 4s;

// ---- Replicas.
// On the slowest link, the pieces of a reply come no further apart than this.
inline constexpr Duration kPieceGap = 500ms;
// While faults keep coming, the delay before each repair doubles from the first to the most.
inline constexpr Duration kFirstFaultDelay = 50ms;
inline constexpr Duration kMostFaultDelay = 5s;
inline constexpr Duration kFaultMemory = 10s;  // So long without a fault ends the delays.
inline constexpr Duration kOffloaderRetry = 2ms;
// The rolling rehash pauses between slices, and for longer once it has covered every replica.
inline constexpr Duration kScrubInterval = 100ms;
inline constexpr Duration kScrubRest = 1s;

// ---- The send window.
// The window aims at a queue of a quarter of the round trip, plus this.
inline constexpr Duration kSpareTime = 10ms;
// The window has room for a burst this long, so that a run of small frames is not merged.
inline constexpr Duration kBurstTime = 25ms;
// A piece occupies the link for about this long.
inline constexpr Duration kPieceTime = 50ms;
// On a slow link a piece may take this long, so that envelopes and acks stay a tenth of the bytes.
inline constexpr Duration kSlowPieceTime = 250ms;
// A longer wait for either side to poll does not widen the window any further.
inline constexpr Duration kMostPollWait = 4s;
// A piece is overdue this long after twice the time that its ack should have taken.
inline constexpr Duration kOverdueMargin = 250ms;
inline constexpr Duration kQueueMemory = 10s;  // A link counts as narrow so long after a queue.

// ---- Measuring the path.
// A rate is measured over one or two such intervals, which evens out when the peer happens to read.
inline constexpr Duration kRateInterval = 100ms;
inline constexpr Duration kLeastTimeToLowerRate = 50ms;
inline constexpr Duration kTimeNoise = 500us;  // Times are no more exact than this.
inline constexpr Duration kDelayNoise = 3ms;   // A smaller rise in the least delay is ignored.
inline constexpr Duration kLeastRoundTrip = 2ms;
inline constexpr Duration kMostRoundTrip = 30s;
// Old delays are forgotten once a period. That can cost a round trip, so a period lasts many.
inline constexpr Duration kLeastClockPeriod = 10s;
inline constexpr int kRoundTripsPerClockPeriod = 20;

// How long to wait for an answer: two round trips, and a margin that doubles at each repeat.
class RetryTimer {
 public:
  static constexpr Duration kLeast = 100ms;
  static constexpr Duration kMost = 2s;

  void Reset() { margin_ = kLeast; }
  void BackOff() { margin_ = std::min(2 * margin_, kMost); }
  Duration Timeout(Duration round_trip) const { return 2 * round_trip + margin_; }

 private:
  Duration margin_ = kLeast;
};

}  // namespace mirrorbus::sync
