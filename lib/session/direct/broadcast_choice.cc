#include "lib/session/direct/broadcast_choice.h"

namespace mirrorbus::client {
namespace {

// A subscriber leaves the broadcast when every message has been this late for this long. A program
// that only paused reads its backlog sooner than that.
constexpr Duration kLate = std::chrono::milliseconds(500);
constexpr Duration kLateFor = std::chrono::seconds(1);
// It returns once no link has been narrow for a wait that doubles each time it leaves for lateness.
constexpr Duration kLeastCalm = std::chrono::seconds(10);
constexpr Duration kMostCalm = std::chrono::minutes(10);
// Two clocks drift apart by less than one part in this many.
constexpr int kDriftParts = 2000;

}  // namespace

Duration BroadcastChoice::Lateness::Of(wire::Time sent_on_its_clock, wire::Time now) {
  const Duration delay = now - sent_on_its_clock;
  if (least_delay_ != Duration::max()) least_delay_ += (now - last_) / kDriftParts;
  last_ = now;
  least_delay_ = std::min(least_delay_, delay);
  return delay - least_delay_;
}

void BroadcastChoice::Leave(FramePath path, wire::Time now) {
  path_ = path;
  late_since_ = wire::kNever;
  returns_at_ = now + std::max(wait_, kLeastCalm);
}

bool BroadcastChoice::OnPiece(Duration lateness, wire::Time now) {
  late_since_ = broadcast() && lateness >= kLate ? std::min(late_since_, now) : wire::kNever;
  if (late_since_ == wire::kNever || now - late_since_ < kLateFor) return false;
  wait_ = std::clamp(2 * wait_, kLeastCalm, kMostCalm);
  Leave(FramePath::kPacedOnNarrowLink, now);
  return true;
}

void BroadcastChoice::OnSilence(wire::Time now) {
  Leave(broadcast() ? FramePath::kPacedAfterSilence : path_, now);
}

void BroadcastChoice::OnNewPublisher() {
  if (path_ == FramePath::kPacedAfterSilence) path_ = FramePath::kBroadcast;
}

void BroadcastChoice::Review(bool narrow, wire::Time now) {
  if (broadcast()) return;
  if (narrow) Leave(FramePath::kPacedOnNarrowLink, now);
  if (now >= returns_at_) path_ = FramePath::kBroadcast;
}

}  // namespace mirrorbus::client
