#include "brokers/topic/remote/publisher_proxy.h"

#include "brokers/common/limit_checks.h"
#include "brokers/topic/subscribers/authority_notifier.h"

namespace mirrorbus::broker {

PublisherProxy::PublisherProxy(const PublisherRequest& request, const TopicContext& context,
                               Uplink& uplink)
    : context_(context),
      uplink_(uplink),
      epoch_(request.note.epoch),
      user_(request.requester.user),
      offloader_(
          context.offloaders.Make({[this] { OnStateReadable(); }, [this] { OnStateWritable(); }})),
      replica_(*this, /*hold_on_gap=*/true, static_cast<uint32_t>(epoch_)),
      source_(context.options.history_bytes) {
  replica_.SetLimits(FrameLimits(context.options.limits));
  replica_.SetOffloader(offloader_);
  source_.SetOffloader(offloader_.get());
}

void PublisherProxy::WakeUpstream() {
  if (state_ != ProxyState::kClosed) uplink_.link().WakeSender(upstream_channel_);
}

void PublisherProxy::OnStateReadable() {
  if (source_.TakeWaitingSender()) WakeUpstream();
}

void PublisherProxy::OnStateWritable() {
  if (source_.has_deferred_frame()) sync::FrameSource::MakeDeferredFrames({&source_}, this);
}

void PublisherProxy::Open(ChannelId publisher, uint32_t upstream_channel,
                          std::function<void(const Refusal&)> refuse) {
  state_ = ProxyState::kRequested;
  publisher_ = publisher;
  upstream_channel_ = upstream_channel;
  refuse_ = std::move(refuse);
  uplink_.link()
      .AddSender(upstream_channel, source_, 0, Duration::zero(), kept_)
      .ExpectDistantAcks();
}

void PublisherProxy::Close() {
  state_ = ProxyState::kClosed;
  replica_.GoOffline();
  acked_.reset();
}

// A state that the home has never acked may be on its way there.
bool PublisherProxy::Transferring() const {
  return !fault_ &&
         (replica_.Transferring(context_.now) || !kept_->empty() || (source_.ready() && !acked_));
}

template <class Table>
void PublisherProxy::ForwardToPublisher(const Table* note) const {
  if (note == nullptr) return;
  typename Table::NativeTableType copy;
  note->UnPackTo(&copy);
  context_.effects.Post(publisher_, std::move(copy), /*batched=*/true);
}

bool PublisherProxy::OnNote(const fb::Note& note) {
  if (note.body_as_Inputs() != nullptr && !HasRoomForInputs(context_.sessions.LinkOf(publisher_)))
    return false;
  ForwardToPublisher(note.body_as_Claim());
  ForwardToPublisher(note.body_as_Presence());
  ForwardToPublisher(note.body_as_Viewed());
  ForwardToPublisher(note.body_as_Inputs());
  ForwardToPublisher(note.body_as_Applicant());
  ForwardToPublisher(note.body_as_Recheck());
  if (const fb::ClientLinks* links = note.body_as_ClientLinks()) {
    fb::ClientLinksT copy;
    wire::ForEach(links->clients(), [&](const fb::ClientLink& in) {
      ClientLink link = sync::FromWire(in);
      link.round_trip += uplink_.link().window().round_trip();
      copy.clients.push_back(sync::ToWire(ClientId{in.client()}, link));
    });
    context_.effects.Post(publisher_, std::move(copy), /*batched=*/true);
  }
  if (const fb::Claim* claim = note.body_as_Claim(); claim != nullptr && claim->granted()) {
    state_ = ProxyState::kGranted;
    replica_.Follow(epoch_, 0, context_.now);
    context_.effects.Add(publisher_, effect::AttachReplica{{shared_from_this(), &replica_}});
  }
  return true;
}

void PublisherProxy::OnAck(const sync::Sender& sender) {
  const uint64_t commit = sender.confirmed();
  if (commit == 0) return;
  // If history no longer has that commit, a later ack stands for it.
  if (const std::optional<uint64_t> digest = source_.DigestAt(commit))
    acked_ = {epoch_, commit, *digest};
  if (!offloader_->busy()) source_.TrimTo(sender.oldest_base());
  if (state_ == ProxyState::kGranted) replica_.AckAgain();
  context_.effects.Add(publisher_, effect::WakeReplica{});
  context_.effects.Add(publisher_, effect::Ping{});
}

void PublisherProxy::OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) {
  if (passed) {
    fault_ = RefusalOfFrame(cause, *passed);
  } else {
    context_.effects.CountMalformed(publisher_, cause, user_);
  }
}

void PublisherProxy::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (!source_.ready()) return;
  source_.Advance(changes, &frame, now);
  WakeUpstream();
}

void PublisherProxy::OnStepped() {
  if (fault_) return refuse_(*fault_);
  if (source_.ready() || !replica_.intact()) return;
  source_.Reset(replica_.store());
  WakeUpstream();
}

}  // namespace mirrorbus::broker
