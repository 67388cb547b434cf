// The requests to publish or remove a topic that this broker has forwarded to the topic's home.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "brokers/topic/port/topic_part.h"
#include "brokers/topic/remote/publisher_proxy.h"

namespace mirrorbus::broker {

// No request is ever forwarded twice. When the way to the home changes, the client is made to ask
// again, as it would after losing its session.
class ForwardedRequests final : Uplink::ChannelOwner {
 public:
  // `uplink` is null while the home is not known.
  ForwardedRequests(const std::string& topic, const TopicContext& context, TopicEvents& events,
                    Uplink* uplink)
      : ChannelOwner(uplink), topic_(topic), context_(context), events_(events) {}

  bool empty() const { return requests_.empty(); }
  // There is no request, and no publisher is awaited to resume a transfer.
  bool at_rest() const { return empty() && !interrupted_; }
  bool HasPublisher(uint64_t session) const;
  uint64_t inputs_dropped() const { return inputs_dropped_; }

  // These six are as in TopicPart.
  void Publish(const PublisherRequest& request);
  void Remove(ChannelId id, const Requester& requester);
  void OnVerdict(ChannelId id, const fb::Verdict& verdict);
  void Leave(ChannelId id, bool deliberate, Duration keep = {});
  void RefusePublishersIf(const TopicPart::PublisherCheck& check);
  void Sweep();
  void ReopenAll();

 private:
  struct Forwarded {
    std::optional<PublisherRequest> publish;  // Nothing for a removal.
    uint32_t upstream_channel = 0;            // 0 while it waits for a way to the home.
    std::shared_ptr<PublisherProxy> proxy;    // For a publisher with a channel upstream.
  };

  void OnNote(uint32_t channel, const fb::Note& note) override;
  void OnAck(uint32_t channel, const sync::Sender& sender) override;

  // Keeps the request. Null unless it has got a channel upstream.
  Forwarded* Open(ChannelId id, const Requester& requester,
                  std::optional<PublisherRequest> publish);
  void Refuse(ChannelId id, const Refusal& refusal);
  void Reopen(ChannelId id);

  const std::string& topic_;
  const TopicContext& context_;
  TopicEvents& events_;
  std::map<ChannelId, Forwarded> requests_;
  std::map<uint32_t, ChannelId> by_upstream_channel_;
  // Of the last publisher that was cut off in the middle of a transfer.
  std::shared_ptr<PublisherProxy> interrupted_;
  Time interrupted_until_;
  uint64_t inputs_dropped_ = 0;
};

}  // namespace mirrorbus::broker
