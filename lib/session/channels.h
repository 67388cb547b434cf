// What a session knows of each kind of handle. The handle owns its channel, and removes it from the
// session before it is destroyed.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "lib/session/publish_request.h"
#include "lib/session/subscription_credential.h"
#include "lib/sync/receive/replica.h"
#include "lib/sync/send/kept_frames.h"
#include "lib/sync/send/topic_source.h"
#include "lib/wire/envelope.h"
#include "mirrorbus/link_stats.h"

namespace mirrorbus::client {

using wire::Time;

struct Channel {
  std::string topic;  // For a directory or a service, the prefix.
  uint32_t id = 0;
  absl::Status failure;  // Why the channel has ended for good.
  absl::Status pause;    // Why the channel waits for another token or credential.
};

struct PublisherChannel : Channel {
  PublisherChannel(uint64_t epoch, PublishRequest asked)
      : epoch(epoch), request(std::move(asked)), source(request.options.history_bytes) {}
  const uint64_t epoch;
  const PublishRequest request;
  sync::TopicSource source;

  PublisherState claim = PublisherState::kConnecting;  // In the present session.
  ClaimHistory history;
  bool stored = false;     // The broker says that the topic is durable.
  uint64_t confirmed = 0;  // The newest commit that the broker holds.
  std::shared_ptr<sync::KeptFrames> kept = std::make_shared<sync::KeptFrames>();
  std::map<ClientId, ClientLink> client_links;  // Of the clients that are connected.
  std::function<void()> on_granted;             // Runs at the first grant only.
  std::function<void()> on_change;              // `claim` or `failure` has changed, or is about to.
  // Only an authority sets these two. The second runs when a grant of the topic begins or ends.
  std::function<void(const fb::Note&)> on_client_note;
  std::function<void()> on_new_term;
};

struct MirrorChannel : Channel {
  // Records what a Serving note says. The caller tells the replica which epoch to follow.
  void Take(const fb::Serving& serving) {
    has_publisher = serving.has_publisher();
    current = serving.current();
    claimed = serving.claimed();
    admits = serving.admits();
    trouble = wire::Text(serving.trouble());
    if (std::exchange(reopened, false) && !serving.resumed()) replica->DropSteps();
    if (serving.ticket() != 0) ticket = serving.ticket();
  }
  // Call this before each Subscribe note. It returns the commit that the mirror holds.
  sync::Position Reopen(bool asks_for_view) {
    reopened = true;
    return replica->Reopen(asks_for_view);
  }

  sync::Replica* replica = nullptr;
  uint64_t min_interval_us = 0;
  bool has_publisher = false;
  bool current = false;                   // The state being served is that publisher's.
  std::optional<std::vector<Cell>> view;  // As in a View note. Once set, it is never unset.
  std::optional<ClientId> client;         // Set if the mirror joins the authority's lobby.
  std::string token;                      // The secret from which `client` derives.
  uint64_t opener = 0;                    // Tells this mirror's log from others of the same client.
  // How many more times the mirror subscribes again, instead of failing, when another takes its id.
  int reclaims = 0;
  uint64_t ticket = 0;      // The broker's name for the last subscription that it served.
  bool reopened = false;    // A Subscribe note has gone out, and no Serving has answered it.
  bool everything = false;  // The mirror asks for private and lazy cells too.
  bool maps = false;
  bool claimed = false;  // The broker has said that the topic is an application's.
  bool admits = false;   // The broker has said that the topic's authority admits subscribers.
  SubscriptionCredential credential;
  std::string trouble;  // Why the broker cannot store the topic.
  std::function<void()> on_serving;
  // Runs when the client id is another user's. It returns whether the mirror has taken a new id.
  std::function<bool()> replace_client;
};

struct DirectoryChannel : Channel {
  std::function<void()> on_restart;  // The listings that follow give the whole list afresh.
  std::function<void(const fb::Listing&)> on_listing;
};

struct ServiceChannel : Channel {
  bool admits = false;
  std::function<void(const fb::Demand&)> on_demand;
  std::function<void(const fb::Applicant&)> on_applicant;
  std::function<void()> on_lost;  // The session has ended, so no applicant can be answered.
  // A publisher of this bus has lost a topic under the prefix to another publisher.
  std::function<void(const std::string& topic)> on_superseded;
};

// A request that the broker answers once, with an Outcome note.
struct OneShotRequest : Channel {
  enum class Operation { kRemove, kInspect };
  Operation operation = Operation::kRemove;
  bool done = false;
  std::vector<std::vector<uint8_t>> parts;  // Of the report that kInspect asks for.
};

}  // namespace mirrorbus::client
