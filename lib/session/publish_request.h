// What a publisher asks for, and how it puts that to a broker in each new session.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/wire/message.h"
#include "mirrorbus/publish_options.h"
#include "schemas/descriptor/entity_type.h"

namespace mirrorbus::fb {
struct PublishT;
}

namespace mirrorbus::client {

// What a backup must keep of a topic, beside its entities.
struct TopicShape {
  bool authority = false;  // The topic may have private and lazy cells.
  bool assigns_views = false;
  bool claimed = false;  // The topic is an application's, so the broker does not host its maps.
  bool admits = false;
};

// The state that a publisher starts from. Writes fail until one that is taken over has arrived.
enum class InitialState { kEmpty, kTakeOver, kTakeOverIfStored };

struct PublishRequest {
  // The shape that the options give the topic, together with `restored`.
  TopicShape shape() const;
  InitialState initial_state() const;

  std::vector<schema::TypePtr> types;
  PublishOptions options;
  // Take over the topic's state if the broker stores it, unless the options say to overwrite it.
  bool continue_stored = false;
  // For restoring a backup: the topic gets this shape, though its publisher is no authority.
  TopicShape restored;
};

// What brokers have told one publisher, over all its sessions.
struct ClaimHistory {
  wire::Time opened;
  bool waited = false;     // It has been put on standby.
  bool granted = false;    // It has been given the topic.
  bool confirmed = false;  // One of its commits has been acked.
  uint64_t displaced = 0;  // The epoch from which it took the topic.
};

// The note that claims the topic. The caller fills in the channel, the topic and the epoch.
fb::PublishT PublishNote(const PublishRequest& request, const ClaimHistory& history,
                         wire::Time now);

}  // namespace mirrorbus::client
