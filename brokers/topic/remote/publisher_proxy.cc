#include "brokers/topic/remote/publisher_proxy.h"

#include "brokers/common/limit_checks.h"

namespace mirrorbus::broker {
namespace {

template <class Table>
void PassDown(const Table* note, Seat seat) {
  if (note == nullptr) return;
  typename Table::NativeTableType copy;
  note->UnPackTo(&copy);
  copy.channel = seat.channel;
  seat.peer->PostSoon(std::move(copy));
}

}  // namespace

PublisherProxy::PublisherProxy(const Claim& claim, Uplink& uplink, sync::OffloaderSet& offloaders,
                               const BrokerOptions& options)
    : claim_(claim),
      uplink_(uplink),
      offloader_(offloaders.Make({[this] { OnStateReadable(); }, [this] { OnStateWritable(); }})),
      replica_(*this, /*hold_on_gap=*/true, static_cast<uint32_t>(claim.epoch)),
      source_(options.history_bytes) {
  replica_.SetLimits(FrameLimits(options.limits));
  replica_.SetOffloader(offloader_);
  source_.SetOffloader(offloader_.get());
}

void PublisherProxy::OnStateReadable() {
  if (source_.TakeWaitingSender() && open_) uplink_.link().WakeSender(channel_);
}

void PublisherProxy::OnStateWritable() {
  if (source_.has_deferred_frame()) sync::FrameSource::MakeDeferredFrames({&source_}, this);
}

void PublisherProxy::Open(const Claim& claim, uint32_t channel,
                          std::function<void(const Refusal&)> refuse) {
  claim_ = claim;
  channel_ = channel;
  refuse_ = std::move(refuse);
  open_ = true;
  uplink_.link().AddSender(channel, source_, 0, Duration::zero(), kept_).ExpectDistantAcks();
}

void PublisherProxy::Close() {
  open_ = false;
  replica_.GoOffline();
  acked_.reset();
}

// A state that the home has never acked may be on its way there.
bool PublisherProxy::Transferring(Time now) const {
  return !fault_ && (replica_.Transferring(now) || !kept_->empty() || (source_.ready() && !acked_));
}

bool PublisherProxy::OnNote(const fb::Note& note, Time now) {
  const Seat seat = claim_.seat;
  if (note.body_as_Inputs() != nullptr && !HasRoomForInputs(seat.peer->link)) return false;
  PassDown(note.body_as_Claim(), seat);
  PassDown(note.body_as_Presence(), seat);
  PassDown(note.body_as_Viewed(), seat);
  PassDown(note.body_as_Inputs(), seat);
  PassDown(note.body_as_Applicant(), seat);
  PassDown(note.body_as_Recheck(), seat);
  if (const fb::ClientLinks* links = note.body_as_ClientLinks()) {
    fb::ClientLinksT copy{.channel = seat.channel};
    wire::ForEach(links->clients(), [&](const fb::ClientLink& in) {
      ClientLink link = sync::FromWire(in);
      link.round_trip += uplink_.link().window().round_trip();
      copy.clients.push_back(sync::ToWire(ClientId{in.client()}, link));
    });
    seat.peer->PostSoon(std::move(copy));
  }
  if (const fb::Claim* claim = note.body_as_Claim(); claim != nullptr && claim->granted()) {
    replica_.Follow(claim_.epoch, 0, now);
    seat.peer->replicas.Add(seat.channel, {shared_from_this(), &replica_});
  }
  return true;
}

void PublisherProxy::OnAck(const sync::Sender& sender) {
  const uint64_t commit = sender.confirmed();
  if (commit == 0) return;
  // If history no longer has that commit, a later ack stands for it.
  if (const std::optional<uint64_t> digest = source_.DigestAt(commit))
    acked_ = {claim_.epoch, commit, *digest};
  if (!offloader_->busy()) source_.TrimTo(sender.oldest_base());
  ClientSession& peer = *claim_.seat.peer;
  if (sync::Replica* replica = peer.replicas.Wake(claim_.seat.channel)) replica->AckAgain();
  peer.link.Ping();
  peer.Wake();
}

void PublisherProxy::OnRefused(const absl::Status& cause, std::optional<wire::Limit> passed) {
  if (passed) {
    fault_ = RefusalOfFrame(cause, *passed);
  } else {
    claim_.seat.peer->refusals.Record({Reason::kMalformed, cause}, claim_.asker.user);
  }
}

void PublisherProxy::OnAdvanced(const wire::Frame& frame, state::ChangeSet& changes, Time now) {
  if (!source_.ready()) return;
  source_.Advance(changes, &frame, now);
  if (open_) uplink_.link().WakeSender(channel_);
}

void PublisherProxy::OnStepped() {
  if (fault_) return refuse_(*fault_);
  if (source_.ready() || !replica_.intact()) return;
  source_.Reset(replica_.store());
  uplink_.link().WakeSender(channel_);
}

}  // namespace mirrorbus::broker
