// Passes a publisher's state on to its topic's home, and the home's notes and acks back.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "brokers/topic/port/publisher_request.h"
#include "brokers/topic/port/topic_context.h"
#include "brokers/topic/remote/uplink.h"
#include "lib/sync/send/topic_source.h"

namespace mirrorbus::broker {

// It is a replica of the publisher and a source for the home, so that each hop has its own pace.
// It acks only what the home has acked.
class PublisherProxy final : sync::Replica::Listener,
                             public std::enable_shared_from_this<PublisherProxy> {
 public:
  PublisherProxy(const PublisherRequest& request, const TopicContext& context, Uplink& uplink);
  PublisherProxy(const PublisherProxy&) = delete;
  PublisherProxy& operator=(const PublisherProxy&) = delete;
  ~PublisherProxy() override { offloader_->Close(); }

  // It may be opened again for the same publisher, which resumes a transfer that was cut on either
  // hop. `refuse` ends the publisher, and is called at the end of a step.
  void Open(ChannelId publisher, uint32_t upstream_channel,
            std::function<void(const Refusal&)> refuse);
  void Close();
  bool Transferring() const;
  bool IsFor(const PublisherRequest& request) const {
    return request.note.epoch == epoch_ && request.requester.user == user_;
  }

  // These two come from the home. False for inputs that the publisher has no room for.
  bool OnNote(const fb::Note& note);
  void OnAck(const sync::Sender& sender);

 private:
  enum class ProxyState { kClosed, kRequested, kGranted };

  void OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) override;
  std::optional<sync::Position> ToAck(const sync::Position&) const override { return acked_; }
  bool TakesViews() const override { return false; }
  void OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) override;
  void OnDisturbed() override { source_.Reset(nullptr); }
  void OnReplaced(const state::Store*) override { OnDisturbed(); }
  void OnStepped() override;
  void OnStateReadable();
  void OnStateWritable();
  void WakeUpstream();
  template <class Table>
  void ForwardToPublisher(const Table* note) const;

  const TopicContext& context_;
  Uplink& uplink_;
  const uint64_t epoch_;
  const std::string user_;
  ProxyState state_ = ProxyState::kClosed;
  ChannelId publisher_;
  uint32_t upstream_channel_ = 0;
  std::function<void(const Refusal&)> refuse_;
  const std::shared_ptr<sync::Offloader> offloader_;
  sync::Replica replica_;
  sync::TopicSource source_;
  std::shared_ptr<sync::KeptFrames> kept_ = std::make_shared<sync::KeptFrames>();
  std::optional<sync::Position> acked_;
  std::optional<Refusal> fault_;
};

}  // namespace mirrorbus::broker
