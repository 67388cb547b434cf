// A bus's side of the protocol, in one of the wirings. It has no socket and no clock.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/session/session_token.h"
#include "lib/session/subscription_credential.h"
#include "lib/sync/receive/replica_set.h"
#include "lib/sync/send/kept_frames.h"
#include "lib/sync/send/topic_source.h"
#include "lib/transport/network.h"
#include "mirrorbus/bus.h"

namespace mirrorbus::fb {
struct Applicant;
struct Demand;
struct InputsT;
struct Listing;
struct Note;
struct Serving;
struct VerdictT;
}  // namespace mirrorbus::fb

namespace mirrorbus::client {

using wire::Time;

// What a session needs of each kind of handle. A handle removes itself before it dies.
struct Channel {
  std::string topic;  // For a watch, the prefix.
  uint32_t id = 0;
  absl::Status failure;
  absl::Status pause;  // Why it waits for another token or credential.
};

struct PublisherChannel : Channel {
  PublisherChannel(uint64_t epoch, const PublishOptions& options)
      : epoch(epoch), options(options), source(options.history_bytes) {}
  const uint64_t epoch;
  const PublishOptions options;
  sync::TopicSource source;
  IfTaken if_taken = IfTaken::kFail;  // The option, or its default for this topic.
  Time opened;
  // What the broker is told: the options, or else what a backup had.
  bool admits = false;
  bool maps = false;
  bool claimed = false;

  PublisherState claim = PublisherState::kConnecting;
  bool ever_granted = false;
  bool ever_waited = false;
  bool ever_confirmed = false;
  bool stored = false;     // The broker says that the topic is durable.
  uint64_t displaced = 0;  // The epoch from which it took the topic.
  uint64_t confirmed = 0;  // The newest commit that the broker holds.
  std::shared_ptr<sync::KeptFrames> kept = std::make_shared<sync::KeptFrames>();
  std::map<ClientId, ClientLink> client_links;  // Of those that are connected.
  std::function<void()> on_granted;
  std::function<void()> on_change;  // `claim` or `failure` has changed, or is about to.
  // Only an authority has these. The second says that its grant has ended, or a new one begun.
  std::function<void(const fb::Note&)> on_client_note;
  std::function<void()> on_new_term;
};

struct MirrorChannel : Channel {
  // All that the note says, but for what the replica is to follow.
  void Take(const fb::Serving& serving);
  // Before each Subscribe note. Says where the mirror is.
  sync::Position Reopen(bool asks_for_view);

  sync::Replica* replica = nullptr;
  Duration min_interval{};
  bool has_publisher = false;
  bool current = false;                // What is served is that publisher's state.
  std::optional<state::CellSet> view;  // Once it has had one, it always has.
  std::optional<ClientId> client;
  std::string token;
  uint64_t opener = 0;
  // How many more times it subscribes again, and does not fail, when another takes its client id.
  int reclaims = 0;
  uint64_t ticket = 0;    // The broker's name for the last subscription that it served.
  bool reopened = false;  // And no Serving has come since.
  bool everything = false;
  bool maps = false;
  bool claimed = false;  // The broker has said that the topic is an application's.
  bool admits = false;   // And that its authority admits subscribers.
  SubscriptionCredential credential;
  std::string trouble;  // Why the broker cannot store the topic.
  std::function<void()> on_serving;
  // Its client id is another user's. Returns whether it has taken a new one.
  std::function<bool()> replace_client;
};

struct DirectoryChannel : Channel {
  std::function<void()> on_restart;
  std::function<void(const fb::Listing&)> on_listing;
};

struct ServiceChannel : Channel {
  bool admits = false;
  std::function<void(const fb::Demand&)> on_demand;
  std::function<void(const fb::Applicant&)> on_applicant;
  std::function<void()> on_lost;  // Its applicants are void.
  // A publisher of this bus has lost a topic under the prefix to another.
  std::function<void(const std::string& topic)> on_superseded;
};

// One request, which an Outcome ends.
struct OneShotRequest : Channel {
  enum class Kind { kRemove, kInspect };
  Kind kind = Kind::kRemove;
  bool done = false;
  std::vector<std::vector<uint8_t>> parts;  // Of a report.
};

class Session {
 public:
  Session(transport::Network& network, const BusOptions& options)
      : network_(network), options_(options) {}
  virtual ~Session() = default;

  // A session is given only what its role allows. `owner` keeps a subscription alive through its
  // own callbacks.
  virtual absl::Status Add(PublisherChannel&, Time) { return absl::UnimplementedError(""); }
  virtual absl::Status Add(MirrorChannel&, const std::shared_ptr<void>& /*owner*/, Time) {
    return absl::UnimplementedError("");
  }
  virtual void Add(DirectoryChannel&) {}
  virtual void Add(ServiceChannel&) {}
  virtual void Add(OneShotRequest&) {}
  virtual void Remove(const Channel& channel) = 0;
  virtual void OnCommit(PublisherChannel&, Time) {}
  // Asks afresh, so that the other side stops sending frames until the mirror requests some.
  virtual void Resubscribe(MirrorChannel&) {}
  virtual void SendView(const MirrorChannel&) {}
  virtual void SendMinInterval(const MirrorChannel&) {}
  virtual void SendInputs(MirrorChannel&, fb::InputsT&) {}
  // The bytes of frames and notes that the broker has read in this session.
  virtual uint64_t payload_acked() const { return 0; }
  // The broker's limit on one mirror's unconfirmed writes. 0 is none.
  virtual size_t most_pending_writes() const { return 0; }
  virtual void SendVerdict(fb::VerdictT&) {}
  // Its credential has been replaced.
  virtual void SendCredential(MirrorChannel&) {}
  // `token` has been replaced.
  virtual void SendToken(Time) {}
  // Runs the application's callbacks for tokens and credentials. Call it by NextQuestion.
  virtual void AskApplication(Time) {}
  virtual Time NextQuestion() const { return wire::kNever; }

  virtual void Receive(const wire::Message& message, Time now) = 0;
  virtual void OnDisconnected(Time now) = 0;
  // Fails every handle, for good.
  virtual void Fail(const absl::Status& cause) = 0;
  // Acts on timers, and sends what is due. Call it after Receive has had all that is waiting, or
  // a backlog would look like silence.
  virtual void Flush(Time now) = 0;
  virtual Time Deadline() const = 0;

  sync::ReplicaSet replicas;
  SessionToken token;  // Only a broker is shown it.
  bool news = false;   // Something that an application could be waiting for has changed.

 protected:
  Duration heartbeat() const { return options_.timeout / sync::kBeatsPerTimeout; }

  transport::Network& network_;
  const BusOptions options_;
  uint32_t last_channel_ = 0;
};

std::unique_ptr<Session> MakeBrokerSession(transport::Network& network, const BusOptions& options,
                                           Time now);
std::unique_ptr<Session> MakeDirectPublisher(transport::Network& network,
                                             const BusOptions& options);
std::unique_ptr<Session> MakeDirectSubscriber(transport::Network& network,
                                              const BusOptions& options, Time now);

}  // namespace mirrorbus::client
