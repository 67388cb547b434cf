// Whose a topic is: an application's, or open for the broker to host shared maps on.
#pragma once

#include <optional>

#include "brokers/topic/port/publisher_request.h"
#include "brokers/topic/port/service_terms.h"

namespace mirrorbus::broker {

// A topic stays an application's while that application is down, until the topic is removed or
// overwritten with plain maps. Otherwise the broker would take writes in the application's place,
// and let in subscribers that the application would refuse.
class Ownership {
 public:
  // What else shows that a topic is not the broker's to host.
  struct Evidence {
    bool application_publishes = false;  // Or waits to, or has the topic reserved.
    bool application_types = false;      // The state has types beside the built-in ones.
    bool subscriber_says_claimed = false;
    bool stored = false;  // The topic is durable.
  };

  explicit Ownership(OwnershipFlags stored = {}) : own_(stored) {}

  // What the topic's own publishers have set. This is what gets stored.
  OwnershipFlags own() const { return own_; }
  // What subscribers hear, which includes the terms of a served prefix.
  OwnershipFlags effective() const {
    return {own_.claimed || service_.claimed, own_.admits || service_.admits};
  }
  bool served() const { return service_.claimed; }

  bool MayHost(const Evidence& evidence) const {
    if (own_.claimed || own_.admits || served()) return false;
    // A broker that has the topic stored knows better than its subscribers whose it is.
    return !evidence.application_publishes && !evidence.application_types &&
           (evidence.stored || !evidence.subscriber_says_claimed);
  }

  void SetService(OwnershipFlags flags) { service_ = flags; }
  // An authority takes the topic provisionally, ahead of its state, so that the flags are stored
  // before its welcome and a broker that restarts cannot host the topic in its place.
  void OnElected(const PublisherRequest& holder) {
    if (!holder.note.authority || holder.from_host()) return;
    if (!before_holder_) before_holder_ = own_;
    own_ = {.claimed = true, .admits = own_.admits || holder.note.admits};
  }
  // The broker has accepted the holder's state, so the holder's options now decide.
  void OnStateAccepted(const PublisherRequest& holder) {
    before_holder_.reset();
    const fb::PublishT& note = holder.note;
    if (note.overwrite && note.maps && !holder.claims_topic()) {
      own_ = {.claimed = false, .admits = note.admits};
      return;
    }
    own_.claimed |= holder.claims_topic() && !holder.from_host();
    // Only an authority can end admission.
    own_.admits = note.admits || (own_.admits && !note.authority);
  }
  // A holder that closes, or is refused, before its state is accepted has changed nothing. One that
  // only lost its link may be back, so its provisional flags stay.
  void OnHolderLeft(bool deliberate) {
    if (deliberate && before_holder_) own_ = *before_holder_;
    before_holder_.reset();
  }
  void OnErased() { own_ = {}; }

 private:
  OwnershipFlags own_;
  OwnershipFlags service_;
  std::optional<OwnershipFlags> before_holder_;  // While `own_` is provisional.
};

}  // namespace mirrorbus::broker
