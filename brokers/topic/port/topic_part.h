// The part of a topic that depends on where its home is: a LocalTopic or a RemoteTopic.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "brokers/topic/port/publisher_request.h"
#include "brokers/topic/port/topic_context.h"

namespace mirrorbus::broker {

// What a topic has taken in, from its publishers or from its upstream.
struct IngestCounters {
  uint64_t commits = 0;
  uint64_t bytes = 0;
  uint64_t divergences = 0;
  uint64_t frames_abandoned = 0;
  uint64_t inputs_dropped = 0;

  static IngestCounters Of(const sync::Replica& replica, uint64_t commits = 0) {
    const MirrorStats& stats = replica.stats();
    return {commits, stats.bytes, stats.divergences, stats.frames_abandoned};
  }
  IngestCounters operator+(const IngestCounters& other) const {
    return {commits + other.commits, bytes + other.bytes, divergences + other.divergences,
            frames_abandoned + other.frames_abandoned, inputs_dropped + other.inputs_dropped};
  }
};

// A part handles publishers and removals, and gives the topic's subscribers their state.
class TopicPart {
 public:
  using PublisherCheck = std::function<std::optional<Refusal>(const PublisherRequest&)>;

  virtual ~TopicPart() = default;

  // The state that subscribers are served from, if there is one.
  virtual const state::Store* store() const = 0;
  // Whether this broker lists the topic. Subscribers alone do not make it do so.
  virtual bool listed() const = 0;
  virtual bool has_publisher() const = 0;
  // Whether the topic's authority admits its subscribers, or may be about to.
  virtual bool admits() const = 0;
  // An application publishes the topic, waits to, or waits for its removal.
  virtual bool in_use() const = 0;
  // Nobody has a request here or is awaited, and nothing is left to store or to receive.
  virtual bool at_rest() const = 0;
  // Whether that user's publisher in that session has the topic. Only the home knows for sure.
  virtual bool HeldBy(uint64_t session, std::string_view user) const = 0;
  virtual IngestCounters counters() const = 0;

  virtual void Publish(PublisherRequest request) = 0;
  // Ends the channel once the topic is removed.
  virtual void Remove(ChannelId id, const Requester& requester) = 0;
  virtual void OnVerdict(ChannelId id, const fb::Verdict& verdict) = 0;
  virtual void ForwardInputs(ChannelId id, const fb::Inputs& inputs) = 0;
  // A channel has closed. If it is the holder's, the topic stays reserved for it for `keep`.
  virtual void Leave(ChannelId id, bool deliberate, Duration keep) = 0;
  // Ends each publisher for which `check` gives a refusal.
  virtual void RefusePublishersIf(const PublisherCheck& check) = 0;
  // Call it a few times a second.
  virtual void Sweep() = 0;
  // Call it before dropping the part. It sends every request back to its client to be repeated,
  // and suspends the subscribers.
  virtual void Dissolve() = 0;
};

}  // namespace mirrorbus::broker
