// Sends the writes that other mirrors have left in a local store. Only the client that made a write
// can send it exactly once, so each such slot gets a hidden mirror, under that slot's token, until
// its writes are settled.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "lib/client/mirror/local/slot.h"
#include "lib/session/secret_source.h"
#include "lib/wire/message.h"

namespace mirrorbus::client {

class MirrorCore;

class AbandonedSlots {
 public:
  static constexpr Duration kSearchInterval = std::chrono::seconds(10);
  using OpenMirror = std::function<absl::StatusOr<std::shared_ptr<MirrorCore>>(Slot)>;

  AbandonedSlots(SlotFolder folder, OpenMirror open)
      : folder_(std::move(folder)), open_(std::move(open)) {}
  AbandonedSlots(const AbandonedSlots&) = delete;
  AbandonedSlots& operator=(const AbandonedSlots&) = delete;
  ~AbandonedSlots();

  // Closes the hidden mirrors that can do no more, and looks for slots if it is time to. Call it
  // while the topic can be reached: offline, a slot is left for its own program to come back to.
  // Returns when to call it again.
  wire::Time Work(wire::Time now);
  // Passes a new credential on to the hidden mirrors that are open.
  void SetCredential(const SecretSource::Secret& given);
  // Searches again, since the slots that were another user's may now be this one's.
  void OnUserChanged();

 private:
  const SlotFolder folder_;
  const OpenMirror open_;
  std::map<std::string, std::shared_ptr<MirrorCore>> mirrors_;  // By slot.
  // Slots whose writes are held, are another user's, or cannot be sent. They wait for a mirror to
  // take them as its own.
  std::set<std::string> given_up_;
  wire::Time next_search_;
};

}  // namespace mirrorbus::client
