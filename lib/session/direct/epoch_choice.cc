#include "lib/session/direct/epoch_choice.h"

#include <algorithm>

namespace mirrorbus::client {
namespace {

constexpr size_t kRememberedEpochs = 16;

}  // namespace

std::optional<EpochChoice::Verdict> EpochChoice::Hear(uint64_t epoch, wire::Time now) {
  const Duration silence = 5 * heartbeat_ / 2;
  if (epoch != epoch_ && (last_heard_ == wire::Time() || now - last_heard_ > silence)) {
    std::erase(left_, epoch);
    if (epoch_ != 0) left_.push_back(epoch_);
    if (left_.size() > kRememberedEpochs) left_.pop_front();
    epoch_ = epoch;
    rival_ = 0;
  }
  if (epoch == epoch_) {
    last_heard_ = now;
    return std::nullopt;
  }
  if (epoch != rival_ || now - rival_last_heard_ > silence) rival_first_heard_ = now;
  rival_ = epoch;
  rival_last_heard_ = now;
  // Both must have been heard well after the rival appeared, since a dead publisher's late messages
  // prove nothing. A subscriber that saw one superseded decides sooner than a newcomer, which might
  // refuse the other.
  const Duration overlap = last_heard_ - rival_first_heard_;
  const bool superseded = std::find(left_.begin(), left_.end(), epoch) != left_.end();
  if (overlap <= (superseded ? heartbeat_ / 2 : 3 * heartbeat_)) return std::nullopt;
  return superseded || epoch > epoch_ ? Verdict{epoch_, epoch} : Verdict{epoch, epoch_};
}

}  // namespace mirrorbus::client
